"""TypeORM goes by the timestamp that ends a migration's `name`, or else its class's name."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from queues.engine.change import Change
from queues.engine.kinds import numbers
from queues.engine.kinds.code.tools import JAVASCRIPT
from queues.engine.kinds.series import Migration, Series
from registry.remotes.git import Git
from registry.remotes.tree import Blob, Edits, Tree

_CLASS = re.compile(rb"\bclass\s+([\w$]*?)([0-9]{13})(?![\w$])")
_NAME = re.compile(rb"""\bname\b[^=\n;'"`]{0,20}=\s*["'`][^"'`\n]*?([0-9]{13})(?=["'`])""")
_TIMESTAMP_DIGITS = 13


@dataclass
class ClassMigration(Migration):
    """Its timestamp is in its code too, which therefore changes when it moves."""

    code: bytes = field(kw_only=True, compare=False)
    git: Git = field(kw_only=True, compare=False)

    @cached_property
    def timestamp(self) -> str:
        if name := _NAME.search(self.code):
            return name[1].decode()
        declared = _CLASS.search(self.code)
        return declared[2].decode() if declared else self.version

    @property
    def rank(self) -> tuple[int, ...]:
        return numbers.rank(self.timestamp)

    @property
    def content(self) -> Mapping[tuple[str, str], Hashable]:
        code = _restamped(self.code, b"0" * _TIMESTAMP_DIGITS)
        own = {(part.before, part.after) for part in self.files if part.path == self.path}
        return {**super().content, **dict.fromkeys(own, code)}

    def moved(self, version: str) -> "ClassMigration":
        renamed, code = super().moved(version), _restamped(self.code, version.encode())
        files = {
            part: Blob("100644", self.git.write_blob(code)) if part.path == renamed.path else blob
            for part, blob in renamed.files.items()
        }
        return replace(self, tag=renamed.tag, version=version, files=files, code=code)


def with_classes(series: Series, tree: Tree) -> Series:
    contents = tree.read_followed(migration.path for migration in series.values())
    return {
        tag: ClassMigration(
            tag, one.version, one.name, one.files, code=contents.get(one.path, b""), git=tree.git
        )
        for tag, one in series.items()
    }


def follow_classes(
    change: Change, settled: Tree, moves: Mapping[str, str], kept: set[str]
) -> Edits:
    """Rename moved classes in the change's other files, such as a list of migrations."""
    if not (renamed := dict(_renamed_classes(change, settled, moves))):
        return {}
    paths = {moves.get(path, path) for path in change.paths if path.endswith(JAVASCRIPT)} - kept
    edits: Edits = {}
    for path, old in settled.read_many(list(filter(settled.has_file, paths))).items():
        new = re.sub(rb"[\w$]+", lambda word: renamed.get(word[0], word[0]), old)
        if new != old:
            edits[path] = settled.store(new, settled.files[path].mode)
    return edits


def _renamed_classes(
    change: Change, settled: Tree, moves: Mapping[str, str]
) -> Iterator[tuple[bytes, bytes]]:
    # A file that is still there is the target's, and so is the name of its class.
    moves = {old: new for old, new in moves.items() if old not in settled.files}
    before, after = change.head.read_followed(moves), settled.read_followed(moves.values())
    for old, new in moves.items():
        was, now = _CLASS.search(before.get(old, b"")), _CLASS.search(after.get(new, b""))
        if was and now:
            yield was[1] + was[2], now[1] + now[2]


def _restamped(code: bytes, timestamp: bytes) -> bytes:
    """The same digits elsewhere, as in a constraint's name, are the database's and stay."""
    if declared := _CLASS.search(code):
        uses = rb"(?<![\w$])%s(?![\w$])" % re.escape(declared[1] + declared[2])
        code = re.sub(uses, declared[1] + timestamp, code)
    return _NAME.sub(lambda name: name[0][:-_TIMESTAMP_DIGITS] + timestamp, code, count=1)
