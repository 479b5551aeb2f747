"""An item's worktree and branch: make them, commit what the command left, and push."""

import os
from contextlib import AbstractContextManager

from factoryops.cli.checkout import restacking
from factoryops.cli.checkout.local import Checkout
from factoryops.loop.fleet import Fleet
from factoryops.loop.records import Record, locking
from factoryops.sdk.work_items import Claim
from queues.engine.findings import Finding, Rejected, listing
from queues.engine.sandbox.workspace import remove_folder
from registry.remotes.git import Git, GitError


def fetch(fleet: Fleet, *branches: str) -> str:
    """Fetch those and the target, and return the target's commit."""
    tracking = f"refs/remotes/{fleet.remote}"
    wanted = [f"+refs/heads/{name}:{tracking}/{name}" for name in (fleet.target, *branches)]
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    with _taking_turns(fleet):
        fleet.checkout.git.run("fetch", *options, "--", fleet.remote, *wanted)
    return fleet.checkout.commit_named(f"{tracking}/{fleet.target}")


class Worktree:
    def __init__(self, fleet: Fleet, record: Record) -> None:
        self._fleet, self._record = fleet, record
        self.path = fleet.folder / record.name
        self.branch = f"work-item/{record.name}"
        self.checkout = Checkout(Git(self.path))

    def prepare(self, claim: Claim, *, is_resumed: bool) -> None:
        """Go on from the newest work on the item: here, or on the remote, or else the target."""
        previous = claim["previous"] or {}
        names = [name for name in (previous.get("branch"), self.branch) if name]
        pushed = self._fleet.patiently(lambda: self._on_remote(*names))
        tip = self._fleet.patiently(lambda: fetch(self._fleet, *pushed))
        # To git, reverted work has landed, so a branch that holds it would land without it.
        is_reverted = (previous.get("rejection") or {}).get("code") == "reverted"
        is_over = not previous or (is_reverted and previous["ending"] == "submitted")
        if self._record.get("known") is not None and self._is_intact():
            foreign = [commit for commit in pushed.values() if not self._knows(commit)]
            if is_resumed or not (is_over or foreign):
                # A command that was killed may have left it.
                self.checkout.git_file("index.lock").unlink(missing_ok=True)
                return
        else:
            foreign = list(pushed.values())
        self._create(tip if is_over or is_reverted or not foreign else foreign[0])
        self._record.set(known=list(pushed.values()))

    def commit(self, message: str) -> str:
        """Commit what is uncommitted, and return the newest commit."""
        if not self._is_intact():
            raise Rejected(Finding("command_failed", f"{self.path} is no git worktree any more."))
        git, head = self.checkout.git, self.checkout.commit_named("HEAD")
        merged, tree = git.resolve("MERGE_HEAD"), self.checkout.working_tree()
        if restacking.is_unfinished(self.checkout) or (
            not merged and self.checkout.is_mid_operation()
        ):
            said = "The command left a restack, rebase or cherry-pick unfinished."
            raise Rejected(Finding("conflict", said, "Finish it with --continue, or abort it."))
        unmerged = git.paths("diff", "-z", "--name-only", "--diff-filter=U")
        contents = tree.read_many([path for path in unmerged if tree.has_file(path)])
        if marked := [path for path, text in contents.items() if b"\n<<<<<<< " in b"\n" + text]:
            said = f"Conflict markers are left in {listing(marked)}."
            raise Rejected(Finding("conflict", said, "Resolve those files.", marked[0]))
        if merged or tree.id != git.text("rev-parse", "HEAD^{tree}"):
            parents = [head, merged] if merged else [head]
            head = self.checkout.commit(tree, parents=parents, message=message)
            git.run("reset", "--quiet", head)
        return head

    def push(self, head: str) -> None:
        """The command may have rewritten its commits, but nobody else's are replaced."""
        there = self._on_remote(self.branch).get(self.branch, "")
        if there and not self._knows(there):
            said = f"Someone else has pushed {there[:10]} to {self.branch}."
            raise Rejected(Finding("push_refused", said, "The next try starts from that commit."))
        self._record.set(known=[*self._record.get("known"), head])
        ref = f"refs/heads/{self.branch}"
        options = ("--quiet", "--no-follow-tags", f"--force-with-lease={ref}:{there}")
        pushed = self.checkout.git.run(
            "push", *options, "--", _seen_from_anywhere(self._fleet), f"{head}:{ref}", allow=(0, 1)
        )
        if pushed.returncode:
            said = (pushed.stdout + pushed.stderr).decode(errors="replace").strip()[-1500:]
            raise Rejected(Finding("push_refused", f"The push was refused:\n{said}"))

    def remove(self) -> None:
        git = self._fleet.checkout.git
        remove_folder(self.path)
        with _taking_turns(self._fleet):
            git.run("worktree", "remove", "--force", "--force", str(self.path), allow=(0, 128))
            git.run("branch", "--delete", "--force", self.branch, allow=(0, 1))

    def _create(self, start: str) -> None:
        self._record.set(known=None)
        self._record.finished.unlink(missing_ok=True)
        if self.path.exists() or self._fleet.checkout.git.resolve(self.branch):
            self.remove()
        with _taking_turns(self._fleet):
            options = ("--quiet", "--no-checkout", "-b", self.branch)
            self._fleet.checkout.git.run("worktree", "add", *options, str(self.path), start)
        # The slow part, with the repository's post-checkout hook, holds up nobody else.
        self.checkout.git.run("checkout", "--quiet", "--force")

    def _is_intact(self) -> bool:
        """Without its .git, git would act on whichever repository lies above."""
        try:
            return os.path.samefile(
                self.checkout.git.text("rev-parse", "--show-toplevel"), self.path
            )
        except GitError:
            return False

    def _knows(self, commit: str) -> bool:
        is_recorded = commit in self._record.get("known")
        return is_recorded or self.checkout.git.is_ancestor(commit, of="HEAD")

    def _on_remote(self, *branches: str) -> dict[str, str]:
        """The commits of those that are there, in the order given."""
        refs = {name: f"refs/heads/{name}" for name in branches}
        said = self._fleet.checkout.git.text("ls-remote", "--", self._fleet.remote, *refs.values())
        commits = {ref: commit for commit, ref in (line.split("\t") for line in said.splitlines())}
        return {name: commits[ref] for name, ref in refs.items() if ref in commits}


def _seen_from_anywhere(fleet: Fleet) -> str:
    """The remote's name, unless its address is a path that holds only from the checkout."""
    git = fleet.checkout.git
    url = git.text("remote", "get-url", "--push", "--", fleet.remote)
    is_relative = not os.path.isabs(url) and os.path.exists(git.directory / url)
    return str(git.directory / url) if is_relative else fleet.remote


def _taking_turns(fleet: Fleet) -> AbstractContextManager[int]:
    """git fails if two fetches move one ref, or if it meets a worktree that is half made."""
    return locking(fleet.folder)
