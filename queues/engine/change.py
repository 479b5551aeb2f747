"""A branch's commit, set against the commit that it would land on."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from queues.engine.findings import Finding, Rejected
from registry.remotes.git import Git
from registry.remotes.tree import Tree

ENTRY_TRAILER = "FactoryOps-Entry"
ALLOCATION_TRAILER = "FactoryOps-Allocation"
SQUASHED_TRAILER = "FactoryOps-Squashed"


@dataclass(frozen=True)
class Reserved:
    """The numbers of one namespace that have been handed out ahead of landing."""

    own: Set[int]
    others: Set[int]
    # Of all that were ever handed out. A holder may not know that theirs has expired.
    highest: int


@dataclass(frozen=True)
class Change:
    head: Tree
    onto: Tree
    # Where the author started: the difference from here to `head` is the change as authored.
    base: Tree
    merge_bases: tuple[str, ...]
    # How an author would name `onto` in a command, such as origin/main.
    target_name: str
    # By namespace. Only the queue knows of any.
    reserved: Mapping[str, Reserved] = field(default_factory=dict, compare=False)
    # The target's commit and the branch's, if git by itself finds `merge_bases` for those two.
    as_git_sees_it: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def between(cls, git: Git, *, head: str, onto: str, target_name: str) -> "Change":
        bases = merge_bases(git, head, [onto])
        if not bases:
            raise Rejected(
                Finding(
                    "conflict",
                    f"The branch shares no history with {target_name}.",
                    "Start a branch from the target and `git cherry-pick` your commits onto it.",
                )
            )
        # A squash leaves no parent link, so a branch stacked on a squashed one needs the trailer.
        if squashed := _squashed_heads(git, onto, since=bases):
            bases = merge_bases(git, head, [onto, *squashed])
        base = bases[0]
        if len(bases) > 1:
            mainline = git.text("rev-list", "--first-parent", onto).split()
            base = next((commit for commit in mainline if commit in bases), base)
        trees = {commit: Tree(git, commit) for commit in (head, onto, base)}
        plain = () if squashed else (onto, head)
        sides = trees[head], trees[onto], trees[base]
        return cls(*sides, tuple(bases), target_name, as_git_sees_it=plain)

    @property
    def git(self) -> Git:
        return self.head.git

    @property
    def has_landed(self) -> bool:
        return self.head.revision in self.merge_bases

    @cached_property
    def paths(self) -> list[str]:
        return self.base.changed_paths(self.head)


def merge_bases(git: Git, head: str, others: list[str]) -> list[str]:
    commits = [head, *others]
    return git.recall("merge-base", "--all", *commits, about=commits, allow=(0, 1)).decode().split()


def _squashed_heads(git: Git, onto: str, *, since: list[str]) -> list[str]:
    if since == [onto]:
        return []
    trailers = git.recall(
        *("rev-list", "--first-parent", "--no-commit-header"),
        f"--format=%(trailers:key={SQUASHED_TRAILER},valueonly)",
        *(onto, "--not", *since),
        about=[onto, *since],
    ).decode(errors="replace")
    heads = re.findall(r"^[0-9a-f]{40,64}$", trailers, re.MULTILINE)
    return sorted(git.present(heads)) if heads else []
