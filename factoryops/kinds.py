"""All that a package needs in order to add a kind of namespace. See docs/extending.md."""

from queues.engine.change import Change
from queues.engine.config import ConfigError, NamespaceTable, RelativePath
from queues.engine.findings import Finding, Rejected, Severity, Unavailable
from queues.engine.kinds import KINDS
from queues.engine.kinds.base import Namespace, TableNamespace
from queues.engine.kinds.series import Part, SeriesNamespace
from queues.engine.kinds.settlement import Allocation, Settlement
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.workbench import Workbench
from registry.globs import Patterns
from registry.remotes.tree import Blob, Edits, Tree

__all__ = [
    "KINDS",
    "Allocation",
    "Blob",
    "Change",
    "ConfigError",
    "Edits",
    "Finding",
    "Namespace",
    "NamespaceTable",
    "Part",
    "Patterns",
    "Proof",
    "ProofStatus",
    "Rejected",
    "RelativePath",
    "SeriesNamespace",
    "Settlement",
    "Severity",
    "TableNamespace",
    "Tree",
    "Unavailable",
    "Workbench",
]
