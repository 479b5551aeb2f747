"""A series in which each migration is a folder, such as 20260101120000_posts/migration.sql."""

import re
from collections.abc import Iterator

from queues.engine.findings import Finding, Severity
from queues.engine.kinds import numbers
from queues.engine.kinds.series import Migration, Part, Series, SeriesNamespace
from registry import globs
from registry.remotes.tree import Tree

SQL_FILE = "migration.sql"

_NUMBERED = re.compile(r"(?P<version>[0-9]{1,30})(?P<name>[^/0-9][^/]*|)(?P<file>/.+)")


def migration_folders(tree: Tree, folder: str) -> list[str]:
    """The names of the folders that hold SQL, numbered or not, in the order in which they run."""
    held = (globs.parent(path) for path in tree.files if path.endswith(f"/{SQL_FILE}"))
    return sorted(path.rpartition("/")[2] for path in held if globs.parent(path) == folder)


class FolderSeries(SeriesNamespace):
    """Whatever else lies in a migration's folder moves with it."""

    sorts_as_text = True
    clash = ""
    lateness = "Deployed databases run it last, and fresh ones in another order."

    def parse(self, path: str) -> Part | None:
        before = "" if self.folder == "." else f"{self.folder}/"
        if not (path.startswith(before) and (match := _NUMBERED.fullmatch(path, len(before)))):
            return None
        return Part(before, match["version"], match["name"] + match["file"], match["name"])

    def sql_path(self, tag: str) -> str:
        return globs.join(self.folder, f"{tag}/{SQL_FILE}")

    def is_sql(self, path: str) -> bool:
        return path.endswith(f"/{SQL_FILE}") and globs.parent(globs.parent(path)) == self.folder

    def bodies(self, tree: Tree) -> set[str]:
        return set(filter(self.is_sql, tree.files))

    def metadata(self, tree: Tree) -> set[str]:
        """A down.sql or a data script beside the SQL is its author's work too."""
        return {path for path in self.settled_paths(tree) if not self.parse(path)}

    def with_any_number(self, pattern: str) -> str | None:
        folder, _, file = pattern.rpartition("/")
        if opened := numbers.with_any_number(self.folder, folder):
            return f"{opened}/{file}"
        return numbers.with_any_number(self.folder, pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        return [*super().inspect(tree), *self._unnumbered(tree)]

    def _unnumbered(self, tree: Tree) -> Iterator[Finding]:
        for path in sorted(path for path in self.bodies(tree) if not self.parse(path)):
            message = (
                f"The folder of {path} begins with no number, so its place was not checked. It "
                "runs in the order of its name, which may be after migrations that come later."
            )
            hint = "Unless it has landed, give the folder a prefix like the others'."
            yield Finding("not_understood", message, hint, path, Severity.WARNING)

    def _placed(self, authored: Migration, series: Series) -> Migration:
        placed = super()._placed(authored, series)
        last = max(series.values(), key=lambda migration: migration.tag, default=None)
        # A timestamp is a larger number than 21, but as text it comes first.
        if last and placed.tag < last.tag:
            moved = authored.moved(numbers.following(last.version))
            return moved if moved.tag > last.tag else placed
        return placed
