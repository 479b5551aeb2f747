"""One `land` at a time in a repository, whichever of its worktrees each is called from."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from factoryops.cli.progress import Progress
from factoryops.home import PrivateFile
from queues.engine.sandbox.workspace import remove_folder
from registry.remotes.git import Git

_SCRATCH_PREFIX = "factoryops-land-"


@dataclass(frozen=True)
class Turn:
    # What the holder has begun, so that the next can tidy up if it is killed.
    journal: PrivateFile
    scratch: Path


def common_folder(git: Git) -> Path:
    """The part of .git that all worktrees share."""
    return Path(git.text("rev-parse", "--path-format=absolute", "--git-common-dir"))


@contextmanager
def taking_turn(git: Git, progress: Progress) -> Iterator[Turn]:
    folder = common_folder(git) / "factoryops"
    folder.mkdir(exist_ok=True)
    journal = PrivateFile(folder / "land.json")
    # The system releases it when its holder dies, so it is never stale.
    with (folder / "land.lock").open("w") as lock:
        progress.show("Waiting for another `factoryops land` in this repository")
        fcntl.flock(lock, fcntl.LOCK_EX)
        progress.show("")
        if (left := Path(journal.read().get("scratch", ""))).name.startswith(_SCRATCH_PREFIX):
            remove_folder(left)
        # Outside .git, since test runners skip what lies in there, or find the packages above it.
        scratch = Path(tempfile.gettempdir(), _SCRATCH_PREFIX + secrets.token_hex(6))
        journal.update(scratch=os.fspath(scratch))
        scratch.mkdir()
        try:
            yield Turn(journal, scratch)
        finally:
            remove_folder(scratch)
