"""Replace a settled change's generated SQL by what the tool writes for the target as it is."""

from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity
from queues.engine.merge.trees import with_targets_copy
from queues.engine.pipeline import staging
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.staging import Staged
from queues.engine.workbench import Workbench


def regenerate(
    change: Change, staged: Staged, layout: Layout, bench: Workbench
) -> tuple[Change, Staged, list[str]]:
    """The change as if it had been written on the target, settled, and the namespaces rewritten."""
    tree, findings, rewritten = staged.tree, list(staged.findings), []
    for namespace in layout.touched(change.paths):
        edits = namespace.regenerate(change, tree, bench)
        if edits is None and any(
            allocation.namespace == namespace.name for allocation in staged.allocations
        ):
            message = f"{namespace.name} was only settled: just Drizzle's SQL can be written again."
            findings.append(Finding("not_regenerated", message, severity=Severity.WARNING))
        elif edits and (edited := tree.edit(edits)) is not tree:
            tree = edited
            rewritten.append(namespace.name)
    if not rewritten:
        return change, replace(staged, findings=findings), []
    git, onto = change.git, change.onto.revision
    head = git.commit(tree.name, parents=[onto], message="Regenerate")
    fresh = Change.between(git, head=head, onto=onto, target_name=change.target_name)
    start = with_targets_copy(fresh.head, fresh, layout.touched(fresh.paths))
    again = staging.settle(fresh, start, layout, bench)
    final = {
        (allocation.namespace, allocation.old): allocation.new for allocation in again.allocations
    }
    kept = (
        allocation
        for allocation in staged.allocations
        if (allocation.namespace, allocation.new) in final
    )
    allocations = [
        replace(allocation, new=final[allocation.namespace, allocation.new]) for allocation in kept
    ]
    return fresh, Staged(again.tree, allocations, findings), rewritten
