"""Merge a change as its namespaces and the target's config would have it."""

from dataclasses import replace

from queues.engine.change import Change
from queues.engine.merge.trees import Merge, merge
from queues.engine.pipeline.layout import Layout


def merge_change(change: Change, layout: Layout, *, is_judged: bool) -> Merge:
    """`is_judged`: whether `verify`, `checks` or a person will look at the result."""
    touched, to_merge = layout.touched(change.paths), change
    for namespace in touched:
        if edits := namespace.before_merge(to_merge):
            to_merge = replace(to_merge, head=to_merge.head.edit(edits))
    return merge(to_merge, touched, layout.config.merge, is_judged=is_judged)
