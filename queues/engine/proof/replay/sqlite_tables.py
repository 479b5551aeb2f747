"""Read what SQLite keeps only as the text of a definition."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from queues.engine.proof.replay.rows.tables import Column, ForeignKey, Rule, Table

Query = Callable[..., list[Any]]

_TOKEN = re.compile(r"'[^']*'|\w+|[^\s\"`\[\]]")
_CHECK = re.compile(r"""(?:CONSTRAINT\s+["`\[]?(\w+)["`\]]?\s+)?\bCHECK\s*(?=\()""", re.IGNORECASE)
# SQLite has no such type, so only an index, check or generated column tells of a document.
_READ_AS_JSON = re.compile(r"\bjsonb?_(?:extract|valid|type|array_length) \( (\w+)|(\w+) - >")
_NAMES_A_TIME = re.compile(r"(_at|[a-z]At)$")
_GIVES_A_TIME = re.compile(r"current_(timestamp|date)|datetime\(|strftime\('%Y", re.IGNORECASE)


def describe_table(query: Query, wanted: str) -> Table | None:
    for name, sql in query(
        "SELECT name, sql FROM sqlite_master "
        "WHERE type = 'table' AND name = ? COLLATE NOCASE AND sql NOT LIKE 'CREATE VIRTUAL %'",
        wanted,
    ):
        definitions = query("SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql > ''", name)
        found = _READ_AS_JSON.findall(" ".join(_words(" ".join(text for (text,) in definitions))))
        types = {called or pointed: "json" for called, pointed in found}
        columns = [
            Column(
                *(column, types.get(column.lower()) or _type_of(column, declared, default)),
                *(not (required or is_key), default is not None),
            )
            for column, declared, required, default, is_key in query(
                'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_info(?)', name
            )
        ]
        rules = [
            Rule(check[1] or "", bracketed(sql[check.end() :])) for check in _CHECK.finditer(sql)
        ]
        rules += _unique_keys(query, name)
        return Table(name, quoted(name), columns, rules, list(_foreign_keys(query, name)))
    return None


def _type_of(column: str, declared: str, default: str | None) -> str:
    """Nor has it one for times, which are often kept as text."""
    is_time = _NAMES_A_TIME.search(column) or _GIVES_A_TIME.search(default or "")
    return "timestamp" if is_time and declared.lower() == "text" else declared


def _primary_key(query: Query, table: str) -> list[str]:
    found = query("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
    return [name for (name,) in found]


def _unique_keys(query: Query, table: str) -> Iterator[Rule]:
    yield Rule("", " ".join(_primary_key(query, table)), is_unique=True)
    for name, sql, columns in query(
        "SELECT i.name, sql, (SELECT group_concat(name, ' ') FROM pragma_index_info(i.name)) "
        'FROM pragma_index_list(?) i LEFT JOIN sqlite_master USING (name) WHERE "unique"',
        table,
    ):
        yield Rule(name, sql.partition("(")[2] if sql else columns, is_unique=True)


def _foreign_keys(query: Query, table: str) -> Iterator[ForeignKey]:
    keys = defaultdict(list)
    for number, parent, *pair in query(
        'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY seq', table
    ):
        keys[number, parent].append(pair)
    for (_number, parent), pairs in keys.items():
        own, named = zip(*pairs, strict=True)
        theirs = named if all(named) else _primary_key(query, parent)
        # SQLite lets a key name a table that does not exist.
        if len(theirs) == len(own) and query("SELECT 1 FROM pragma_table_info(?)", parent):
            yield ForeignKey(own, parent, theirs)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def clause(sql: str, keyword: str) -> str:
    words = _words(sql)
    return " ".join(words[words.index(keyword) :]) if keyword in words else ""


def bracketed(sql: str) -> str:
    words, depth = _words(sql), 0
    for end, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if depth == 0:
            return " ".join(words[1:end])
    return ""


def _words(sql: str) -> list[str]:
    """The same for SQL that differs only in quoting, case, spacing or a table's name."""
    words: list[str] = []
    for word in _TOKEN.findall(sql):
        if word == "." and words and not words[-1].isdigit():
            words.pop()
        else:
            words.append(word if word.startswith("'") else word.lower())
    return words
