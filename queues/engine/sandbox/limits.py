"""Measure what a running command takes of memory, disk and processes.

A service has no control group of its own to hand out, and a limit on address space breaks Node.js
and Java. So a command is watched from outside, and can overshoot until the next look.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from queues.engine.config import Limits

if TYPE_CHECKING:
    from psutil import Process

LOOK_EVERY_SECONDS = 0.25
# Counting files is slow, so it is done this rarely, unless the disk is filling.
_COUNT_EVERY_SECONDS = 10
_REST_FOR_EACH_SECOND_COUNTING = 50
_SMALLEST_FILE_BYTES = 4096
# In the sandbox these are in memory.
_MEMORY_FOLDERS = ("", "dev")


@dataclass(frozen=True)
class Excess:
    # The key of the config, and what the command did.
    key: str
    deed: str


def in_units(size: int) -> str:
    return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"


class Watch:
    """Make it before the command starts. `folder` holds all that the command can write to disk."""

    def __init__(self, limits: Limits, folder: Path, *, is_confined: bool) -> None:
        self._limits, self._folder, self._is_confined = limits, folder, is_confined
        # By the file system's own clock, which may lag or be another machine's.
        os.utime(folder)
        self._began_ns = folder.stat().st_ctime_ns
        self._looked_at = time.monotonic()
        self._count_at = self._looked_at + _COUNT_EVERY_SECONDS
        self._disk_used = shutil.disk_usage(folder).used
        # What the last count found, and all that the disk has grown by since.
        self._most_written = 0

    def look(self, leader: int) -> Excess | None:
        if time.monotonic() - self._looked_at < LOOK_EVERY_SECONDS:
            return None
        processes = _family(leader)
        excess = self._of_processes(processes) or self._of_memory(processes)
        excess = excess or self.of_disk(processes)
        self._looked_at = time.monotonic()
        return excess

    def of_disk(self, processes: Sequence["Process"] = ()) -> Excess | None:
        used, limit = shutil.disk_usage(self._folder).used, self._limits.disk
        self._most_written += max(used - self._disk_used, 0)
        self._disk_used = used
        is_due = bool(processes) and time.monotonic() > self._count_at
        if self._most_written <= limit and not is_due:
            return None
        cpu_before = time.thread_time()
        sizes = {
            (file.st_dev, file.st_ino): max(file.st_blocks * 512, _SMALLEST_FILE_BYTES)
            for files in (_files_in(self._folder), _deleted_but_open(processes))
            for file in files
            if file.st_ctime_ns >= self._began_ns
        }
        rest = (time.thread_time() - cpu_before) * _REST_FOR_EACH_SECOND_COUNTING
        self._count_at = time.monotonic() + max(_COUNT_EVERY_SECONDS, rest)
        self._most_written = sum(sizes.values())
        if self._most_written <= limit:
            return None
        return Excess("disk", f"writing more than {in_units(limit)} to disk")

    def _of_processes(self, processes: Sequence["Process"]) -> Excess | None:
        limit = self._limits.processes
        if _total(processes, lambda process: process.num_threads()) <= limit:
            return None
        return Excess("processes", f"running more than {limit:,} processes and threads")

    def _of_memory(self, processes: Sequence["Process"]) -> Excess | None:
        left = self._limits.memory - (_files_in_memory(processes) if self._is_confined else 0)
        # The first sum is quick, but counts what is shared once for each process.
        if _total(processes, lambda process: process.memory_info().rss) <= left:
            return None
        if _total(processes, _share_of_memory) <= left:
            return None
        return Excess("memory", f"using more than {in_units(self._limits.memory)} of memory")


def _family(leader: int) -> list["Process"]:
    # Imported late, since most commands end before the first look.
    import psutil

    family: dict[int, Process] = {}
    if not os.path.exists("/proc/thread-self/children"):
        # This reads every process of the machine, at each look of each command.
        with suppress(psutil.Error):
            top = psutil.Process(leader)
            return [top, *top.children(recursive=True)]
    pids = [leader]
    for pid in pids:
        with suppress(psutil.Error, OSError):
            if pid not in family:
                family[pid] = psutil.Process(pid)
                pids += _children(pid)
    return list(family.values())


def _children(pid: int) -> Iterator[int]:
    """Linux lists them under the thread that started each."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as listed:
            yield from map(int, listed.read().split())


def _total(processes: Sequence["Process"], measure: Callable[["Process"], int]) -> int:
    import psutil

    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def _share_of_memory(process: "Process") -> int:
    memory = process.memory_full_info()
    # Only Linux divides shared pages among their users.
    return getattr(memory, "pss", memory.uss)


def _files_in_memory(processes: Sequence["Process"]) -> int:
    # The first is bubblewrap, which stays outside.
    for process in processes[1:]:
        with suppress(OSError):
            root = Path(f"/proc/{process.pid}/root")
            # Until the sandbox is made, these would be the machine's.
            if (root / "dev").stat().st_dev != os.stat("/dev").st_dev:
                return sum(shutil.disk_usage(root / name).used for name in _MEMORY_FOLDERS)
    return 0


def _files_in(top: Path) -> Iterator[os.stat_result]:
    folders = [str(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)


def _deleted_but_open(processes: Sequence["Process"]) -> Iterator[os.stat_result]:
    """Temporary files, as most languages make them."""
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    if (file := entry.stat()).st_nlink == 0 and stat.S_ISREG(file.st_mode):
                        yield file
