"""Where one Drizzle project lies in a repository, and how it wants to be treated."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from queues.engine.config import Pattern, RelativePath, Table, Text
from registry import globs

BUNDLE = "migrations.js"


class DrizzleTable(Table):
    """A namespace's table in the config. Its paths are relative to `workdir`."""

    kind: Literal["drizzle"] = "drizzle"
    workdir: RelativePath | None = None
    directory: RelativePath | None = None
    config: RelativePath | None = None
    sources: list[Pattern] | None = None
    bootstrap: RelativePath | None = None
    format: Text | None = None
    missing_snapshot: Literal["reject", "write"] = "reject"
    strict_schema: bool = False


@dataclass(frozen=True)
class Site:
    """Its paths are relative to the repository."""

    name: str
    workdir: str
    folder: str
    config: str | None = None
    sources: globs.Patterns = field(default_factory=globs.Patterns)
    bootstrap: str | None = None
    options: DrizzleTable = field(default_factory=DrizzleTable)

    def path(self, *parts: str) -> str:
        return globs.join(self.folder, "/".join(parts))

    def from_workdir(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.workdir}")

    def is_migration_file(self, path: str) -> bool:
        folder = globs.parent(path)
        is_sql = folder == self.folder and path.endswith(".sql") and path != self.bootstrap
        return is_sql or folder == self.path("meta")

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        named = (self.config, self.bootstrap, self.path(BUNDLE))
        is_own = (path in named or self.is_migration_file(path) for path in paths)
        return any(is_own) or bool(self.sources.select(paths))
