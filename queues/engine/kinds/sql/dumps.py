"""Keep a schema dump's versions in step with the migrations as they land.

A database that is loaded from a dump runs every migration that the dump does not list.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity
from queues.engine.hints import restack_hint
from queues.engine.kinds.series import Migration, Series
from queues.engine.kinds.settlement import Settlement
from queues.engine.kinds.sql.dump_versions import DumpVersions
from queues.engine.merge.structure.nodes import Conflict
from registry import globs
from registry.remotes.tree import Edits, Tree

_LARGEST_DUMP_BYTES = 32 * 1024 * 1024
_GUARD = re.compile(r"if[_ ]not[_ ]exists|_exists\?|force:", re.IGNORECASE)

# A table, or a table and its column.
_Name = tuple[str, ...]


def usual_paths(folder: str) -> list[str]:
    """Where Rails and dbmate put the dump of a folder's migrations."""
    above, name = globs.parent(folder), posixpath.basename(folder)
    # Rails gives a second database db/NAME_migrate and db/NAME_schema.rb.
    prefix = name.removesuffix("migrate")
    rails = [f"{prefix}schema.rb", f"{prefix}structure.sql"] if prefix != name else []
    return [globs.join(above, file) for file in (*rails, "schema.sql")]


@dataclass(frozen=True)
class Dump:
    path: str
    read_series: Callable[[Tree], Series]

    def versions_in(self, tree: Tree) -> DumpVersions | None:
        if not tree.has_file(self.path) or tree.size(self.path) > _LARGEST_DUMP_BYTES:
            return None
        # As Latin-1, every byte is written back as it was.
        return DumpVersions.find(tree.read(self.path).decode("latin-1"))

    def before_merge(self, change: Change) -> Edits:
        """With the base's versions on the branch's side, git takes the target's."""
        if self.path not in change.paths:
            return {}
        base, head = self.versions_in(change.base), self.versions_in(change.head)
        return self._edit(change.head, head, base.written) if base and head else {}

    def settle(self, change: Change, merged: Tree, settlement: Settlement) -> Settlement:
        """Add the dump's part to the settlement of the migrations."""
        head, result = self.versions_in(change.head), self.versions_in(merged)
        if not (head and result):
            return settlement
        versions = self._versions_after(change, merged.edit(settlement.edits), settlement.moves)
        base = self.versions_in(change.base)
        # The target's layout stays, unless the branch has changed it.
        model = result if base and base.spell(head.values) == head.written else head
        written = model.spell(versions) if versions else head.written
        findings = [*settlement.findings, *self._made_twice(change, settlement)]
        if written != head.written:
            message = f"The versions in {self.path} now match the migrations as they land."
            findings.append(Finding("dump_updated", message, "", self.path, Severity.INFO))
        edits = settlement.edits | self._edit(merged, result, written)
        return replace(settlement, edits=edits, findings=findings)

    def unlisted(self, change: Change) -> Iterator[Finding]:
        """A warning, since some projects dump only after they deploy."""
        if not self.versions_in(change.head):
            return
        covered = set(self._covered(change.head))
        for migration in _gained(self.read_series(change.base), self.read_series(change.head)):
            if _as_listed(migration) not in covered:
                message = f"{self.path} was dumped without {migration.tag}."
                hint = "Run the migration, and commit the dump that your tool then writes."
                yield Finding("stale_dump", message, hint, self.path, Severity.WARNING)

    def _versions_after(self, change: Change, settled: Tree, moves: Mapping[str, str]) -> list[str]:
        old, own, targets = map(self._covered, (change.base, change.head, change.onto))
        final = {m.path: _as_listed(m) for m in self.read_series(settled).values()}
        new = _gained(self.read_series(change.base), self.read_series(change.head))
        moved = [final.get(moves.get(m.path, m.path)) for m in new if _as_listed(m) in own]
        # The dump may also list a version that has no file here, such as an engine's.
        accounted_for, removed = {*old, *map(_as_listed, new)}, set(old) - set(own)
        others = [version for version in own if version not in accounted_for]
        kept = [version for version in targets if version not in removed]
        return list(dict.fromkeys([*kept, *others, *filter(None, moved)]))

    def _made_twice(self, change: Change, settlement: Settlement) -> Iterator[Finding]:
        """What both sides add alike merges into one, but the second migration to add it fails."""
        base, head, onto = map(self.read_series, trees := (change.base, change.head, change.onto))
        own = [head[allocation.old].path for allocation in settlement.allocations]
        others = {migration.path for migration in _gained(base, onto)}
        others -= {new for old, new in settlement.moves.items() if old not in own}
        if not (own and others and all(tree.has_file(self.path) for tree in trees)):
            return
        old, branchs, targets = map(self._objects, trees)
        both = (branchs & targets) - old
        # A dump may also hold what its author's database has from another branch.
        earlier = _added_by(change.onto, others, both)
        for name, path in sorted(_added_by(change.head, own, earlier, unguarded=True).items()):
            if name[:-1] not in earlier:
                message = f"{path} adds {'.'.join(name)}, as {earlier[name]} has done already."
                hint = f"Take that out of your migration and commit. {restack_hint(change)}"
                yield Finding("migration_failed", message, hint, path)

    def _objects(self, tree: Tree) -> set[_Name]:
        """Each table, and each column with its table."""
        # Only here, since the parsers take a tenth of a second to import.
        from queues.engine.merge.formats.schema_dumps import RailsSchema, SqlSchema

        kind = (RailsSchema if self.path.endswith(".rb") else SqlSchema)(self.path)
        found: set[_Name] = set()
        with suppress(Conflict):
            text = tree.read_text(self.path) if tree.size(self.path) <= kind.size_limit else ""
            for name, columns in kind.tables(text.replace("\r\n", "\n")).items():
                table = name.removeprefix("public.")
                found |= {(table,), *((table, column) for column in columns)}
        return found

    def _covered(self, tree: Tree) -> list[str]:
        found = self.versions_in(tree)
        return found.covered(map(_as_listed, self.read_series(tree).values())) if found else []

    def _edit(self, tree: Tree, versions: DumpVersions, written: str) -> Edits:
        if written == versions.written:
            return {}
        content = versions.with_written(written).encode("latin-1")
        return {self.path: tree.store(content, tree.files[self.path].mode)}


def _gained(base: Series, later: Series) -> list[Migration]:
    return [migration for tag, migration in later.items() if tag not in base]


def _added_by(
    tree: Tree, paths: Iterable[str], names: Collection[_Name], *, unguarded: bool = False
) -> dict[_Name, str]:
    """Those of the names that the migrations create, each with the path of one that does."""
    found = {}
    for path, content in tree.read_followed(paths if names else ()).items():
        code = content.decode(errors="replace")
        if unguarded and _GUARD.search(code):
            continue
        for name in names:
            table, *column = map(re.escape, name)
            adding = rf"create[_ ]table\W+(?:if not exists\W+)?(?:public\W+)?{table}\b"
            if column:
                verb = rf"add(?:[_ ]column)?\W+(?:{table}\W+)?|t\.(?!index|change|remove)\w+\W+"
                adding = rf"\b(?:{verb}){column[0]}\b"
            if re.search(adding, code, re.IGNORECASE) and name[0] in code:
                found[name] = path
    return found


def _as_listed(migration: Migration) -> str:
    """Rails drops a version's padding, and dbmate keeps it."""
    digits = re.split(r"\D", migration.version)[0]
    return str(int(digits)) if migration.path.endswith(".rb") else digits
