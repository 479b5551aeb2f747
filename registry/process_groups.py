"""Child processes that end with their parent, however the parent ends."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence

# The watcher reads a pipe that only the parent holds open, so it also notices kill -9.
_WATCHER = """
signal=$1; leader=${2:-$$}; shift 2
exec 3<&0 </dev/null
( (
    trap '' INT TERM
    read -r _ <&3
    kill -s "$signal" 0
    waited=0
    while [ "$waited" -lt 10 ] && kill -0 "$leader"; do sleep 1; waited=$((waited + 1)); done
    kill -s KILL 0
) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


def ending_with_parent(argv: Sequence[str], ending: signal.Signals) -> list[str]:
    """Wrap a command so that its process group gets `ending` once its standard input closes.

    Start it in a new session, with a pipe as standard input. The command itself reads /dev/null.
    """
    return [*_watcher(ending, leader=""), *argv]


def end_with_parent(ending: signal.Signals) -> None:
    """The same for this very process, which was forked and so cannot be wrapped."""
    subprocess.run([*_watcher(ending, leader=str(os.getpid())), "true"], check=True)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)


def _watcher(ending: signal.Signals, *, leader: str) -> list[str]:
    return ["/bin/sh", "-c", _WATCHER, "lifeline", ending.name.removeprefix("SIG"), leader]


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
