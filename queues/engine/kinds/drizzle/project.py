"""Where one Drizzle project lies in a repository, and how it wants to be treated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from queues.engine.config import DatabaseTable, Pattern, RelativePath, Text, relative_to
from queues.engine.kinds.folder_series import SQL_FILE
from registry import globs
from registry.remotes.tree import Tree

BUNDLE = "migrations.js"
SNAPSHOT = "snapshot.json"


class DrizzleTable(DatabaseTable):
    """A namespace's table in the config. Its paths are relative to `workdir`."""

    kind: Literal["drizzle"] = "drizzle"
    workdir: RelativePath | None = None
    directory: RelativePath | None = None
    config: RelativePath | None = None
    sources: list[Pattern] | None = None
    bootstrap: RelativePath | None = None
    migrate: Text | None = None
    # The real database is MariaDB too, so what that cannot parse is wrong.
    mariadb: bool = False
    format: Text | None = None
    missing_snapshot: Literal["reject", "write"] = "reject"
    strict_schema: bool = False


@dataclass(frozen=True)
class Project:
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
        return relative_to(self.workdir, path)

    def paths_in(self, tree: Tree) -> list[str]:
        """A quick first sieve for its migration files."""
        return tree.paths_with("" if self.folder == "." else f"{self.folder}/")

    def is_migration_file(self, path: str) -> bool:
        folder = globs.parent(path)
        is_sql = folder == self.folder and path.endswith(".sql") and path != self.bootstrap
        return is_sql or folder == self.path("meta")

    def is_in_migration_folder(self, path: str) -> bool:
        """Whether it is one of the two files that a migration has in the layout of 1.0."""
        is_named = path.endswith((f"/{SQL_FILE}", f"/{SNAPSHOT}"))
        return is_named and globs.parent(globs.parent(path)) == self.folder

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        named = (self.config, self.bootstrap, self.path(BUNDLE))
        is_own = (path in named or self.is_migration_file(path) for path in paths)
        is_own_folder = map(self.is_in_migration_folder, paths)
        return any(is_own) or any(is_own_folder) or bool(self.sources.select(paths))
