"""`Namespace`: the little that every kind must say. The rest is optional, in `protocols`."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from queues.engine.change import Change
from queues.engine.config import Table, validate
from queues.engine.findings import Finding, Rejected
from queues.engine.kinds import protocols
from queues.engine.kinds.settlement import Allocation, Settlement
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.sandbox.installing import Ecosystem
from queues.engine.workbench import Workbench
from registry.globs import Patterns
from registry.remotes.tree import Tree

__all__ = ["Allocation", "Namespace", "Proof", "ProofStatus", "Settlement"]

_Options = TypeVar("_Options", bound=Table)


class Namespace(
    protocols.OwnsFiles,
    protocols.Inspects,
    protocols.HasNumbers,
    protocols.FollowsRenames,
    protocols.Proves,
    protocols.Repairs,
):
    """Something that only one change can extend at a time."""

    kind: ClassVar[str]
    # False where order matters, so that only landing can give a number for good.
    are_numbers_final: ClassVar[bool] = False
    # True for a namespace that is made from other files, and so settles once they have.
    settles_last: ClassVar[bool] = False
    # True where its table is a `DatabaseTable`.
    has_database: ClassVar[bool] = False
    name: str
    workdir: str = "."
    # The path of SQL that runs first on each scratch database.
    bootstrap: str | None = None
    # "node" has `setup` install packages at `workdir` by default.
    ecosystem: Ecosystem | None = None
    has_lane: bool = True
    # Files that people write and the tool reads. Conflicts of pure insertion merge in them.
    sources: Patterns = Patterns()

    @classmethod
    def detect(cls, tree: Tree) -> Sequence["Namespace"]:
        """Find this kind's namespaces, running none of the repository's code."""
        return []

    @classmethod
    @abstractmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "Namespace":
        """Build one from its table in the config, detecting what the table leaves out."""

    @abstractmethod
    def as_table(self) -> dict[str, Any]:
        """The config table that names it. What is best detected at each commit is left out."""

    @abstractmethod
    def is_touched_by(self, paths: Sequence[str]) -> bool:
        """Whether a change to these paths belongs in its lane."""

    @abstractmethod
    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        """Add the change to `merged`, which holds the target's copy of the settled paths."""


class TableNamespace(Namespace, Generic[_Options]):
    """A namespace that its table describes in full. `options_type` declares the table's keys."""

    options_type: type[_Options]

    def __init__(self, name: str, options: _Options) -> None:
        self.name, self.options = name, options

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> Self:
        keys = {key: value for key, value in table.items() if key != "kind"}
        return cls(name, validate(cls.options_type, keys, "namespaces", name))

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(exclude_defaults=True)}


_NOT_OWN_CODE = re.compile(r"(^|/)(node_modules|vendor|site-packages|testdata|fixtures)/")


def is_own_code(path: str) -> bool:
    """Whether detection should look at it."""
    return path.isprintable() and not _NOT_OWN_CODE.search(path)


def uniqueness(namespace: str, findings: Sequence[Finding]) -> Proof:
    """The proof of a kind that asks no more than that no number is used twice."""
    if errors := [finding for finding in findings if finding.is_error]:
        return Proof(namespace, ProofStatus.FAILED, "A number is used twice.", errors)
    if unread := next((f for f in findings if f.code == "not_understood"), None):
        return Proof(namespace, ProofStatus.NOT_RUN, unread.message)
    but = ", apart from those that were already" * bool(findings)
    return Proof(namespace, ProofStatus.PASSED, f"No number is used twice{but}.")


def late_copy(name: str, twin: str, path: str) -> Rejected:
    """Left out, it would have run before the branch's own work. Kept, it would run twice."""
    message = (
        f"{name} is the same as {twin}, which has landed, but it follows other new migrations."
    )
    hint = "Delete it if it is a copy. If it must run again, give it another name and content."
    return Rejected(Finding("out_of_order", message, hint, path))
