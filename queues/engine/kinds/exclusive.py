"""The `exclusive` kind: files that only one change may touch at a time, or that each overwrites."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from queues.engine.change import Change
from queues.engine.config import Pattern, RelativePath, Table, patterns_at
from queues.engine.kinds.base import Settlement, TableNamespace
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


class ExclusiveTable(Table):
    workdir: RelativePath = "."
    files: Annotated[list[Pattern], Field(min_length=1)]
    take: Literal["merge", "incoming"] = "merge"


class ExclusiveNamespace(TableNamespace[ExclusiveTable]):
    kind = "exclusive"
    options_type = ExclusiveTable

    def __init__(self, name: str, options: ExclusiveTable) -> None:
        super().__init__(name, options)
        self.files = patterns_at(name, "files", options.workdir, options.files)
        self.has_lane = options.take == "merge"

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return bool(self.files.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return set() if self.has_lane else set(self.files.select(tree.files))

    def bodies(self, tree: Tree) -> set[str]:
        return set()

    def metadata(self, tree: Tree) -> set[str]:
        return set()

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        taken = () if self.has_lane else self.files.select(change.paths)
        return Settlement({path: change.head.files.get(path) for path in taken})
