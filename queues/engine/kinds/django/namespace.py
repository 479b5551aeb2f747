"""The `django` kind: one app's migrations."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from queues.engine.change import Change
from queues.engine.config import (
    ConfigError,
    DatabaseTable,
    Pattern,
    RelativePath,
    Text,
    inside,
    patterns_at,
    relative_to,
    validate,
)
from queues.engine.findings import Finding, Severity, listing, split_by_age
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Settlement, is_own_code
from queues.engine.kinds.django import files, settle
from queues.engine.kinds.django.files import MAX_FILE
from queues.engine.kinds.django.graph import Graph, paths_in
from queues.engine.kinds.python import history
from queues.engine.kinds.python.proving import PythonNamespace
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Edits, Tree

_MANAGE = "manage.py"


class DjangoTable(DatabaseTable):
    kind: Literal["django"] = "django"
    workdir: RelativePath | None = None
    directory: RelativePath
    sources: list[Pattern] | None = None
    app: Text | None = None
    settings: Text | None = None
    python: Text | None = None


class DjangoNamespace(PythonNamespace):
    kind = "django"
    driver = "for_django.py"
    generate_command = "python manage.py makemigrations"
    drift_severity = Severity.ERROR

    def __init__(
        self, name: str, folder: str, workdir: str, options: DjangoTable | None = None
    ) -> None:
        self.name, self.folder, self.workdir = name, folder, workdir
        self.options = options or DjangoTable(directory=folder)
        self.python = self.options.python
        models = [globs.join(globs.parent(folder), module) for module in ("models.py", "models")]
        self.sources = globs.Patterns(literal=models)

    @classmethod
    def detect(cls, tree: Tree) -> list["DjangoNamespace"]:
        named = (
            f
            for f in sorted(tree.folders)
            if f"/{f}".endswith("/migrations") and is_own_code(f"{f}/")
        )
        # From both ends, since any one file may be broken.
        listed = {folder: paths_in(tree, folder) for folder in named}
        samples = {folder: [*paths[:1], *paths[-2:]] for folder, paths in listed.items()}
        contents = tree.read_followed(path for paths in samples.values() for path in paths)

        def is_djangos(folder: str) -> bool:
            if not samples[folder]:
                beside = (globs.join(folder, name) for name in ("__init__.py", "../apps.py"))
                return all(map(tree.has_file, beside))
            texts = (contents[path] for path in samples[folder])
            return any(
                b"django" in t and b"Migration" in t and b"from south" not in t for t in texts
            )

        return [cls(f, f, _project_of(tree, f) or ".") for f in filter(is_djangos, samples)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "DjangoNamespace":
        given = validate(DjangoTable, table, "namespaces", name)
        workdir = inside(name, "workdir", ".", given.workdir or ".")
        folder = inside(name, "directory", workdir, given.directory)
        if globs.join(folder, "migrations") in tree.folders:
            folder = globs.join(folder, "migrations")
        if folder not in tree.folders:
            raise ConfigError(f"`namespaces.{name}.directory`: there is no folder {folder}.")
        found = workdir if given.workdir else _project_of(tree, folder) or "."
        namespace = cls(name, folder, found, given)
        if given.sources is not None:
            namespace.sources = patterns_at(name, "sources", workdir, given.sources)
        return namespace

    def as_table(self) -> dict[str, Any]:
        directory = relative_to(self.workdir, self.folder)
        return {"kind": self.kind, "workdir": self.workdir, "directory": directory}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        own = (path for path in paths if globs.parent(path) == self.folder)
        is_own = (files.is_migration_name(path) or path == self._max_path for path in own)
        return any(is_own) or bool(self.sources.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return self.bodies(tree) | ({self._max_path} & tree.files.keys())

    def bodies(self, tree: Tree) -> set[str]:
        return set(paths_in(tree, self.folder))

    def highest_number(self, tree: Tree) -> str:
        return self._graph(tree).last_number

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.folder, pattern)

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        is_adding = any(globs.parent(path) == self.folder for path in permitted)
        return [self._max_path] if is_adding else []

    def inspect(self, tree: Tree) -> list[Finding]:
        return list(self._graph(tree).inspect())

    def inspect_change(self, change: Change) -> list[Finding]:
        delta = settle.Delta(change, self.folder, self.options.app)
        faults = split_by_age(delta.head.inspect(), delta.base.inspect())
        return [*history.edits_of(change, self.bodies(change.base)), *faults, *_overtaken(delta)]

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return finding.code in ("multiple_heads", "stale_max_migration")

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        return settle.settle(self.name, settle.Delta(change, self.folder, self.options.app), merged)

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        if not any(map(_is_migration, change.paths)):
            return {}
        moves = {_name(old): _name(new) for old, new in own.moves.items()}
        if not own.moves and self.bodies(change.base) - self.bodies(change.onto):
            moves = settle.Delta(change, self.folder, self.options.app).landed_as
        if not (renamed := {old: new for old, new in moves.items() if old != new}):
            return {}
        new = _new_migrations(change.onto, settled)
        return settle.redirect(settled, self._graph(change.head), renamed, new)

    def driver_request(self, start: Tree | None, end: Tree) -> dict[str, object]:
        new = _new_migrations(start, end) if start else []
        relative = [relative_to(self.workdir, path) for path in new]
        return {"settings": self.options.settings, "new": relative}

    def missing_for_proof(self, tree: Tree) -> str | None:
        if self.options.settings or tree.followed(globs.join(self.workdir, _MANAGE)):
            return None
        return f"there is no {_MANAGE}, and no `settings` is named"

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        if not any(finding.code == "stale_max_migration" for finding in self.inspect(tree)):
            return Settlement()
        return Settlement({self._max_path: settle.max_file_for(self._graph(tree))})

    @property
    def _max_path(self) -> str:
        return globs.join(self.folder, MAX_FILE)

    def _graph(self, tree: Tree) -> Graph:
        return Graph(tree, self.folder, self.options.app)


def _project_of(tree: Tree, folder: str) -> str | None:
    """Where its manage.py is: above it, or else the only one that there is."""
    above = (
        ancestor
        for ancestor in globs.ancestors(folder)
        if tree.has_file(globs.join(ancestor, _MANAGE))
    )
    if found := next(above, None):
        return found
    others = [
        candidate for candidate in tree.folders if tree.has_file(globs.join(candidate, _MANAGE))
    ]
    return others[0] if len(others) == 1 else None


def _is_migration(path: str) -> bool:
    return "migrations" in globs.parent(path) and files.is_migration_name(path)


def _new_migrations(start: Tree, end: Tree) -> list[str]:
    added = (path for path in start.changed_paths(end) if path not in start.files)
    return [path for path in added if _is_migration(path) and end.followed(path)]


def _name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


def _overtaken(delta: settle.Delta) -> Iterator[Finding]:
    if delta.new and (newer := sorted(delta.onto.files.keys() - delta.base.files.keys())):
        message = (
            f"{delta.change.target_name} has gained {listing(newer)} since {delta.new[0]} was "
            "made. The branch's migrations move behind them as it lands."
        )
        yield Finding(
            "multiple_heads", message, "", delta.head.path(delta.new[0]), Severity.WARNING
        )
