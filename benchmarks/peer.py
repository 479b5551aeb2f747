"""mergetrain, with a script that regenerates and resubmits the next branch that it has blocked."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.workloads import Colliding
from registry.remotes.git import SERVICE

PACKAGE = "mergetrain==3.7.1"


def install(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", PACKAGE], check=True)
    return folder / "bin/mergetrain"


def land(program: Path, work: Colliding, remote: Path, verify: str) -> tuple[float, int]:
    """The seconds that it took, and the number of repair commits."""
    env = os.environ | SERVICE.variables("AUTHOR") | SERVICE.variables("COMMITTER")

    def run(*arguments: str) -> None:
        argv = [program, f"--db={remote}.sqlite", *arguments]
        subprocess.run(
            argv, cwd=work.clone, env=env, capture_output=True, check=arguments[0] == "enqueue"
        )

    def enqueue(branch: str) -> None:
        work.git("switch", branch)
        run("enqueue", f"--task={branch}", f"--branch={branch}", "--auto")

    def unlanded() -> list[str]:
        work.git("fetch", "origin")
        files = work.git("ls-tree", "--name-only", "origin/main", "drizzle/")
        return [name for name in work.branches if f"_{name}.sql" not in files]

    work.git("remote", "set-url", "origin", str(remote))
    work.git("fetch", "--force", "origin")
    config = f"version: 2\nproject:\n  name: bench\ngates:\n  - name: verify\n    run: {verify}\n"
    (work.clone / ".mergetrain.yaml").write_text(config)
    started, repairs = time.perf_counter(), 0
    for name in work.branches:
        enqueue(name)
    run("daemon", "--once")
    while waiting := unlanded():
        if (repairs := repairs + 1) > len(work.branches):
            raise RuntimeError(f"mergetrain does not land {waiting[0]}")
        work.git("switch", "--force-create", f"repair{repairs}", "origin/main")
        work.add_table(waiting[0])
        enqueue(f"repair{repairs}")
        run("daemon", "--once")
    seconds = time.perf_counter() - started
    work.git("switch", "--detach", "main")
    return seconds, repairs
