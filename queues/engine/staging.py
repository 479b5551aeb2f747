"""Make the tree that would land: gate, merge, settle."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from queues.engine import gates
from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, reject_errors
from queues.engine.hints import restack_hint
from queues.engine.kinds.base import Allocation
from queues.engine.layout import Layout
from queues.engine.merge.repeats import repeats_from_merge
from queues.engine.merge.trees import merge
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Staged:
    tree: Tree
    allocations: Sequence[Allocation]
    findings: Sequence[Finding]


def stage(change: Change, layout: Layout, bench: Workbench, waived: Collection[str] = ()) -> Staged:
    findings = gates.waive(gates.gate(change, layout), waived)
    reject_errors(findings)
    merged = merge(change, layout.touched(change.paths))
    findings += [*merged.findings(change), *_carried_in(change, merged.tree, layout)]
    reject_errors(findings)
    return settle(change, merged.tree, layout, bench, findings, waived)


def settle(
    change: Change,
    merged: Tree,
    layout: Layout,
    bench: Workbench,
    earlier: Sequence[Finding] = (),
    waived: Collection[str] = (),
) -> Staged:
    findings = list(earlier)
    if CONFIG_FILE in change.paths:
        reject_errors([*gates.config_findings(merged), *findings])
    allocations: list[Allocation] = []
    for namespace in layout.touched(change.paths):
        findings += repeats_from_merge(change, merged, namespace.sources, keys=False)
        reject_errors(findings)
        settlement = namespace.settle(change, merged, bench)
        findings += gates.waive(settlement.findings, waived)
        reject_errors(findings)
        settled = merged.edit(settlement.edits)
        declared = namespace.settled_paths(merged) | namespace.settled_paths(settled)
        if strays := set(merged.changed_paths(settled)) - declared:
            raise RuntimeError(f"Settling {namespace.name} changed {sorted(strays)}")
        merged = settled
        allocations += settlement.allocations
    return Staged(merged, allocations, findings)


def _carried_in(change: Change, merged: Tree, layout: Layout) -> Iterator[Finding]:
    """git follows renames, so a merge can reach a namespace whose lane the entry is not in."""
    changed, touched = change.onto.changed_paths(merged), layout.touched(change.paths)
    for namespace in (one for one in layout.touched(changed) if one not in touched):
        path = next(path for path in changed if namespace.is_touched_by([path]))
        message = f"The branch changes a file that {change.target_name} has since moved to {path}."
        yield Finding("conflict", message, restack_hint(change), path)
