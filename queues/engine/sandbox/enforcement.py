"""What `doctor` says of the limits: which of them this machine cannot enforce."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from queues.engine.config import CONFIG_FILE, Limits
from queues.engine.sandbox.limits import in_units
from registry.diagnosis import Check

# Where a container finds its own ceiling, with either version of control groups.
_CEILINGS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def examine(limits: Limits, scratch: Path, *, is_confined: bool) -> Iterator[Check]:
    gaps = list(_gaps(limits, scratch, is_confined))
    for detail, hint in gaps:
        yield Check("limits", "warning", detail, hint)
    if not gaps:
        detail = (
            f"A command is stopped beyond {in_units(limits.memory)} of memory, "
            f"{in_units(limits.disk)} of disk or {limits.processes:,} processes. "
            "It is measured four times a second, so it can overshoot."
        )
        yield Check("limits", "ok", detail)


def _gaps(limits: Limits, scratch: Path, is_confined: bool) -> Iterator[tuple[str, str]]:
    lower = f"under [queue] in {CONFIG_FILE}, or use a larger machine."
    if (memory := _memory_here()) <= limits.memory:
        has = f"this machine has only {in_units(memory)}"
        detail = f"`memory` of {in_units(limits.memory)} cannot be enforced: {has}."
        yield detail, f"Lower `memory` {lower}"
    existing = next(folder for folder in (scratch, *scratch.parents) if folder.exists())
    if (free := shutil.disk_usage(existing).free) <= limits.disk:
        has = f"only {in_units(free)} is free"
        yield (
            f"`disk` of {in_units(limits.disk)} cannot be enforced: {has}.",
            f"Lower `disk` {lower}",
        )
    if not is_confined:
        missed = "files outside a command's copy, or processes that leave their parent"
        missed += "" if sys.platform == "linux" else ", or files that are deleted and still open"
        yield (
            f"With no sandbox, the limits do not count {missed}.",
            "Run it on Linux with bubblewrap.",
        )


def _memory_here() -> int:
    ceilings = (Path(name).read_text().strip() for name in _CEILINGS if Path(name).exists())
    return min([psutil.virtual_memory().total, *(int(one) for one in ceilings if one.isdecimal())])
