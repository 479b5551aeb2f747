"""Replay merges with git, and put those that conflict through the queue's own merge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from factoryops.cli.checkout.survey.log import Commit
from queues.engine.change import Change
from queues.engine.config import ConfigError
from queues.engine.findings import Fault
from queues.engine.pipeline import gates
from queues.engine.pipeline.forecast import GitMerge, Rung, forecast, merge_many
from queues.engine.pipeline.layout import Layout, detect
from registry.remotes.git import GitError
from registry.remotes.scratch import Scratch, Sketch
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Replay:
    commit: Commit
    # False where this clone lacks what it would take.
    is_replayed: bool = True
    # The files that git leaves.
    conflicted: Sequence[str] = ()
    # By path, the rung that merges it.
    settled: dict[str, str] = field(default_factory=dict)
    # Why the queue would not have finished it. Empty if it would.
    obstacle: str = ""
    # It takes the syntax rung, and today's config has nothing that would judge the result.
    needs_verify: bool = False

    @property
    def merged(self) -> list[str]:
        """Those of the conflicted files that the queue merges under today's config."""
        withheld = (None, Rung.SYNTAX) if self.needs_verify else (None,)
        return [path for path in self.conflicted if self.settled.get(path) not in withheld]

    @property
    def would_merge(self) -> bool:
        return bool(self.conflicted) and not (self.obstacle or self.needs_verify)


def replay(git: Scratch, merges: Sequence[Commit], tip: str, today: Layout) -> Iterator[Replay]:
    mainline = set(git.text("rev-list", "--first-parent", tip).split())
    # Off the main line, a merge has mostly brought the target into a branch.
    pairs = [
        (first, second) if commit.sha in mainline else (second, first)
        for commit in merges
        for first, second in [commit.parents]
    ]
    for commit, (onto, head), by_git in zip(merges, pairs, merge_many(git, pairs), strict=True):
        if by_git is None:
            yield Replay(commit, is_replayed=False)
        elif by_git.is_clean:
            yield Replay(commit)
        else:
            yield _judged(git, commit, onto, head, by_git, today)


def _judged(
    git: Scratch, commit: Commit, onto: str, head: str, by_git: GitMerge, today: Layout
) -> Replay:
    paths = sorted(by_git.stages or by_git.structural) or ["."]
    try:
        plain = Change.between(git, head=head, onto=onto, target_name="the target")
    except Fault as fault:
        is_cut = (git.directory / "shallow").exists()
        return Replay(commit, False) if is_cut else Replay(commit, True, paths, {}, str(fault))
    change = Change(
        Sketch(plain.head), Sketch(plain.onto), Sketch(plain.base), plain.merge_bases, "the target"
    )
    try:
        layout = _layout_at(change.onto, today)
        found = forecast(change, layout, by_git, is_judged=True)
        obstacles = [f"{path}: {why}" for path, why in found.conflicts.items()] or [
            finding.message for finding in gates.namespace_gate(change, layout) if finding.is_error
        ]
    except Fault as fault:
        return Replay(commit, True, paths, {}, str(fault))
    except GitError:
        return Replay(commit, is_replayed=False)
    # The authors' git followed .gitattributes, and showed them no conflict there.
    paths = [path for path in paths if found.settled.get(path) != Rung.REPOSITORY]
    needs_verify = Rung.SYNTAX in found.settled.values() and not layout.is_judged(change.paths)
    return Replay(commit, True, paths, found.settled, next(iter(obstacles), ""), needs_verify)


def _layout_at(tree: Tree, today: Layout) -> Layout:
    """Today's config, or where it names what did not yet exist, what can be detected."""
    with suppress(ConfigError):
        return Layout.under(today.config, tree)
    return Layout(today.config, detect(tree))
