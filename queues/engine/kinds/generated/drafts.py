"""Generated files settle last, but the tools that settle other namespaces need them before."""

from collections.abc import Sequence

from queues.engine.change import Change
from queues.engine.findings import Rejected, TargetBroken
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.generated.namespace import GeneratedNamespace
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


def with_drafts(
    change: Change, merged: Tree, touched: Sequence[Namespace], bench: Workbench
) -> Tree:
    """The merge holds the target's copies, which lack the branch's packages and generated code."""
    generated = [namespace for namespace in touched if isinstance(namespace, GeneratedNamespace)]
    for namespace in generated:
        if namespace.lock:
            merged = merged.edit(namespace.settle(change, merged, bench).edits)
    if any(namespace.ecosystem == "node" for namespace in touched):
        for namespace in generated:
            if not namespace.lock:
                try:
                    edits = namespace.settle(change, merged, bench).edits
                except (Rejected, TargetBroken):
                    # Its command may read migrations that have yet to settle.
                    edits = namespace.uncontested(change)
                merged = merged.edit(edits)
    return merged
