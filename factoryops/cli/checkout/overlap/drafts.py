"""The work to compare: branches, each with what its worktree has yet to commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from factoryops.cli.checkout.branches import pinned, tips, worktrees
from registry.remotes.git import Git

_REMOTES = "refs/remotes/"


@dataclass(frozen=True)
class Draft:
    name: str
    # With uncommitted files, a commit of them that no ref names.
    commit: str
    has_uncommitted: bool = False


def named(git: Git, names: Sequence[str], *, uncommitted: bool) -> list[Draft]:
    drafts = {name: Draft(name, commit) for name, commit in (pinned(git, one) for one in names)}
    if uncommitted:
        drafts |= _in_worktrees(git, only=list(drafts))
    return list(drafts.values())


def unmerged(git: Git, base: str, *, uncommitted: bool, remotes: bool) -> list[Draft]:
    selection = f"--no-merged={base}"
    found = tips(git, "refs/heads/", selection)
    if remotes:
        # A local branch stands for its copies.
        local = tips(git)
        theirs = tips(git, _REMOTES, selection).items()
        found |= {name: commit for name, commit in theirs if name.partition("/")[2] not in local}
    drafts = {name: Draft(name, commit) for name, commit in found.items()}
    if uncommitted:
        drafts |= _in_worktrees(git, only=None)
    return [drafts[name] for name in sorted(drafts)]


def _in_worktrees(git: Git, only: Sequence[str] | None) -> dict[str, Draft]:
    """A worktree with a detached HEAD goes by its folder."""
    found = {}
    for worktree in worktrees(git):
        name = worktree.branch or str(worktree.checkout.root)
        if only is not None and name not in only:
            continue
        if worktree.uncommitted():
            found[name] = Draft(name, worktree.checkout.working_tree().revision, True)
        elif not worktree.branch and (head := worktree.checkout.git.resolve("HEAD")):
            found[name] = Draft(name, head)
    return found
