"""Merge a change as its namespaces and the target's config would have it."""

from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding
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
    touched, to_merge = layout.touched(change.paths), change
    for namespace in touched:
        if edits := namespace.before_merge(to_merge):
            to_merge = replace(to_merge, head=to_merge.head.edit(edits))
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
