"""How long a command takes to start, and how much memory an idle `up` holds."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
import typer

from benchmarks.workloads import Plain
from tests.compatibility.conftest import RELEASE
from tests.support.stack import RunningStack

ROUNDS = 9
SETTLING_SECONDS = 15
MOST_MEMORY_RATIO = 0.5
# The most CPU seconds that each may take beyond bare Python.
COMMANDS = {"--version": 0.25, "--help": 0.25, "status": 0.25, "check --static": 0.4}
_BARE = "bare Python"


def megabytes(stack: RunningStack) -> float:
    """Of its Python processes, once idle. A page that several share counts once."""
    time.sleep(SETTLING_SECONDS)
    processes = [psutil.Process(stack.process.pid), *stack.processes()]
    own = (one for one in processes if one.name().startswith("python"))
    return float(sum(one.memory_full_info().pss for one in own)) / 1e6


def seconds_beyond_python(stack: RunningStack, folder: Path) -> dict[str, float]:
    work = Plain(folder, branches=0)
    work.git("checkout", "main")
    work.write("migrations/0001_start.sql", "SELECT 1;\n")
    work.commit()
    stack.json("repo", "add", "shop", work.remote)
    arguments = {_BARE: ["-c", ""]} | {one: ["-m", "factoryops", *one.split()] for one in COMMANDS}
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, given in arguments.items():
            argv, started = [sys.executable, "-P", *given], _childrens_seconds()
            subprocess.run(
                argv, cwd=work.clone, env=stack.environment, capture_output=True, check=True
            )
            times[name].append(_childrens_seconds() - started)
    bare = statistics.median(times.pop(_BARE))
    return {name: statistics.median(each) - bare for name, each in times.items()}


def _childrens_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(f"git archive {RELEASE} | tar -x -C '{folder}'", shell=True, check=True)
        with RunningStack(Path(tempfile.mkdtemp(dir=folder)), PYTHONPATH=name) as stack:
            released = megabytes(stack)
        with RunningStack(Path(tempfile.mkdtemp(dir=folder))) as stack:
            today = megabytes(stack)
            beyond = seconds_beyond_python(stack, folder / "shop")
    for command, seconds in beyond.items():
        print(f"{command:16}{seconds:6.2f} s beyond {_BARE} (at most {COMMANDS[command]})")
    ratio = today / released
    print(f"Idle: {today:.0f} MB, and {released:.0f} MB in the release: {ratio:.2f} of it")
    is_slow = any(beyond[command] > most for command, most in COMMANDS.items())
    raise typer.Exit(is_slow or ratio > MOST_MEMORY_RATIO)


if __name__ == "__main__":
    typer.run(main)
