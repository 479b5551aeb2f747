"""The `alembic` kind: the revisions of one environment."""

import re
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
from queues.engine.kinds.alembic import settle
from queues.engine.kinds.alembic.graph import Graph
from queues.engine.kinds.alembic.locations import Locations
from queues.engine.kinds.base import Settlement, is_own_code
from queues.engine.kinds.python import history
from queues.engine.kinds.python.proving import PythonNamespace
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_PROJECT_FILES = ("pyproject.toml", "requirements.txt", "setup.py", "setup.cfg")
_MODELS = ("**/models.py", "**/models/**/*.py")


class AlembicTable(DatabaseTable):
    kind: Literal["alembic"] = "alembic"
    workdir: RelativePath | None = None
    directory: RelativePath
    # Further folders of the same graph.
    directories: list[RelativePath] = []
    config: RelativePath | None = None
    sources: list[Pattern] | None = None
    dialect: Literal["postgresql", "sqlite", "mysql"] | None = None
    python: Text | None = None


class AlembicNamespace(PythonNamespace):
    kind = "alembic"
    driver = "for_alembic.py"
    generate_command = "alembic revision --autogenerate"
    # Its comparison both misses changes and sees some that are none.
    drift_severity = Severity.WARNING

    def __init__(
        self, name: str, folder: str, tree: Tree, options: AlembicTable | None = None
    ) -> None:
        self.name, self.folder = name, folder
        self.options = options or AlembicTable(directory=folder)
        self.python = self.options.python
        self.scripts = globs.parent(folder)
        self.config = _config_of(tree, self.scripts)
        self.locations = Locations.read(tree, self.config, folder)
        above = globs.ancestors(globs.parent(self.scripts))
        projects = (
            f for f in above if any(tree.has_file(globs.join(f, n)) for n in _PROJECT_FILES)
        )
        beside = globs.parent(self.config) if self.config else None
        self.workdir = beside if beside in above else next(projects, ".")
        self.sources = patterns_at(name, "sources", self.workdir, _MODELS)

    @classmethod
    def detect(cls, tree: Tree) -> list["AlembicNamespace"]:
        def is_alembics(folder: str) -> bool:
            own = Locations((folder,)).paths_in(tree)
            samples = filter(tree.has_file, [*own[:1], *own[-2:], globs.join(folder, "../env.py")])
            return any(
                re.search(rb"alembic|down_revision", tree.read(sample)) for sample in samples
            )

        folders = {
            match[0] for f in tree.folders if (match := re.match(r"(.*/)?versions(?=/|$)", f))
        }
        templates = (path for path in tree.paths_with(".mako") if path.endswith("/script.py.mako"))
        folders |= {
            globs.join(path, "../versions")
            for path in templates
            if tree.has_file(globs.join(path, "../env.py"))
        }
        found: list[AlembicNamespace] = []
        for folder in sorted(
            folders, key=lambda f: (not tree.has_file(globs.join(f, "../env.py")), f)
        ):
            is_taken = any(folder in namespace.locations.folders for namespace in found)
            if not is_taken and is_own_code(f"{folder}/") and is_alembics(folder):
                found.append(cls(folder, folder, tree))
        return found

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "AlembicNamespace":
        given = validate(AlembicTable, table, "namespaces", name)
        workdir = inside(name, "workdir", ".", given.workdir or ".")
        folder = inside(name, "directory", workdir, given.directory)
        if tree.has_file(globs.join(folder, "env.py")):
            folder = globs.join(folder, "versions")
        is_there = any(path.startswith(f"{folder}/") for path in tree.files)
        if not (is_there or tree.has_file(globs.join(folder, "../env.py"))):
            raise ConfigError(f"`namespaces.{name}.directory`: there is no folder {folder}.")
        namespace = cls(name, folder, tree, given)
        if given.workdir:
            namespace.workdir = workdir
        if given.config:
            namespace.config = inside(name, "config", workdir, given.config, tree)
        others = (inside(name, "directories", workdir, other) for other in given.directories)
        namespace.locations = Locations.read(tree, namespace.config, folder, *others)
        if given.sources is not None:
            namespace.sources = patterns_at(name, "sources", workdir, given.sources)
        return namespace

    def as_table(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "workdir": self.workdir,
            "directory": relative_to(self.workdir, self.folder),
        }

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return any(map(self.locations.holds, paths)) or bool(self.sources.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return set(self.locations.paths_in(tree))

    def highest_number(self, tree: Tree) -> str | None:
        graph = Graph(tree, self.locations)
        if not all(map(settle.counted_number, graph.heads)):
            return None
        return numbers.highest(filter(None, map(settle.counted_number, graph.parents)))

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.folder, pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        return list(Graph(tree, self.locations).inspect())

    def inspect_change(self, change: Change) -> list[Finding]:
        delta = settle.Delta(change, self.locations)
        faults = split_by_age(delta.head.inspect(), delta.base.inspect())
        return [*history.edits_of(change, delta.base.files), *faults, *_overtaken(delta)]

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return finding.code in ("multiple_heads", "duplicate_number")

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        return settle.settle(self.name, settle.Delta(change, self.locations), merged)

    def driver_request(self, start: Tree | None, end: Tree) -> dict[str, object]:
        return {
            "config": self.config and relative_to(self.workdir, self.config),
            "scripts": relative_to(self.workdir, self.scripts),
            "dialect": self.options.dialect,
            "old_heads": Graph(start or end, self.locations).heads,
        }

    def missing_for_proof(self, tree: Tree) -> str | None:
        if tree.followed(globs.join(self.scripts, "env.py")):
            return None
        return f"there is no env.py beside {self.folder}"


def _config_of(tree: Tree, scripts: str) -> str | None:
    paths = (globs.join(folder, "alembic.ini") for folder in globs.ancestors(scripts))
    return next(filter(tree.has_file, paths), None)


def _overtaken(delta: settle.Delta) -> Iterator[Finding]:
    if delta.new and (newer := sorted(delta.onto.parents.keys() - delta.base.parents.keys())):
        message = (
            f"{delta.change.target_name} has gained {listing(newer)} since the branch began. Its "
            "revisions move behind them as it lands."
        )
        yield Finding("multiple_heads", message, "", delta.new[0], Severity.WARNING)
