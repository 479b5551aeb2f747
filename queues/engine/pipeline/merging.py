"""Merge a change as its namespaces and the target's config would have it."""

from collections.abc import Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.kinds.base import Namespace
from queues.engine.merge.trees import Merge, merge
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.merged_files import findings_of
from queues.engine.pipeline.resolving import Resolver, Unresolved


def merge_change(
    change: Change,
    layout: Layout,
    *,
    is_judged: bool,
    is_proved: bool = True,
    resolver: Resolver | None = None,
) -> tuple[Merge, list[Finding]]:
    """`is_judged`: whether `verify`, `checks` or a person will look at the result.

    Without a `resolver`, the repository's command is not run.
    """
    touched = layout.touched(change.paths)
    to_merge = for_merging(change, touched)
    merged = merge(to_merge, touched, layout.config.merge, is_judged=is_judged, is_proved=is_proved)
    try:
        if merged.conflicts and resolver and layout.config.merge.resolver:
            if not is_judged:
                raise Unresolved("was not run, since no `verify` or `checks` would judge its work.")
            merged = resolver.resolve(change, merged, layout)
    except Unresolved as why:
        first, *others = findings_of(merged, change)
        return merged, [replace(first, message=f"{first.message}\nThe resolver {why}"), *others]
    return merged, findings_of(merged, change)


def for_merging(change: Change, touched: Sequence[Namespace]) -> Change:
    """The change without what its namespaces take out first. If that is nothing, the same one."""
    for namespace in touched:
        if edits := namespace.before_merge(change):
            change = replace(change, head=change.head.edit(edits))
    return change
