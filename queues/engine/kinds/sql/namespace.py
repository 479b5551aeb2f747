"""The `sql` kind: numbered files for Flyway, golang-migrate, goose, dbmate, Atlas and the like."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from queues.engine.change import Change
from queues.engine.config import (
    ConfigError,
    DatabaseTable,
    RelativePath,
    Text,
    directory_in,
    inside,
    validate,
)
from queues.engine.findings import Finding, Severity
from queues.engine.kinds.base import Proof, ProofStatus, Settlement
from queues.engine.kinds.series import Part, SeriesNamespace, repeated_classes
from queues.engine.kinds.sql import atlas, detect, dumps, names, scripts
from queues.engine.proof import replaying
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Edits, Tree


class SqlTable(DatabaseTable):
    kind: Literal["sql"] = "sql"
    workdir: RelativePath = "."
    directory: RelativePath
    # Further folders that share its versions.
    directories: list[RelativePath] = []
    out_of_order: bool | None = None
    # The schema dump that lists its versions.
    dump: RelativePath | None = None
    dialect: Literal["postgresql", "sqlite", "mysql", "mariadb"] | None = None
    bootstrap: RelativePath | None = None
    reference: RelativePath | None = None
    migrate: Text | None = None


class SqlNamespace(SeriesNamespace):
    kind = "sql"
    has_database = True

    def __init__(self, name: str, folder: str, others: Sequence[str] = ()) -> None:
        self.name, self.folder, self.folders = name, folder, [folder, *others]
        self.sum_path = globs.join(folder, atlas.SUM_FILE)
        self.is_flyway = False
        self._parse_name: Callable[[str], Part | None] = names.parse_plain
        self._dumps = [dumps.Dump(path, self.read) for path in dumps.usual_paths(folder)]
        # Those of their paths that the target has a dump at.
        self._dumped: list[str] = []
        self.dialect: str | None = None
        self.reference: str | None = None
        self._seed: str | None = None
        self.migrator: replaying.Migrator | None = None
        # Folders beneath its own that belong to another namespace.
        self._foreign: tuple[str, ...] = ()

    @classmethod
    def detect(cls, tree: Tree) -> list["SqlNamespace"]:
        groups = [*detect.flyway_groups(tree), *detect.plain_groups(tree)]
        return [cls(first, first, rest)._suited(tree) for first, *rest in groups]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "SqlNamespace":
        given = validate(SqlTable, table, "namespaces", name)
        folder = directory_in(tree, name, given.workdir, given.directory)
        others = [inside(name, "directories", given.workdir, other) for other in given.directories]
        if "directories" not in table:
            others = next((g[1:] for g in detect.flyway_groups(tree) if g[0] == folder), [])
        namespace = cls(name, folder, others)
        if given.dump:
            path = inside(name, "dump", given.workdir, given.dump, tree)
            namespace._dumps = [dumps.Dump(path, namespace.read)]
        namespace._suited(tree)
        if given.dump and not namespace._dumped:
            raise ConfigError(f"`namespaces.{name}.dump`: {path} lists no migration's version.")
        namespace.dialect = given.dialect
        if given.out_of_order is not None:
            namespace.allows_disorder = given.out_of_order
        if given.bootstrap:
            namespace.bootstrap = inside(name, "bootstrap", given.workdir, given.bootstrap, tree)
        if given.reference:
            namespace.reference = inside(name, "reference", given.workdir, given.reference, tree)
        if given.seed:
            namespace._seed = inside(name, "seed", given.workdir, given.seed)
        if given.migrate:
            if folder == "." or given.dialect is None:
                raise ConfigError(f"`namespaces.{name}.migrate` needs a `dialect` and a folder.")
            workdir = inside(name, "workdir", ".", given.workdir)
            namespace.migrator = replaying.Migrator(given.migrate, workdir, folder)
        return namespace

    def as_table(self) -> dict[str, Any]:
        others = {"directories": self.folders[1:]} if self.folders[1:] else {}
        return {"kind": self.kind, "directory": self.folder, **others}

    def parse(self, path: str) -> Part | None:
        if not self._holds(path) or path in (self.bootstrap, self.reference, self._seed):
            return None
        return self._parse_name(path)

    def parts_in(self, tree: Tree) -> list[Part]:
        parts = list(filter(None, map(self.parse, self._beneath(tree))))
        return parts if self.is_flyway else list(names.paired(parts))

    def tag_of(self, part: Part) -> str:
        return "V" * self.is_flyway + part.version + part.name

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        own = (path for path in paths if self._holds(path))
        return any(path in paths for path in self._dumped) or any(
            self.parse(path) or path == self.sum_path or self._is_stray(path) for path in own
        )

    def settled_paths(self, tree: Tree) -> set[str]:
        return self.bodies(tree) | ({self.sum_path} & tree.files.keys())

    def bodies(self, tree: Tree) -> set[str]:
        return super().settled_paths(tree)

    def declared_paths(self, tree: Tree) -> set[str]:
        dumped = (dump.path for dump in self._dumps if dump.versions_in(tree))
        return {*self.settled_paths(tree), *dumped}

    def metadata(self, tree: Tree) -> set[str]:
        return self.declared_paths(tree) - self.bodies(tree)

    def before_merge(self, change: Change) -> Edits:
        return {p: blob for dump in self._dumps for p, blob in dump.before_merge(change).items()}

    def with_any_number(self, pattern: str) -> str | None:
        if not self.is_flyway:
            return super().with_any_number(pattern)
        signs = "0-9._" + "-" * (self._parse_name is names.parse_dashed)
        opened = re.sub(r"(?<![^/])([VU])[0-9][0-9._-]*?(?=__[^/]*$)", rf"\1+([{signs}])", pattern)
        is_here = self._holds(globs.join(posixpath.dirname(pattern), "file"))
        return opened if is_here and opened != pattern else None

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        return [self.sum_path, *self._dumped] if any(map(self.parse, permitted)) else []

    def inspect(self, tree: Tree) -> list[Finding]:
        findings = [*super().inspect(tree), *self._strays(tree)]
        in_ruby = (one for one in self.read(tree).values() if one.path.endswith(".rb"))
        findings += repeated_classes(in_ruby, "Rails refuses to migrate.")
        if tree.has_file(self.sum_path) and not atlas.is_current(tree, self.folder):
            message = f"{self.sum_path} does not match the files, so Atlas refuses the folder."
            hint = "Run `factoryops repair`, or `atlas migrate hash`."
            findings.append(Finding("checksum_mismatch", message, hint, self.sum_path))
        return findings

    def inspect_change(self, change: Change) -> list[Finding]:
        unlisted = (finding for dump in self._dumps for finding in dump.unlisted(change))
        return [*super().inspect_change(change), *unlisted]

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return finding.code == "checksum_mismatch" or super().is_cured_by_settling(finding)

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        settlement = super().settle(change, merged, bench)
        for dump in self._dumps:
            settlement = dump.settle(change, merged, settlement)
        is_removed = self.sum_path in change.paths and self.sum_path not in change.head.files
        if is_removed or not any(t.has_file(self.sum_path) for t in (change.head, change.onto)):
            return replace(settlement, edits={**settlement.edits, self.sum_path: None})
        total = merged.store(atlas.sum_of(merged.edit(settlement.edits), self.folder))
        return replace(settlement, edits={**settlement.edits, self.sum_path: total})

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return self._replay(change.onto, candidate, bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return self._replay(None, tree, bench)

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        if not tree.has_file(self.sum_path) or atlas.is_current(tree, self.folder):
            return Settlement()
        return Settlement({self.sum_path: tree.store(atlas.sum_of(tree, self.folder))})

    def _suited(self, tree: Tree) -> "SqlNamespace":
        own = [path for path in self._beneath(tree) if globs.parent(path) in self.folders]
        styles: list[Callable[[str], Part | None]] = [
            names.parse_plain,
            names.parse_flyway,
            names.parse_dashed,
        ]
        self._parse_name = max(styles, key=lambda parse: sum(map(bool, map(parse, own))))
        self.is_flyway = self._parse_name is not names.parse_plain
        self.sorts_as_text = self.sum_path in tree.files
        if self.is_flyway:
            prefixes = tuple(f"{folder}/" for folder in self.folders)
            others = {group[0] for group in detect.flyway_groups(tree)} - {*self.folders}
            self._foreign = tuple(f"{folder}/" for folder in others if folder.startswith(prefixes))
        else:
            above = self.folder.removesuffix("/up")
            downs = (globs.join(above, name) for name in names.DOWN_FOLDERS)
            self.folders += [f for f in downs if f in tree.folders and f not in self.folders]
        self._dumped = [dump.path for dump in self._dumps if dump.versions_in(tree)]
        # Rails and dbmate run a late migration without complaint.
        is_rails = any(path.endswith(".rb") for path in own)
        beside = map(
            tree.has_file, dumps.usual_paths(globs.join(globs.parent(self.folder), "migrate"))
        )
        self.allows_disorder = bool(self._dumped) or (is_rails and any(beside))
        return self

    def _beneath(self, tree: Tree) -> list[str]:
        """A quick first sieve, since most of a repository lies elsewhere."""
        prefixes = tuple("" if folder == "." else f"{folder}/" for folder in self.folders)
        return [path for path in tree.files if path.startswith(prefixes)]

    def _holds(self, path: str) -> bool:
        if globs.parent(path) in self.folders:
            return True
        # Flyway also looks beneath its folders.
        prefixes = tuple(f"{folder}/" for folder in self.folders) if self.is_flyway else ()
        return path.startswith(prefixes) and not path.startswith(self._foreign)

    def _is_stray(self, path: str) -> bool:
        is_named = path in (self.bootstrap, self.reference, self._seed, *self._dumped)
        is_other = is_named or self.parse(path) or names.has_no_version(path)
        return not is_other and path.lower().endswith(".sql") and self._holds(path)

    def _strays(self, tree: Tree) -> Iterator[Finding]:
        example = "V1_2__name.sql" if self.is_flyway else "029_name.sql"
        if self._parse_name is names.parse_dashed:
            example = "V2026-03-01__name.sql"
            message = f"The versions in {self.folder} have dashes, so Flyway itself skips them."
            hint = "If Flyway is your tool, write them as in V2026.03.01__name.sql."
            yield Finding("not_understood", message, hint, self.folder, Severity.WARNING)
        for path in filter(self._is_stray, self._beneath(tree)):
            message = f"{path} is not named like {example}. It was not checked, and may never run."
            hint = "If it is a migration, rename it."
            if dashed := self.is_flyway and names.parse_dashed(path):
                dotted = replace(dashed, version=dashed.version.replace("-", ".")).path
                hint = f"Flyway skips a version with a dash. Rename it, for example to {dotted}."
            yield Finding("not_understood", message, hint, path, Severity.WARNING)

    def _replay(self, start: Tree | None, end: Tree, bench: Workbench) -> Proof:
        if self.dialect is None:
            detail = "Order and uniqueness were checked. No SQL was run, since no `dialect` is set."
            return Proof(self.name, ProofStatus.NOT_RUN, detail)

        def chain_at(tree: Tree) -> replaying.Chain:
            return scripts.up_scripts(tree, self.read(tree).values(), is_flyway=self.is_flyway)

        return replaying.Replay(
            self.name, self.dialect, chain_at, bench, self.bootstrap, self.reference, self.migrator
        ).prove(start, end)
