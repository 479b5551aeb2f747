"""The place in a schema dump that says which migrations it has run."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

_RAILS_VERSION = re.compile(r"::\w+(?:\[[\d.]+\])?\.define\(:?version(?::| =>) *([0-9_]{1,30})")
_INSERT = r"""INSERT INTO \S+ \(["`]?version["`]?\) VALUES"""
_NUMBER = r"[0-9]{1,30}"
# One statement has all the rows, or before Rails 5.1 each has its own.
_LIST = re.compile(
    rf"(?P<insert>{_INSERT})(?P<gap>\s*)\('"
    rf"(?P<rows>{_NUMBER}(?>'\)(?:\s*,|;\s*(?P=insert))\s*\('{_NUMBER})*+)(?='\))"
)
_ROW = re.compile(rf"(?<![^']){_NUMBER}(?![^'])")


@dataclass(frozen=True)
class DumpVersions:
    text: str
    start: int
    end: int
    # schema.rb has only the last, and takes every migration up to it as run.
    is_last_only: bool
    # What stands between two of a list.
    separator: str = ""

    @classmethod
    def find(cls, text: str) -> Self | None:
        if found := _RAILS_VERSION.search(text):
            return cls(text, *found.span(1), is_last_only=True)
        lists = list(_LIST.finditer(text))
        # A second list is another tool's, such as that of data migrations.
        lists.sort(key=lambda found: "schema_migrations" not in found["insert"])
        if not lists:
            return None
        found = lists[0]
        separators = filter(None, _ROW.split(found["rows"]))
        return cls(text, *found.span("rows"), False, next(separators, f"'),{found['gap']}('"))

    @property
    def written(self) -> str:
        return self.text[self.start : self.end]

    @property
    def values(self) -> list[str]:
        return _ROW.findall(self.written.replace("_", "") if self.is_last_only else self.written)

    def covered(self, migrations: Iterable[str]) -> list[str]:
        """The versions that a database loaded from the dump takes as run."""
        if not (self.is_last_only and self.values):
            return self.values
        (last,) = self.values
        return [*(version for version in migrations if int(version) < int(last)), last]

    def with_written(self, written: str) -> str:
        return self.text[: self.start] + written + self.text[self.end :]

    def spell(self, versions: Sequence[str]) -> str:
        """Those versions, sorted and laid out as this dump has its own."""
        if self.is_last_only:
            last = max(versions, key=int, default="0")
            if len(last) == 14 and "_" in self.written:
                return f"{last[:4]}_{last[4:6]}_{last[6:8]}_{last[8:]}"
            return last
        own = self.values
        # Rails has put the newest first since 7.1.
        for is_reversed in (False, True):
            if own == sorted(own, reverse=is_reversed):
                return self.separator.join(sorted(versions, reverse=is_reversed))
        return self.separator.join(versions)
