import pytest

from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.installing import CachedInstaller, SetupPlan
from queues.engine.sandbox.workspace import Runner
from tests.support.trees import tree_of

SETUP = "mkdir -p node_modules/@scope/tool ui && ln -s ../ui node_modules/ui"


@pytest.mark.parametrize("writable", [False, True])
def test_a_cached_install_is_copied_only_for_a_command_that_may_write(tmp_path, writable):
    tree = tree_of(tmp_path, {"package.json": "{}", "ui/index.js": "the branch's"})
    installer = CachedInstaller(tmp_path / "cache", links_modules=True)

    with Runner(Unconfined()).workspace() as copy:
        copy.fill(tree)
        installer.install(tree, SetupPlan(SETUP, ["."]), copy, writable=writable)

        tool = (copy.tree / "node_modules/@scope/tool").resolve(strict=True)
        assert tool.is_relative_to(tmp_path / "cache") != writable
        assert (copy.tree / "node_modules/ui/index.js").read_text() == "the branch's"
