"""Make the tree that would land: gate, merge, settle."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, Rejected, reject_errors
from queues.engine.hints import restack_hint
from queues.engine.kinds.base import Allocation, Namespace, Settlement
from queues.engine.kinds.generated.drafts import with_drafts
from queues.engine.merge import mentions
from queues.engine.merge.duplicates import repeats_from_merge
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout, detect
from queues.engine.pipeline.merging import merge_change
from queues.engine.pipeline.resolving import Resolver
from queues.engine.pipeline.uncovered_folders import warn_of_unchecked
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Staged:
    tree: Tree
    allocations: Sequence[Allocation]
    findings: Sequence[Finding]


def stage(
    change: Change,
    layout: Layout,
    bench: Workbench,
    waived: Collection[str] = (),
    resolver: Resolver | None = None,
) -> Staged:
    try:
        findings = gates.waive(gates.gate(change, layout), waived)
        reject_errors(findings)
        is_judged = layout.is_judged(change.paths)
        merged, told = merge_change(change, layout, is_judged=is_judged, resolver=resolver)
        findings += [*told, *_carried_in(change, merged.tree, layout)]
        reject_errors(findings)
        staged = settle(change, merged.tree, layout, bench, findings, waived)
    except Rejected as rejection:
        raise Rejected(*gates.summarize_old(rejection.findings, change)) from None
    return replace(staged, findings=gates.summarize_old(staged.findings, change))


def settle(
    change: Change,
    merged: Tree,
    layout: Layout,
    bench: Workbench,
    earlier: Sequence[Finding] = (),
    waived: Collection[str] = (),
) -> Staged:
    findings = list(earlier)
    # One table can switch off what had been detected.
    if CONFIG_FILE in change.paths:
        reject_errors([*gates.config_findings(merged), *findings])
        if (proposed := Layout.read(merged)).config.namespaces is not None:
            findings += warn_of_unchecked(merged, proposed)
    elif layout.config.namespaces is not None:
        findings += warn_of_unchecked(merged, layout, change.paths)
    settlements: dict[Namespace, Settlement] = {}

    def settle_each(namespaces: Iterable[Namespace], tree: Tree) -> Tree:
        for namespace in namespaces:
            findings.extend(repeats_from_merge(change, tree, namespace.sources, keys=False))
            reject_errors(findings)
            settlements[namespace] = settlement = namespace.settle(change, tree, bench)
            findings.extend(gates.waive(settlement.findings, waived))
            reject_errors(findings)
            tree = _applied(namespace, settlement, tree)
        return tree

    touched = layout.touched(change.paths)
    tree = with_drafts(change, merged, touched, bench)
    tree = settle_each((namespace for namespace in touched if not namespace.settles_last), tree)
    for namespace in layout.namespaces:
        tree = tree.edit(namespace.redirect(change, tree, settlements.get(namespace, Settlement())))
    moves = {
        old: new for settlement in settlements.values() for old, new in settlement.moves.items()
    }
    if any(old != new for old, new in moves.items()):
        # The change may bring a namespace with it, such as a new app.
        known = [*layout.namespaces, *detect(tree)]
        bodies = {path for namespace in known for path in namespace.bodies(tree)}
        metadata = {path for namespace in known for path in namespace.metadata(tree)}
        edits, mentioned = mentions.follow(change, tree, moves, bodies, ignored=metadata)
        tree = tree.edit(edits)
        findings += mentioned
    tree = settle_each((namespace for namespace in touched if namespace.settles_last), tree)
    allocations = [item for settlement in settlements.values() for item in settlement.allocations]
    return Staged(tree, allocations, findings)


def _applied(namespace: Namespace, settlement: Settlement, tree: Tree) -> Tree:
    settled = tree.edit(settlement.edits)
    declared = namespace.declared_paths(tree) | namespace.declared_paths(settled)
    if strays := set(tree.changed_paths(settled)) - declared:
        raise RuntimeError(f"Settling {namespace.name} changed {sorted(strays)}")
    return settled


def _carried_in(change: Change, merged: Tree, layout: Layout) -> Iterator[Finding]:
    """git follows renames, so a merge can reach a namespace whose lane the entry is not in."""
    changed, touched = change.onto.changed_paths(merged), layout.touched(change.paths)
    for namespace in (reached for reached in layout.touched(changed) if reached not in touched):
        path = next(path for path in changed if namespace in layout.touched([path]))
        message = f"The branch changes a file that {change.target_name} has since moved to {path}."
        yield Finding("conflict", message, restack_hint(change), path)
