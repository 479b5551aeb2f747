"""What the queue would make of a merge, as far as shows without running the repository's code.

It takes the steps of staging, on trees that stay in memory. A namespace that asks for its tool is
taken to settle, so a proof or `verify` can still refuse what is forecast to merge.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from queues.engine.change import Change
from queues.engine.findings import Fault, Finding
from queues.engine.kinds.base import Namespace, Settlement
from queues.engine.merge.duplicates import repeats_from_merge
from queues.engine.merge.plain_git import GitMerge, merge_many
from queues.engine.merge.results import Rung
from queues.engine.merge.trees import merge
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.merging import for_merging
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.installing import CachedInstaller
from queues.engine.sandbox.workspace import Runner, Workspace
from registry.remotes.scratch import Sketch
from registry.remotes.tree import Tree

__all__ = ["NAMESPACE", "Forecast", "GitMerge", "Rung", "forecast", "merge_many"]

# In place of a rung.
NAMESPACE = "namespace"


@dataclass
class Forecast:
    # By path: the rung that merges it beyond git.
    settled: dict[str, str] = field(default_factory=dict)
    # By path: why someone has to step in.
    conflicts: dict[str, str] = field(default_factory=dict)


class _NeedsTool(Exception):
    pass


class _NoRunner(Runner):
    def workspace(self) -> AbstractContextManager[Workspace]:  # type: ignore[override]
        raise _NeedsTool


def forecast(
    change: Change, layout: Layout, replayed: GitMerge | None, *, is_judged: bool
) -> Forecast:
    """`replayed` is git's merge of the two commits, if that had the change's merge bases."""
    touched = layout.touched(change.paths)
    to_merge = for_merging(change, touched)
    at_hand = replayed if to_merge is change else None
    merged = merge(
        to_merge,
        touched,
        layout.config.merge,
        is_judged=is_judged,
        replayed=at_hand and replace(at_hand, tree=Sketch(at_hand.tree)),
        is_brief=True,
    )
    found = Forecast(
        {path: str(file.rung) for path, file in merged.merged.items()},
        {
            path: file.reason or "both change the same lines"
            for path, file in merged.conflicts.items()
        },
    )
    gained = change.base.changed_paths(change.onto) if touched else []
    for namespace in layout.touched(gained):
        if namespace in touched and not any(path in namespace.sources for path in found.conflicts):
            _settle(namespace, change, merged.tree, layout, gained, found)
    return found


def _settle(
    namespace: Namespace,
    change: Change,
    merged: Tree,
    layout: Layout,
    gained: Sequence[str],
    found: Forecast,
) -> None:
    own = namespace.declared_paths(change.head).intersection(change.paths)
    theirs = namespace.declared_paths(change.onto).intersection(gained)
    faults = list(_repeats(namespace, change, merged))
    try:
        # Only a tool makes files from changed sources, and preparing a lock file for it is slow.
        if namespace.settles_last and namespace.sources.select(change.paths):
            raise _NeedsTool
        bench = layout.workbench(_NoRunner(Unconfined()), CachedInstaller(Path()))
        settlement = namespace.settle(change, merged, bench)
        faults += settlement.findings
        has_work = _has_work(settlement, change, own & theirs)
    except _NeedsTool:
        has_work = bool(own and theirs)
    except Fault as fault:
        has_work, faults = False, [*faults, *fault.findings]
    for error in (fault for fault in faults if fault.is_error):
        found.conflicts.setdefault(error.path or min(own, default=namespace.name), error.message)
    if has_work:
        found.settled = (
            dict.fromkeys((own | theirs) - found.conflicts.keys(), NAMESPACE) | found.settled
        )


def _repeats(namespace: Namespace, change: Change, merged: Tree) -> Iterator[Finding]:
    for keys in (False, True):
        yield from repeats_from_merge(change, merged, namespace.sources, keys=keys)


def _has_work(settlement: Settlement, change: Change, shared: set[str]) -> bool:
    """Whether settling does more than take each side's files as they are."""
    head, onto = change.head.files, change.onto.files
    return any(
        blob not in (head.get(path), onto.get(path))
        or (path in shared and head.get(path) != onto.get(path))
        for path, blob in settlement.edits.items()
    )
