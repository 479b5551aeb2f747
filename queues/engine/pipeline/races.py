"""Tell a rejection that another landing caused from one that the author did."""

from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, split_by_age
from queues.engine.pipeline.layout import Layout

_COLLISIONS = ("conflict", "data_loss", "duplicate_number", "multiple_heads", "out_of_order")


def mark_lost_race(findings: list[Finding], change: Change, layout: Layout) -> list[Finding]:
    """Set `stale_base` if every error is a collision with what the target has gained."""
    codes = {finding.code for finding in findings if finding.is_error}
    gained = change.base.changed_paths(change.onto)
    if not gained or not codes <= set(_COLLISIONS):
        return findings
    if clashes := codes - {"conflict"}:
        shared = [space for space in layout.touched(change.paths) if space.is_touched_by(gained)]
        own = (
            finding.code
            for space in shared
            for finding in split_by_age(space.inspect(change.head), space.inspect(change.base))
            if finding.is_error
        )
        if not shared or clashes.intersection(own):
            return findings
    return [replace(finding, stale_base=change.base.revision) for finding in findings]
