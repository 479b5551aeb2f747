"""The `code` kind: migrations in JavaScript, TypeScript or PHP that run in the order of a name."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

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
from queues.engine.findings import Finding, Rejected, Severity
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Proof, ProofStatus, Settlement
from queues.engine.kinds.code import detect, names, typeorm
from queues.engine.kinds.code.tools import TOOLS, Tool, ToolName
from queues.engine.kinds.series import Migration, Part, Series, SeriesNamespace, repeated_classes
from queues.engine.proof import replaying
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Edits, Tree

_NAMED_PHP_CLASS = re.compile(rb"^\s*(final\s+)?class\s", re.MULTILINE)


class CodeTable(DatabaseTable):
    kind: Literal["code"] = "code"
    workdir: RelativePath = "."
    directory: RelativePath
    # Further folders that share its order.
    directories: list[RelativePath] = []
    tool: ToolName | None = None
    out_of_order: bool = False
    dialect: Literal["postgresql", "sqlite", "mysql", "mariadb"] | None = None
    bootstrap: RelativePath | None = None
    migrate: Text | None = None


class CodeNamespace(SeriesNamespace):
    kind = "code"
    clash = ""
    has_database = True

    def __init__(self, name: str, folders: Sequence[str], tool: Tool) -> None:
        self.name, self.folder, self.folders, self.tool = name, folders[0], folders, tool
        self.lateness = tool.lateness
        self.dialect: str | None = None
        self.migrator: replaying.Migrator | None = None

    @classmethod
    def detect(cls, tree: Tree) -> list[Self]:
        return [cls(folder, [folder], tool) for folder, tool in detect.folders(tree)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> Self:
        given = validate(CodeTable, table, "namespaces", name)
        folder = directory_in(tree, name, given.workdir, given.directory)
        others = [inside(name, "directories", given.workdir, other) for other in given.directories]
        tool = TOOLS[given.tool] if given.tool else detect.tool_in(tree, folder)
        if tool is None:
            choices = ", ".join(sorted(TOOLS))
            raise ConfigError(f"`namespaces.{name}` needs a `tool`. Choose from: {choices}.")
        namespace = cls(name, [folder, *others], tool)
        namespace.allows_disorder, namespace.dialect = given.out_of_order, given.dialect
        namespace.workdir = inside(name, "workdir", ".", given.workdir)
        if given.bootstrap:
            namespace.bootstrap = inside(name, "bootstrap", given.workdir, given.bootstrap, tree)
        if given.migrate:
            if folder == "." or others or given.dialect is None:
                raise ConfigError(f"`namespaces.{name}.migrate` needs a `dialect` and one folder.")
            namespace.migrator = replaying.Migrator(given.migrate, namespace.workdir, folder)
            namespace.ecosystem = None if tool.name == "laravel" else "node"
        return namespace

    def as_table(self) -> dict[str, Any]:
        others = {"directories": list(self.folders[1:])} if self.folders[1:] else {}
        return {"kind": self.kind, "tool": self.tool.name, "directory": self.folder, **others}

    def parse(self, path: str) -> Part | None:
        return names.parse(path, self.tool.endings) if globs.parent(path) in self.folders else None

    def parts_in(self, tree: Tree) -> list[Part]:
        parts = list(filter(None, map(self.parse, self._files_in(tree))))
        migrations = {(part.version, part.name) for part in parts if not part.is_companion}
        return [part for part in parts if (part.version, part.name) in migrations]

    def position_of(self, migration: Migration) -> tuple[Any, ...]:
        return (self.tool.order(migration),)

    def bodies(self, tree: Tree) -> set[str]:
        return {path for path in self.settled_paths(tree) if not names.is_free_to_edit(path)}

    def metadata(self, tree: Tree) -> set[str]:
        return set()

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        """Also by a list of the migrations beside them, which a revert must keep with them."""
        own = (path for path in paths if globs.parent(path) in self.folders)
        return any(path.endswith(self.tool.endings) or self.parse(path) for path in own)

    def highest_number(self, tree: Tree) -> str:
        """In one run of digits, however a time is spelled."""
        last = max(self.read(tree).values(), key=self.position_of, default=None)
        return "".join(numbers.parts_of(_stamp(last))) if last else "000"

    def with_any_number(self, pattern: str) -> str | None:
        if (part := self.parse(pattern)) and not part.version.isdigit():
            return part.before + re.sub("[0-9]", "[0-9]", part.version) + part.after
        return super().with_any_number(pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        # The others order two migrations of one version by the rest of their names.
        findings = super().inspect(tree) if self.tool.name == "typeorm" else []
        if self.tool.name == "laravel":
            findings += repeated_classes(self._named_classes(tree), "PHP refuses to load both.")
        return [*findings, *self._strays(tree)]

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        if self.tool.name != "typeorm" or not own.moves:
            return {}
        return typeorm.follow_classes(change, settled, own.moves, self.bodies(settled))

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return self._migrate(change.onto, candidate, bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return self._migrate(None, tree, bench)

    def _read(self, tree: Tree) -> Series:
        series = super()._read(tree)
        if self.tool.name != "typeorm":
            return series
        by_class = typeorm.with_classes(series, tree).values()
        return {migration.tag: migration for migration in sorted(by_class, key=self.position_of)}

    def _placed(self, authored: Migration, series: Series) -> Migration:
        if (last := max(series.values(), key=self.position_of, default=None)) is None:
            return authored

        def is_last(migration: Migration) -> bool:
            return self.position_of(migration) > self.position_of(last)

        own, latest = _stamp(authored), _stamp(last)
        # Where the version is a day, several migrations share it.
        is_free = names.is_day(own) or all(one.rank != authored.rank for one in series.values())
        is_timed = numbers.is_time("".join(numbers.parts_of(own)))
        if is_free and (self.allows_disorder or (is_timed and is_last(authored))):
            return authored
        # A folder may mix styles, whose numbers do not compare as the tool compares them.
        alike = [_stamp(one) for one in series.values() if len(_stamp(one)) == len(latest)]
        for version in (numbers.next_version(own, alike), numbers.next_version(latest, alike)):
            if is_last(placed := authored if version == own else authored.moved(version)):
                return placed
        message = f"The tool sorts by text, so {placed.tag} would run before {last.tag}."
        hint = f"Give it a name that sorts after {last.tag}, then push and submit again."
        raise Rejected(Finding("out_of_order", message, hint, authored.path))

    def _files_in(self, tree: Tree) -> list[str]:
        return [path for folder in self.folders for path in tree.folders.get(folder, ())]

    def _named_classes(self, tree: Tree) -> list[Migration]:
        """Of those that share a name. Anonymous classes may."""
        series = self.read(tree).values()
        counts = Counter(migration.name for migration in series)
        alike = {migration.path: migration for migration in series if counts[migration.name] > 1}
        contents = tree.read_followed(alike).items()
        return [alike[path] for path, code in contents if _NAMED_PHP_CLASS.search(code)]

    def _strays(self, tree: Tree) -> Iterator[Finding]:
        code = (path for path in self._files_in(tree) if path.endswith(self.tool.endings))
        unnumbered = (p for p in code if not (self.parse(p) or names.is_free_to_edit(p)))
        for path, content in tree.read_followed(unnumbered).items():
            if detect.WAY_UP.search(content.decode(errors="replace")):
                message = f"{path} begins with no version, so its place was not checked."
                hint = "If it is a migration that has not landed, name it like the others."
                yield Finding("not_understood", message, hint, path, Severity.WARNING)

    def _migrate(self, start: Tree | None, end: Tree, bench: Workbench) -> Proof:
        if not (self.migrator and self.dialect):
            detail = "Their order was checked. No migration was run, since `migrate` is not set."
            return Proof(self.name, ProofStatus.NOT_RUN, detail)

        def chain_at(tree: Tree) -> replaying.Chain:
            return replaying.Chain([replaying.Script(m.path, []) for m in self.read(tree).values()])

        return replaying.Replay(
            self.name, self.dialect, chain_at, bench, self.bootstrap, migrator=self.migrator
        ).prove(start, end)


def _stamp(migration: Migration) -> str:
    """The version that the tool goes by."""
    if isinstance(migration, typeorm.ClassMigration):
        return migration.timestamp
    return migration.version
