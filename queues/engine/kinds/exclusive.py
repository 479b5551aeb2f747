"""The `exclusive` kind: files that only one change may touch at a time, or that each overwrites."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from queues.engine.change import Change
from queues.engine.config import Pattern, RelativePath, Table, patterns_at, validate
from queues.engine.findings import Finding
from queues.engine.kinds.base import Namespace, Settlement
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


class ExclusiveTable(Table):
    kind: Literal["exclusive"] = "exclusive"
    workdir: RelativePath = "."
    files: Annotated[list[Pattern], Field(min_length=1)]
    take: Literal["merge", "incoming"] = "merge"


class ExclusiveNamespace(Namespace):
    kind = "exclusive"

    def __init__(self, name: str, options: ExclusiveTable) -> None:
        self.name, self.options = name, options
        self.files = patterns_at(name, "files", options.workdir, options.files)
        self.has_lane = options.take == "merge"

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "ExclusiveNamespace":
        return cls(name, validate(ExclusiveTable, table, "namespaces", name))

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(exclude_defaults=True)}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return bool(self.files.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return set() if self.has_lane else set(self.files.select(tree.files))

    def bodies(self, tree: Tree) -> set[str]:
        return set()

    def metadata(self, tree: Tree) -> set[str]:
        return set()

    def inspect(self, tree: Tree) -> list[Finding]:
        return []

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        taken = () if self.has_lane else self.files.select(change.paths)
        return Settlement({path: change.head.files.get(path) for path in taken})
