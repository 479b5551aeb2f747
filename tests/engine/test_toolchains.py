"""Which of the machine's programs a sandboxed command finds."""

import os
import shutil

import pytest

from queues.engine.sandbox import confinement
from queues.engine.sandbox.workspace import Runner


def install(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\necho {text}\n")
    file.chmod(0o755)
    return file


@pytest.mark.skipif(confinement.bubblewrap_problem() is not None, reason="there is no sandbox")
@pytest.mark.parametrize("is_of_the_system", [True, False])
def test_npm_is_the_one_that_the_path_leads_to(tmp_path, monkeypatch, is_of_the_system):
    top = tmp_path / "usr"
    # As Debian and nvm lay it out. The script beside the real one is for Windows.
    package = top / ("share/nodejs/npm" if is_of_the_system else "lib/node_modules/npm")
    install(package / "bin/npm", "wrong")
    install(top / "bin/node", "node")
    (top / "bin/npm").symlink_to(install(package / "bin/npm-cli.js", "right"))
    monkeypatch.setenv("PATH", f"{top / 'bin'}{os.pathsep}{os.path.dirname(shutil.which('bwrap'))}")
    if is_of_the_system:
        monkeypatch.setattr(
            confinement, "_SYSTEM_PATH", (str(top / "bin"), *confinement._SYSTEM_PATH)
        )
        monkeypatch.setattr(confinement, "_SYSTEM_FOLDERS", (*confinement._SYSTEM_FOLDERS, top))

    with Runner(confinement.from_environment([]), tmp_path / "scratch").workspace() as copy:
        assert copy.run(["npm"]).output == "right\n"
