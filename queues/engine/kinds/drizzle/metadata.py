"""The journal and snapshots as values: parse them, and tell what differs in meaning."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

SIZE_LIMIT_BYTES = 32 * 1024 * 1024
JOURNAL = "_journal.json"
SNAPSHOT_ENDING = "_snapshot.json"

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})", re.MULTILINE)
_NOT_SCHEMA = ("id", "prevId", "_meta")
# The year 9999. Beyond it, no date can be written into a file name.
_LAST_MOMENT = 253_402_300_000_000

Json = dict[str, Any]
Facts = frozenset[tuple[tuple[str, ...], str]]


class Unreadable(Exception):
    """Says what is wrong with the file, and where."""


@dataclass(frozen=True)
class JournalEntry:
    idx: int
    when: int
    tag: str
    raw: Json = field(hash=False)

    @property
    def prefix(self) -> str:
        return prefix_of(self.tag)

    @property
    def name(self) -> str:
        """What follows the number, in characters that are safe to give to drizzle-kit."""
        written = self.tag.removeprefix(self.prefix).removeprefix("_")
        return re.sub(r"[^\w .+-]", "_", written)[:200] or "migration"

    @property
    def snapshot(self) -> str:
        return self.prefix + SNAPSHOT_ENDING


@dataclass(frozen=True)
class Survey:
    """What a tree's schema files come to."""

    facts: Facts = frozenset()
    # Creates the whole schema. It is compared with, and never committed.
    sql: str = ""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def prefix_of(file_name: str) -> str:
    head = file_name.partition("_")[0]
    return head if re.fullmatch(r"[0-9]{1,20}[a-z]?", head) else ""


def parse(content: bytes) -> Json:
    if len(content) > SIZE_LIMIT_BYTES:
        raise Unreadable(f"is larger than {SIZE_LIMIT_BYTES // 2**20} MiB")
    try:
        text = content.decode("utf-8-sig")
        value = json.loads(text)
    except UnicodeDecodeError:
        raise Unreadable("is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        if marker := _CONFLICT_MARKER.search(text):
            line = text.count("\n", 0, marker.start()) + 1
            raise Unreadable(f"holds a conflict marker at line {line}") from None
        raise Unreadable(f"is not JSON at line {error.lineno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise Unreadable("holds a value that is too deep or too long") from None
    if not isinstance(value, dict):
        raise Unreadable("is not a JSON object")
    return value


def journal_entries(journal: Json) -> list[JournalEntry]:
    listed = journal.get("entries")
    if not isinstance(listed, list):
        raise Unreadable("has no list of entries")
    entries = []
    for position, raw in enumerate(listed, 1):
        idx, when, tag = map((raw if isinstance(raw, dict) else {}).get, ("idx", "when", "tag"))
        if not (type(idx) is int and type(when) is int and idx >= 0 and 0 <= when < _LAST_MOMENT):
            raise Unreadable(f"has no usable `idx` or `when` in entry {position}")
        if not (isinstance(tag, str) and tag and tag.isprintable() and "/" not in tag):
            raise Unreadable(f"has no usable `tag` in entry {position}")
        entries.append(JournalEntry(idx, when, tag, raw))
    return entries


def serialize(value: Json) -> bytes:
    """The layout that drizzle-kit writes."""
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace")


def schema_facts(snapshot: Json | None) -> Facts:
    """What a snapshot says of the schema. Older kits leave out keys that are empty or false."""
    schema = {key: value for key, value in (snapshot or {}).items() if key not in _NOT_SCHEMA}
    return frozenset(fact for fact in _leaves(schema) if len(fact[0]) > 1)


def describe_difference(first: Facts, other: Facts) -> list[str]:
    """The tables, columns and so on in which two snapshots differ."""
    return sorted({".".join(path[1:4:2]) for path, _value in first ^ other})


def without_schema(snapshot: Json) -> Json:
    """The same snapshot with no schema in it. A diff from it only creates, so it never prompts."""
    stub: Json = {key: {} if isinstance(value, dict) else value for key, value in snapshot.items()}
    stub.pop("internal", None)
    return stub | {"_meta": {"schemas": {}, "tables": {}, "columns": {}}}


def _leaves(schema: Json) -> Iterator[tuple[tuple[str, ...], str]]:
    pending: list[tuple[tuple[str, ...], Any]] = [((), schema)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += [((*path, key), inner) for key, inner in value.items()]
        elif isinstance(value, list):
            pending += [((*path, str(at)), inner) for at, inner in enumerate(value)]
        # A column's default of false, 0 or "" is a default all the same.
        elif value or path[-1] == "default":
            yield path, repr(value)
