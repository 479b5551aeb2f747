"""The local branch that is landed on, and the worktree that has it checked out, if any.

The branch moves only forwards from the commit that was judged. Uncommitted work is never touched:
if it is in the way, the branch stays where it is.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from factoryops.cli.checkout.branches import HEADS, Worktree, worktrees
from factoryops.cli.checkout.landing import recovery
from factoryops.cli.checkout.landing.obstacles import Blocked, Overtaken
from factoryops.cli.checkout.landing.turns import common_folder
from factoryops.errors import CannotRun
from factoryops.home import PrivateFile
from queues.engine.findings import listing
from registry.globs import ancestors
from registry.remotes.git import Git, GitError
from registry.remotes.tree import Tree

# An editor that asks git for the status holds the index for a moment.
_LOCK_WAITS_SECONDS = (0.1, 0.4, 1.5)


@dataclass(frozen=True)
class Target:
    git: Git
    name: str

    @property
    def ref(self) -> str:
        return HEADS + self.name

    def tip(self) -> str:
        if (commit := self.git.resolve(self.ref)) is None:
            raise CannotRun(
                f"There is no local branch {self.name!r} to land on.",
                f"Make it with `git branch {self.name} START`, or name another with --onto.",
                "unknown_ref",
            )
        return commit

    def require_movable(self, old: str, new: str) -> Worktree | None:
        """Returns the worktree that would follow."""
        if self.tip() != old:
            raise Overtaken
        holders = [tree for tree in worktrees(self.git) if tree.branch == self.name]
        if len(holders) > 1:
            folders = listing(str(tree.checkout.root) for tree in holders)
            raise _busy(f"{self.name} is checked out in {folders}.", "Switch all but one away.")
        if self._is_being_rebased() or any(one.checkout.is_mid_operation() for one in holders):
            message = f"A merge, rebase or cherry-pick is in progress on {self.name}."
            raise _busy(message, "Finish or abort it, and land again.")
        if holders and (paths := _in_the_way(holders[0], Tree(self.git, old), Tree(self.git, new))):
            raise Blocked(
                "uncommitted_changes",
                f"{self.name} is checked out in {holders[0].checkout.root}, where landing would "
                f"overwrite uncommitted work: {listing(paths)}.",
                "Commit, stash or move those files, and land again.",
            )
        return holders[0] if holders else None

    def move(self, old: str, new: str, why: str, journal: PrivateFile) -> None:
        holder = self.require_movable(old, new)
        # Ctrl-C reaches only the main thread, which then waits here for the move to end.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._move, holder, old, new, why, journal).result()

    def _move(
        self, holder: Worktree | None, old: str, new: str, why: str, journal: PrivateFile
    ) -> None:
        git, action = holder.checkout.git if holder else self.git, f"factoryops land: {why}"
        move = recovery.Move(os.fspath(git.directory), self.name, old, new)
        direct = ["update-ref", "-m", action, self.ref, new, old]
        command = self._fast_forward(new) if holder else direct
        with move.recorded_in(journal):
            refusal = _patiently(git, command, action)
            if refusal:
                move.restore_files()
        if refusal and (tip := self.tip()) != new:
            if tip != old:
                raise Overtaken
            raise _busy(f"{self.name} could not be moved: {refusal}", "Mend that, and land again.")

    def _fast_forward(self, new: str) -> list[str]:
        """One run of git, in a session of its own, so it ends its work even if we are killed."""
        overrides = (f"branch.{self.name}.mergeOptions=", "maintenance.auto=false", "gc.auto=0")
        options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
        settings = (part for setting in overrides for part in ("-c", setting))
        # Under `pull.twohead = ours` even this would make a merge commit, without the changes.
        return [*settings, "merge", "--quiet", "--strategy=ort", *options, new]

    def _is_being_rebased(self) -> bool:
        """HEAD is detached meanwhile, so no worktree is listed as having the branch."""
        folder = common_folder(self.git)
        notes = (*folder.glob("rebase-*/head-name"), *folder.glob("worktrees/*/rebase-*/head-name"))
        return any(os.fsdecode(note.read_bytes()).strip() == self.ref for note in notes)


def _patiently(git: Git, command: list[str], action: str) -> str:
    """Returns what git said if it failed."""
    for pause in (*_LOCK_WAITS_SECONDS, 0):
        try:
            git.run(*command, env={"GIT_REFLOG_ACTION": action})
            return ""
        except GitError as error:
            said = str(error).partition("failed: ")[2] or str(error)
        if ".lock': File exists" not in said:
            break
        time.sleep(pause)
    return said


def _in_the_way(worktree: Worktree, old: Tree, new: Tree) -> list[str]:
    changed, root = set(old.changed_paths(new)), worktree.checkout.root
    added = changed - old.files.keys()
    # One side's file may be the other's folder.
    folders = {folder for path in added for folder in ancestors(path)}
    dirty = (path.rstrip("/") for path in worktree.uncommitted())
    found = {path for path in dirty if path in folders or not changed.isdisjoint(ancestors(path))}
    # An ignored file, such as .env, is someone's work too.
    renamed = {path.casefold() for path in changed - added}
    found |= {p for p in added if (root / p).is_file() and p.casefold() not in renamed}
    return sorted(found)


def _busy(message: str, hint: str) -> Blocked:
    return Blocked("target_busy", message, hint)
