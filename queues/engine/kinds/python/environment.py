"""The project's own interpreter, and by default the packages that it needs."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.sandbox.installing import Installer, SetupPlan, python_tool
from queues.engine.sandbox.workspace import Workspace
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_REQUIREMENTS = (
    *("requirements.txt", "requirements/base.txt", "requirements/common.txt"),
    *("requirements/production.txt", "requirements/prod.txt"),
)
_INPUTS = ("**/requirements/**", "**/constraints*.txt", "**/.python-version")
_USES_PYTHON = re.compile(r"(^|[\s;&(])(\./)?\.venv/|\b(uv|poetry) run\b")
# An interpreter that uv downloads must lie in the tree, or it would not be kept.
_UV = f'{python_tool("uv")} && export UV_PYTHON_INSTALL_DIR="$PWD/.factoryops-python"'


@dataclass(frozen=True)
class PythonPlan(SetupPlan):
    ecosystem = "python"

    def command(self, tree: Tree) -> str:
        for folder in globs.ancestors(self.workdirs[0]):
            if command := _install(tree, folder):
                return f"cd {shlex.quote('./' + folder)} && {command}"
        return ""


def bench_for(bench: Workbench, workdir: str) -> Workbench:
    """A `setup` of the repository's own is trusted to install everything."""
    if bench.setup.configured is not None:
        return bench
    return replace(bench, setup=_plan(bench, workdir), prepare=None)


def with_python(bench: Workbench, commands: Sequence[str]) -> Workbench:
    """For commands that ask for the project's interpreter: both default installs."""
    if bench.setup.configured is not None or not any(map(_USES_PYTHON.search, commands)):
        return bench
    # `uv run` would otherwise want the network, to install the project itself.
    runner = replace(bench.runner, env={"UV_NO_SYNC": "1", **bench.runner.env})
    return replace(bench, runner=runner, installer=_Also(bench.installer, _plan(bench, ".")))


@dataclass(frozen=True)
class _Also:
    installer: Installer
    plan: PythonPlan

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        for each in (plan, self.plan):
            self.installer.install(tree, each, into, writable=writable)


def _plan(bench: Workbench, workdir: str) -> PythonPlan:
    return PythonPlan(None, [workdir], [*_INPUTS, *bench.setup.extra_inputs])


def interpreter(workdir: str, configured: str | None, arguments: Sequence[str]) -> str:
    """A shell command, to be run in `workdir`."""
    given = shlex.join(arguments)
    if configured:
        return f"{configured} {given}"
    above = ["../" * depth for depth in range(len(globs.ancestors(workdir)))]
    places = " ".join(f"./{up}{name}/bin/python" for up in above for name in (".venv", "venv"))
    return f'for python in {places} python3; do [ -x $python ] && break; done; "$python" {given}'


def _install(tree: Tree, folder: str) -> str:
    def has(name: str) -> bool:
        return tree.has_file(globs.join(folder, name))

    if has("uv.lock"):
        return f"{_UV} && uv sync --frozen --no-install-workspace --link-mode copy"
    if has("poetry.lock"):
        install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-root --no-interaction"
        return f"{python_tool('poetry')} && python3 -m venv .venv && {install}"
    if listed := next(filter(has, _REQUIREMENTS), None):
        return (
            f"python3 -m venv .venv && .venv/bin/python -m pip install --prefer-binary -r {listed}"
        )
    if has("pyproject.toml") and "[project]" in tree.read_text(
        globs.join(folder, "pyproject.toml")
    ):
        return f"{_UV} && uv venv .venv && uv pip install --link-mode copy -r pyproject.toml"
    return ""
