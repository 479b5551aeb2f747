"""Dumps of a database's schema: Rails' schema.rb, and the SQL that Rails and dbmate write.

Both are sets of named objects. They are sorted as their tools sort them, so that the next dump
changes nothing. Sorting keeps each side's own order, and so breaks no dependency.
"""

import re
from collections.abc import Iterator
from functools import partial

from queues.engine.merge.formats.base import MIB, Format, Unreadable
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node, Order, Parts, between, lay_out

_Span = tuple[int, int, Node, bool]
# Columns share it, so that they stay in the order in which they were added.
_COLUMN_KEY = "0"


class SchemaDump(Format):
    rule, noun = "by table and column", "the definition of"
    size_limit = 8 * MIB

    def tables(self, text: str) -> dict[str, set[str]]:
        """The columns of each."""
        parts = self.read(text).parts
        tables = (item.node for item in (parts.entries if parts else ()))
        return {
            table.name: {item.node.name for item in table.parts.entries if item.node.is_preamble}
            for table in tables
            if table.kind == "table" and table.parts
        }


class RailsSchema(SchemaDump):
    _statement = re.compile(
        r"^(?P<frame>[^\s#].*)"
        r"|^  (?P<statement>\w.*<<[-~]?['\"]?(?P<mark>\w+).*\n(?:.*\n)*? *(?P=mark)$"
        r"|\w.* do(?: \|\w+\|)?\n(?>(?:   .*)?\n)*+  end$|\w.*)",
        re.MULTILINE,
    )
    _call = re.compile(r"""([\w.]+)[ (]*(?:["']([^"']+)["'])?""")
    _sections = ("create_schema", "enable_extension", "create_enum", "create_table")
    _table_sections = ("t.index", "t.check_constraint", "t.exclusion", "t.unique_constraint")

    def parse(self, text: str) -> Node:
        release = re.search(r"Schema\[(\d{1,3})\.(\d{1,3})\]", text)
        sorts_columns = bool(release and (int(release[1]), int(release[2])) >= (8, 1))
        spans: list[_Span] = []
        for found in self._statement.finditer(text):
            if found["frame"]:
                spans.append((*found.span(), Node(found[0], "frame"), False))
            else:
                node = self._object(found["statement"], sorts_columns)
                spans.append((*found.span("statement"), node, True))
        pieces, tail = between(text, spans)
        gaps = "\n".join([*(piece.before for piece in pieces), tail])
        if re.search(r"(?m)^[ \t]*+[^\s#]", gaps):
            raise Unreadable("it is not laid out as Rails writes it")
        parts = lay_out(pieces, tail, Order.SET)
        return Node(text, read_parts=lambda: parts)

    def merge(self, sides: Sides[str]) -> str:
        """Rails has a blank line after each table, and none among the foreign keys."""
        text = re.sub(r"(?m)^(  end\n)(?=  \w)", r"\1\n", super().merge(sides))
        return re.sub(r"(?m)^(  add_foreign_key .*\n)\n(?=  add_foreign_key )", r"\1", text)

    def _object(self, text: str, sorts_columns: bool) -> Node:
        call = self._call.match(text)
        assert call is not None
        method, subject = call[1], call[2]
        node = Node(text, method)
        if method == "add_foreign_key":
            node.name, node.sort_key = text, f"{len(self._sections)} {text}"
        elif subject and method.startswith(("create_", "enable_")):
            node.name = subject if method == "create_table" else f"{method} {subject}"
            node.declares = [node.name]
        if subject and method in self._sections:
            node.sort_key = f"{self._sections.index(method)} {subject}"
        if method == "create_table":
            node.kind, node.read_parts = "table", partial(self._members, text, sorts_columns)
        return node

    def _members(self, text: str, sorts_columns: bool) -> Parts:
        spans: list[_Span] = []
        for line in re.finditer(r"\S.*", text):
            node, call = Node(line[0], "member"), self._call.match(line[0])
            is_member = line[0].startswith("t.")
            ranks = (n for n, s in enumerate(self._table_sections, 1) if line[0].startswith(s))
            if rank := next(ranks, None):
                named = re.search(r'\bname: "([^"]+)"', line[0])
                node.name, node.sort_key = named[1] if named else line[0], f"{rank} {line[0]}"
            elif is_member and call and call[2]:
                node.name, node.is_preamble = call[2], True
                node.sort_key = _COLUMN_KEY + node.name * sorts_columns
            node.declares = [node.name] if node.name else []
            spans.append((*line.span(), node, is_member))
        return lay_out(*between(text, spans), Order.SET)


_QUOTED = r"""'[^']*+'|"[^"]*+"|`[^`]*+`|--[^\n]*+|/\*.*?(?:\*/|\Z)"""
_IDENTIFIER = r"""(?>"[^"]++"|`[^`]++`|[\w$.])++"""
_TOKEN = re.compile(rf"{_QUOTED}|(?<![\w$])(\$\w*\$).*?(?:\1|\Z)|[;(),]", re.DOTALL)
_COMMENTS = re.compile(r"(?>\s++|--[^\n]*+)*+")
# What pg_dump and mysqldump put around an object belongs to it.
_HEADING = re.compile(
    r"--\n-- (?:Name: (?P<name>[^\n]+?); Type: (?P<type>[A-Z ]+); Schema: (?P<schema>[^;\n]+)"
    r"|Table structure for )[^\n]*\n--\n\s*\Z"
)
_MYSQL_BEFORE = re.compile(
    r"(?:DROP TABLE IF EXISTS \S+;\n)?(?>/\*!\d+ SET (?:@saved_cs|character_set)_client .*;\n)++"
    r"(?=CREATE TABLE)"
)
_MYSQL_AFTER = re.compile(r"\n/\*!\d+ SET character_set_client = @saved_cs_client \*/;")
_CREATE = re.compile(
    r"CREATE\s+(?:(?:UNIQUE|UNLOGGED|VIRTUAL)\s+)?(TABLE|INDEX|VIEW|TRIGGER)\s+"
    rf"(?:IF\s+NOT\s+EXISTS\s+)?(?!ON\s)({_IDENTIFIER})(\s*\()?",
    re.IGNORECASE,
)
_SQLITE_TRIGGER = re.compile(r"CREATE\s+TRIGGER\b[^;]*?\bBEGIN\b.*?;\s*END\s*;", re.I | re.DOTALL)
_CONSTRAINT = re.compile(
    rf"(?:CONSTRAINT\s+({_IDENTIFIER})|(?:PRIMARY|FOREIGN|UNIQUE|FULLTEXT|SPATIAL|CHECK)\b"
    r"|(?:KEY|INDEX)\s+[`(])",
    re.IGNORECASE,
)
# pg_dump's sections, in its order. It sorts each by schema and name.
_SECTIONS = [
    ("SCHEMA",),
    ("EXTENSION",),
    ("TYPE", "DOMAIN"),
    ("FUNCTION", "PROCEDURE"),
    ("TABLE", "VIEW", "MATERIALIZED VIEW", "SEQUENCE", "SEQUENCE OWNED BY"),
    ("DEFAULT",),
    ("CONSTRAINT",),
    ("INDEX",),
    ("TRIGGER",),
    ("FK CONSTRAINT",),
]


class SqlSchema(SchemaDump):
    def parse(self, text: str) -> Node:
        parts = lay_out(*between(text, self._statements(text)), Order.SET)
        parts.usual_gap = "\n"
        return Node(text, read_parts=lambda: parts)

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        """pg_dump draws the key of these two commands at random."""
        return texts.target if place in (("\\restrict",), ("\\unrestrict",)) else None

    def _statements(self, text: str) -> Iterator[_Span]:
        end = 0
        while (start := _end_of(_COMMENTS, text, end)) < len(text):
            heading = _HEADING.search(text, end, start)
            first, start = (
                heading.start() if heading else start,
                _end_of(_MYSQL_BEFORE, text, start),
            )
            end = _end_of(_MYSQL_AFTER, text, _end_of_statement(text, start))
            # pg_dump ends an object with one more blank line, which must move with it.
            end += bool(heading) and text.startswith("\n\n\n", end)
            node = Node(text[first:end], "statement")
            if text[start] == "\\":
                node.name = text[start:end].split()[0]
            elif created := _CREATE.match(text, start):
                kind, name = created[1].lower(), re.sub('["`]', "", created[2])
                node.name = name if kind == "table" else f"{kind} {name}"
                if kind == "table" and created[3]:
                    node.kind = "table"
                    node.read_parts = partial(_columns, node.text, created.end() - first)
                    # mysqldump sorts its tables. SQLite keeps the order in which they were made.
                    node.sort_key = name if created[2].startswith("`") else None
            if heading and heading["name"]:
                _describe_by_heading(node, heading["type"], heading["schema"], heading["name"])
            node.declares = [node.name] if node.name else []
            yield first, end, node, True


def _describe_by_heading(node: Node, kind: str, schema: str, name: str) -> None:
    if node.kind != "table":
        node.name = f"{kind.lower()} {schema}.{name}"
    # A constraint is headed by its table and its name, and sorted by the latter.
    key = name.rpartition(" ")[2] if kind.endswith("CONSTRAINT") else name
    ranks = (rank for rank, kinds in enumerate(_SECTIONS) if kind in kinds)
    node.sort_key = next((f"{rank} {schema} {key}" for rank in ranks), None)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _end_of_statement(text: str, start: int) -> int:
    if text[start] == "\\":
        return _end_of(re.compile(".*"), text, start)
    if trigger := _SQLITE_TRIGGER.match(text, start):
        return trigger.end()
    ends = (token.end() for token in _TOKEN.finditer(text, start) if token[0] == ";")
    return next(ends, None) or len(text.rstrip())


def _columns(text: str, start: int) -> Parts | None:
    """`start` is just inside the table's bracket."""
    spans: list[_Span] = [(0, start, Node(text[:start], "head"), False)]
    depth, has_comments = 0, False
    for token in _TOKEN.finditer(text, start):
        has_comments |= token[0].startswith("--")
        if depth == 0 and token[0] in ",)":
            if member := text[start : token.start()].strip():
                first = text.index(member, start)
                spans.append((first, first + len(member), _member(member), True))
            start = token.end()
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0:
            spans.append((token.start(), len(text), Node(text[token.start() :], "end"), False))
            # SQLite keeps a table's comments, and a comma after one would be part of it.
            return None if has_comments else lay_out(*between(text, spans), Order.SET, ",")
    return None


def _member(text: str) -> Node:
    node = Node(text, "member")
    if constraint := _CONSTRAINT.match(text):
        node.name = constraint[1] or text
    elif column := re.match(_IDENTIFIER, text):
        node.name, node.is_preamble = re.sub('["`]', "", column[0]), True
    node.declares = [node.name] if node.name else []
    return node
