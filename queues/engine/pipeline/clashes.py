"""Find the landing with which a change fails, where it passes by itself."""

from contextlib import suppress

from queues.engine.change import Change
from queues.engine.findings import CommandFailed, Fault
from queues.engine.pipeline import staging
from queues.engine.pipeline.suite import Suite
from registry.remotes.tree import Tree

# Enough to pick one of 64 landings.
_MOST_RUNS = 6


def landings_since(change: Change) -> list[str]:
    """The commits of the target's own line that the branch lacks, the oldest first."""
    span = f"{change.base.revision}..{change.onto.revision}"
    return change.git.text("rev-list", "--first-parent", "--reverse", span).split()


def find_clash(change: Change, suite: Suite) -> list[str]:
    """The change must fail on `onto`. Empty if it fails alone too; several if the search ended."""
    suspects = landings_since(change)
    try:
        if not (suspects and _passes(suite, change.head, change.base, "on the branch alone")):
            return []
    except Fault:
        return []
    # The change may not merge at some point on the way.
    with suppress(Fault):
        for _ in range(_MOST_RUNS):
            if not (half := len(suspects) // 2):
                break
            is_later = _passes_on(suspects[half - 1], change, suite)
            suspects = suspects[half:] if is_later else suspects[:half]
    return suspects


def _passes_on(commit: str, change: Change, suite: Suite) -> bool:
    git, head = change.git, change.head.revision
    earlier = Change.between(git, head=head, onto=commit, target_name=change.target_name)
    staged = staging.stage(earlier, suite.layout, suite.bench)
    merged = git.commit(staged.tree.id, parents=[commit, head], message="Trial")
    return _passes(suite, Tree(git, merged), earlier.onto, f"merged with {commit[:10]}")


def _passes(suite: Suite, commit: Tree, base: Tree, where: str) -> bool:
    try:
        suite.run(commit, base, f"verify, {where}")
    except CommandFailed:
        return False
    return True
