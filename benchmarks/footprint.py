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
from tests.support.start_up import CHECKOUTS, SERVER_COMMANDS

SETTLING_SECONDS = 15
MOST_MEMORY_RATIO = 0.5
# The most CPU seconds that a command may take beyond bare Python.
MOST_SECONDS = 0.25
MOST_SECONDS_TO_CHECK = 0.4
_BARE = "bare Python"


def megabytes(stack: RunningStack) -> float:
    """Of its Python processes, once idle. A page that several share counts once."""
    time.sleep(SETTLING_SECONDS)
    processes = [psutil.Process(stack.process.pid), *stack.processes()]
    own = (one for one in processes if one.name().startswith("python"))
    return float(sum(one.memory_full_info().pss for one in own)) / 1e6


def seconds_beyond_python(stack: RunningStack, folder: Path, rounds: int) -> dict[str, float]:
    for name, files in CHECKOUTS.items():
        work = Plain(folder / name, branches=0)
        work.git("checkout", "main")
        for path, text in files.items():
            work.write(path, text)
        work.commit()
    stack.json("repo", "add", "shop", work.remote)
    checks = [_check_of(name) for name in CHECKOUTS]
    commands = ["--version", "--help", *SERVER_COMMANDS, *checks]
    arguments = {_BARE: ["-c", ""]} | {one: ["-m", "factoryops", *one.split()] for one in commands}
    times = defaultdict(list)
    for _ in range(rounds):
        for name, given in arguments.items():
            argv, started = [sys.executable, "-P", *given], _childrens_seconds()
            subprocess.run(argv, cwd=folder, env=stack.environment, capture_output=True, check=True)
            times[name].append(_childrens_seconds() - started)
    bare = statistics.median(times.pop(_BARE))
    return {name: statistics.median(each) - bare for name, each in times.items()}


def _check_of(checkout: str) -> str:
    return f"-C {checkout}/clone check --static"


def _childrens_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _starts_quickly(beyond: dict[str, float]) -> bool:
    slowest = max(SERVER_COMMANDS, key=beyond.__getitem__)
    rows = [
        *(
            (command, beyond[command], MOST_SECONDS)
            for command in ("--version", "--help", "status")
        ),
        (f"Slowest of {len(SERVER_COMMANDS)}: {slowest}", beyond[slowest], MOST_SECONDS),
        *(
            (f"check --static, on {name}", beyond[_check_of(name)], MOST_SECONDS_TO_CHECK)
            for name in CHECKOUTS
        ),
    ]
    for label, seconds, most in rows:
        print(f"{label:40}{seconds:6.2f} s beyond {_BARE} (at most {most})")
    return all(seconds <= most for _label, seconds, most in rows)


def _is_small(today: float, folder: Path) -> bool:
    subprocess.run(f"git archive {RELEASE} | tar -x -C '{folder}'", shell=True, check=True)
    with RunningStack(Path(tempfile.mkdtemp(dir=folder)), PYTHONPATH=str(folder)) as stack:
        released = megabytes(stack)
    ratio = today / released
    print(f"Idle: {today:.0f} MB, and {released:.0f} MB in the release: {ratio:.2f} of it")
    return ratio <= MOST_MEMORY_RATIO


def main(memory: bool = True, rounds: int = 9) -> None:
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with RunningStack(Path(tempfile.mkdtemp(dir=folder))) as stack:
            today = megabytes(stack) if memory else 0
            is_quick = _starts_quickly(seconds_beyond_python(stack, folder / "checkouts", rounds))
        is_small = not memory or _is_small(today, folder)
    raise typer.Exit(not (is_quick and is_small))


if __name__ == "__main__":
    typer.run(main)
