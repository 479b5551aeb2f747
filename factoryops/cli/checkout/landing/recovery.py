"""Tidy up after a move of the target during which git itself was killed.

git writes the files first and the branch last, so the branch is at one good commit or the other.
What can be left is its lock files, and a worktree with some files of the commit that never came.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from factoryops.cli.checkout.branches import HEADS, worktrees
from factoryops.cli.checkout.local import Checkout
from factoryops.errors import CannotRun
from factoryops.home import PrivateFile
from registry.remotes.git import Git
from registry.remotes.tree import Tree

_PATIENCE_SECONDS = 60
# The times at which processes started are known only roughly.
_CLOCK_SLACK_SECONDS = 2
# Files are dated by a coarser clock.
_CLOCK_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Move:
    # Where git runs.
    folder: str
    branch: str
    old: str
    new: str

    @contextmanager
    def recorded_in(self, journal: PrivateFile) -> Iterator[None]:
        """The record outlasts an exception too."""
        journal.update(move=asdict(self), began_at=time.time())
        yield
        journal.update(move=None)

    def restore_files(self) -> None:
        """Take back what git has written. A file that someone has edited since is left alone."""
        git = Git(Path(self.folder))
        holders = (one.checkout for one in worktrees(git) if one.branch == self.branch)
        is_unmoved = git.resolve(HEADS + self.branch) == self.old and git.resolve(self.new)
        if not is_unmoved or (checkout := next(holders, None)) is None:
            return
        old, new, now = Tree(git, self.old), Tree(git, self.new), checkout.working_tree()
        staged = set(checkout.git.paths("diff-index", "-z", "--cached", "--name-only", self.old))
        touched = staged.union(old.changed_paths(now)).intersection(old.changed_paths(new))
        if not (written := [path for path in touched if _is_written_by_git(path, now, new)]):
            return
        checkout.git.run(
            *("--literal-pathspecs", "reset", "--quiet", self.old),
            *("--pathspec-from-file=-", "--pathspec-file-nul"),
            stdin=_listed(written),
        )
        for path in (path for path in written if path not in old.files and path in now.files):
            (checkout.root / path).unlink()
        kept = _listed([path for path in written if path in old.files])
        checkout.git.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=kept)


def tidy_up(journal: PrivateFile) -> None:
    record = journal.read()
    if not record.get("move"):
        return
    move, since = Move(**record["move"]), record["began_at"]
    if Path(move.folder, ".git").exists():
        _wait_for_git(move.folder, since - _CLOCK_SLACK_SECONDS)
        checkout = Checkout(Git(Path(move.folder)))
        for name in ("index", "HEAD", "ORIG_HEAD", HEADS + move.branch):
            lock = Path(f"{checkout.git_file(name)}.lock")
            if lock.exists() and lock.stat().st_mtime >= since - _CLOCK_TICK_SECONDS:
                lock.unlink()
        move.restore_files()
    journal.update(move=None)


def _wait_for_git(folder: str, since: float) -> None:
    """The killed run's git may still be at work. A lock that outlasts every git is stale."""

    def is_at_work(process: dict[str, object]) -> bool:
        started = process["create_time"]
        is_recent = isinstance(started, float) and started >= since
        return process["name"] == "git" and process["cwd"] == os.path.realpath(folder) and is_recent

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(is_at_work(one.info) for one in psutil.process_iter(["name", "cwd", "create_time"])):
        if time.monotonic() > deadline:
            message = f"An earlier `factoryops land` was killed, and git still runs in {folder}."
            raise CannotRun(message, "Let that end, and land again.", "target_busy")
        time.sleep(0.1)


def _is_written_by_git(path: str, now: Tree, new: Tree) -> bool:
    """git removes a file, makes it anew and fills it, and may have stopped after any of those."""
    found = now.files.get(path)
    return found in (None, new.files.get(path)) or (now.has_file(path) and not now.size(path))


def _listed(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
