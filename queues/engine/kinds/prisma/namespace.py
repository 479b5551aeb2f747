"""The `prisma` kind: Prisma Migrate's folders, which nothing but their names put in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from queues.engine.change import Change
from queues.engine.config import (
    ConfigError,
    DatabaseTable,
    Pattern,
    RelativePath,
    inside,
    patterns_at,
    relative_to,
    validate,
)
from queues.engine.findings import Finding, Rejected, Severity, listing
from queues.engine.hints import restore_command, undo_edit_hint
from queues.engine.kinds.base import Proof, Settlement
from queues.engine.kinds.folder_series import FolderSeries, migration_folders
from queues.engine.kinds.prisma import schema
from queues.engine.kinds.prisma.detect import find_projects
from queues.engine.kinds.prisma.project import Project
from queues.engine.kinds.prisma.prove import prove
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Blob, Tree


class PrismaTable(DatabaseTable):
    """A namespace's table in the config. Its paths are relative to `workdir`."""

    kind: Literal["prisma"] = "prisma"
    workdir: RelativePath | None = None
    directory: RelativePath | None = None
    # Not `schema`, which pydantic has taken.
    schema_path: RelativePath | None = None
    sources: list[Pattern] | None = None
    bootstrap: RelativePath | None = None


class PrismaNamespace(FolderSeries):
    kind = "prisma"
    ecosystem = "node"
    has_database = True

    def __init__(self, name: str, project: Project) -> None:
        self.name, self.project = name, project
        self.workdir, self.folder, self.sources = project.workdir, project.folder, project.sources
        self.bootstrap = project.bootstrap

    @classmethod
    def detect(cls, tree: Tree) -> list["PrismaNamespace"]:
        return [cls(project.folder, project) for project in find_projects(tree)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "PrismaNamespace":
        given = validate(PrismaTable, table, "namespaces", name)
        namespace = cls(name, _configured_project(name, given, tree))
        if given.sources is not None:
            namespace.sources = patterns_at(name, "sources", given.workdir or ".", given.sources)
        return namespace

    def as_table(self) -> dict[str, Any]:
        directory = relative_to(self.workdir, self.folder)
        return {"kind": self.kind, "workdir": self.workdir, "directory": directory}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        named = (self.project.lock_path, self.project.config, self.project.bootstrap)
        is_own = (path in named or self._folder_holding(path) for path in paths)
        return (
            any(is_own) or super().is_touched_by(paths) or bool(self.project.sources.select(paths))
        )

    def settled_paths(self, tree: Tree) -> set[str]:
        return super().settled_paths(tree) | ({self.project.lock_path} & tree.files.keys())

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        return [self.project.lock_path] if any(map(self.is_sql, permitted)) else []

    def inspect(self, tree: Tree) -> list[Finding]:
        return [*super().inspect(tree), *self._without_sql(tree), *self._lock_faults(tree)]

    def history_edits(self, change: Change) -> Iterator[Finding]:
        yield from super().history_edits(change)
        was, now = map(self.project.locked_provider, (change.base, change.head))
        if was and was != now and self.bodies(change.base):
            path = self.project.lock_path
            message = f"The branch takes {was} out of {path}, and what has landed is SQL for that."
            hint = undo_edit_hint(restore_command(change.target_name, path))
            yield Finding("history_edited", message, hint, path)

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        settlement = super().settle(change, merged, bench)
        lock = {self.project.lock_path: self._settled_lock(change)}
        return replace(settlement, edits=settlement.edits | lock)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return prove(self.name, self.project, change, candidate, bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return prove(self.name, self.project, None, tree, bench)

    def _folder_holding(self, path: str) -> str | None:
        """The name of the migration's folder that it lies in."""
        prefix = "" if self.folder == "." else f"{self.folder}/"
        name, is_nested, _rest = path.removeprefix(prefix).partition("/")
        return name if path.startswith(prefix) and is_nested else None

    def _without_sql(self, tree: Tree) -> Iterator[Finding]:
        names = set(filter(None, map(self._folder_holding, tree.files)))
        for path in (self.sql_path(name) for name in sorted(names)):
            if not tree.followed(path):
                message = f"{path} is missing, so `prisma migrate deploy` stops at that folder."
                hint = "Add the file under that name, or move the folder out of the migrations."
                yield Finding("entry_without_sql", message, hint, path)

    def _lock_faults(self, tree: Tree) -> Iterator[Finding]:
        path, locked = self.project.lock_path, self.project.locked_provider(tree)
        hint = "Run `npx prisma migrate dev` on your development database, and commit that file."
        if path not in tree.files:
            if migration_folders(tree, self.folder):
                message = f"{path} is missing, so Prisma cannot tell which database the SQL is for."
                yield Finding("unreadable_metadata", message, hint, path, Severity.WARNING, "gone")
            return
        if locked is None or b"\n<<<<<<< " in b"\n" + tree.read(path):
            message = f"{path} names no one provider, so Prisma may refuse the folder."
            yield Finding(
                "unreadable_metadata", message, f"Run `{restore_command(None, path)}`.", path
            )
            return
        files = self.project.sources.select(tree.files)
        declared = schema.provider_of(schema.read_blocks(tree, files))
        if declared and _spelled(declared) != _spelled(locked):
            message = (
                f"The schema is for {declared} and the migrations are for {locked}, so Prisma "
                "refuses to run them."
            )
            hint = "Put the schema's provider back, or start a new folder of migrations."
            yield Finding("schema_mismatch", message, hint, path, subject="provider")

    def _settled_lock(self, change: Change) -> Blob | None:
        """Two first migrations both bring the file, and its comments differ between versions."""
        path = self.project.lock_path
        base, head, onto = (t.files.get(path) for t in (change.base, change.head, change.onto))
        if base in (head, onto):
            return head if base == onto else onto
        ours, theirs = map(self.project.locked_provider, (change.head, change.onto))
        if ours != theirs:
            message = f"The branch's migrations are for {ours}, and the target's for {theirs}."
            hint = f"Remove yours, merge {change.target_name} and create them again."
            raise Rejected(Finding("conflict", message, hint, path))
        return onto


def _spelled(provider: str) -> str:
    """As the lock file has it."""
    return {"postgres": "postgresql", "cockroachdb": "postgresql", "sqlserver": "mssql"}.get(
        provider, provider
    )


def _configured_project(name: str, table: PrismaTable, tree: Tree) -> Project:
    workdir = inside(name, "workdir", ".", table.workdir or ".")
    folder = table.directory and inside(name, "directory", workdir, table.directory)
    named = table.schema_path and inside(name, "schema_path", workdir, table.schema_path)
    fitting = [
        project
        for project in find_projects(tree)
        if (project.folder == folder if folder else project.schema == named if named else True)
        and (folder or named or table.workdir is None or project.workdir == workdir)
    ]
    if len(fitting) > 1:
        folders = listing(project.folder for project in fitting)
        raise ConfigError(f"`namespaces.{name}` needs a `directory`: there are {folders}.")
    project = (
        fitting[0]
        if fitting
        else Project(workdir, folder or globs.join(workdir, "prisma/migrations"))
    )
    if not (fitting or named or migration_folders(tree, project.folder)):
        raise ConfigError(
            f"`namespaces.{name}`: {project.folder} holds no migrations, and no Prisma schema "
            "belongs to it. Check `workdir` and `directory`."
        )
    project = replace(
        project,
        workdir=workdir if table.workdir else project.workdir,
        schema=named or project.schema,
        is_schema_named=bool(named),
        bootstrap=table.bootstrap and inside(name, "bootstrap", workdir, table.bootstrap, tree),
    )
    if named and not project.sources.select(tree.files):
        raise ConfigError(f"`namespaces.{name}.schema_path`: there is no schema at {named}.")
    return project
