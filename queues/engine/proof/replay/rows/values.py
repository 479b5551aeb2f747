"""Values for one column: the one that a kind of row wants, and others for when that is refused."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from enum import Enum, auto

from queues.engine.proof.replay.rows.tables import Column, Value

# Stands for the column's default.
DEFAULT = "\0default"
_LONG_TEXT = 5_000
_LONGEST_TEXT = 100_000
_TEXT_LIMITS = {"tinytext": 255, "mediumtext": 70_000, "longtext": 70_000}
# Each is just past the next smaller type. The very largest would overflow in any arithmetic.
_LARGE_INTEGERS = {"tiny": 100, "small": 1_000, "big": 3_000_000_000, "": 100_000}
# Far from the ids that a migration gives its own rows.
_FIRST_KEYS = {"tiny": 50, "small": 9_000, "big": 900_000, "": 900_000}
_FAMILIES = {
    "array": r".*\[\]$",
    "uuid": r"uuid|char\(36\)",
    "hex": r"char\(32\)",
    "boolean": r"bool|tinyint\(1\)",
    "integer": r"(unsigned )?(tiny|small|medium|big)? ?int(eger|[248])?\b",
    "decimal": r"numeric|decimal",
    "float": r"real|double|float|money",
    "timestamp": r"timestamp|datetime",
    "date": r"date\b",
    "json": r"json",
    "bytes": r"bytea|\w*blob|(var)?binary",
    "text": r"n?(var)?char|\w*text|clob|string|name$|$",
}
_OTHERS = {
    r"time\b": "10:00:{n:02}",
    r"interval": "{n} days",
    r"year": "20{n:02}",
    r"inet|cidr": "192.0.2.{n}",
    r"macaddr": "00:00:5e:00:53:{n:02}",
    r"point": "({n},1)",
    r"(\w+\.)?geo(metry|graphy)": "POINT({n} 1)",
    r"\w+multirange": "{{}}",
    r"(date|ts|tstz)range": "[20{n:02}-01-01,20{n:02}-01-02)",
    r"\w+range": "[{n}0,{n}1)",
    r"(\w+\.)?hstore": "a=>{n}",
    r"xml": "<a>{n}</a>",
}
# What checks often ask of text.
_TEXT_SHAPES = (
    *("user{n}@example.com", "https://example.com/{n}", "{letter}{letter}{letter}", "{n}", "{{}}"),
    *("+1555010{n:04}", "#0000{n:02}", "{n}.0.0", "00000000-0000-4000-8000-{n:012}", "2024-01-01"),
)
# Data migrations take these apart.
_MEANINGS = {r"e_?mail(_?address)?$": "{}@example.com", r"ur[il]$": "https://example.com/{}"}
_STRING = re.compile(r"'((?:[^']|'')*)'")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(?!\w)")
_LISTS_VALUES = re.compile(r"\bIN\s*\(|=\s*(ANY\b|')", re.IGNORECASE)
_EXCLUDES_VALUES = re.compile(r"\bNOT\s+IN\b|<>|!=", re.IGNORECASE)


class Kind(Enum):
    ORDINARY = auto()
    # These come in pairs that differ only at the end, so that cutting or rounding shows.
    LARGE = auto()
    AWKWARD = auto()
    EMPTY = auto()
    NULLS = auto()
    REPEAT = auto()


def family_of(column: Column) -> str:
    declared = column.type.lower()
    return next((name for name, pattern in _FAMILIES.items() if re.match(pattern, declared)), "")


def labels_in(checks: Sequence[str]) -> list[str]:
    """The values that such a check as `status IN ('a', 'b')` allows."""
    lists = (c for c in checks if _LISTS_VALUES.search(c) and not _EXCLUDES_VALUES.search(c))
    return list(dict.fromkeys(text for check in lists for text in strings_in(check)))


class Values:
    """Each method takes the number of the row, so that rows differ."""

    def __init__(
        self, column: Column, checks: Sequence[str], *, is_key: bool, position: int = 0
    ) -> None:
        self.column, self._checks, self._is_key = column, checks, is_key
        # So that two columns of one row differ, and a swap shows.
        self._offset = position % 50
        meaning = column.meaning or column.name
        shapes = (shape for words, shape in _MEANINGS.items() if re.search(words, meaning, re.I))
        self._shape = next(shapes, "{}")
        self._family, self._type = family_of(column), column.type.lower()
        self._sizes = [int(size) for size in re.findall(r"(?<=[(,]) ?\d+", self._type)]
        self._width = next(width for width in _LARGE_INTEGERS if width in self._type)

    def wanted(self, kind: Kind, number: int) -> Value:
        column = self.column
        if kind is Kind.NULLS and column.is_nullable:
            return None
        if column.labels:
            return self._label(number - 1)
        # Nothing else tells of a document's shape.
        if self._family == "json" and column.has_default:
            return DEFAULT
        special = {Kind.LARGE: self._large, Kind.AWKWARD: self._awkward, Kind.EMPTY: self._empty}
        value = special[kind](number) if kind in special else None
        return self._ordinary(number) if value is None else value

    def others(self, number: int) -> Iterator[Value]:
        yield from map(self._label, range(len(self.column.labels)))
        if not self.column.labels:
            yield self._ordinary(number)
        yield from self._suggested_by_checks(number)
        if self.column.has_default:
            yield DEFAULT
        if self.column.is_nullable:
            yield None

    def _label(self, position: int) -> str:
        label = self.column.labels[position % len(self.column.labels)]
        return f'{{"{label}"}}' if self._family == "array" else label

    def _ordinary(self, number: int) -> Value:
        day = date(2024, 1, 1) + timedelta(days=number + self._offset)
        match self._family:
            case "text":
                return self._shaped(f"{re.sub('[^a-z]', '', self.column.name.lower())}{number}")
            case "integer" if self._is_key:
                return str(_FIRST_KEYS[self._width] + number)
            case "decimal" if self._sizes[1:] == self._sizes[:1] != []:
                return f"0.{number}"
            case "integer":
                return str(number + self._offset)
            case "decimal" | "float":
                return str(number)
            case "boolean":
                return str(number % 2)
            case "timestamp":
                return f"{day} 10:00:00"
            case "date":
                return str(day)
            case "uuid":
                return f"00000000-0000-4000-8000-{number:012}"
            case "hex":
                return f"{number:032}"
            case "json":
                return f'{{"key": {number}}}'
            case "bytes":
                return bytes([number])
            case "array":
                element = self.column._replace(type=self._type.removesuffix("[]"))
                inner = Values(element, (), is_key=False)._ordinary(number)
                return f'{{"{inner}"}}' if isinstance(inner, str) and '"' not in inner else "{}"
        if re.match(r"(\w+\.)?(vector|halfvec)", self._type):
            return str([number] * (self._sizes or [3])[0])
        if self._type.startswith("bit"):
            return "1" * (self._sizes or [1])[0]
        shapes = (shape for pattern, shape in _OTHERS.items() if re.match(pattern, self._type))
        return next(shapes, "{n}").format(n=number)

    def _large(self, number: int) -> Value:
        last = str(number % 10)
        match self._family:
            case "text":
                limit = next(iter(self._sizes), _TEXT_LIMITS.get(self._type, _LONG_TEXT))
                return self._shaped(last.rjust(min(limit, _LONGEST_TEXT), "x"))
            case "integer":
                return str(_LARGE_INTEGERS[self._width] + number)
            case "decimal" if self._sizes:
                digits, scale = self._sizes[0], (self._sizes[1:] or [0])[0]
                # Past 15 digits, SQLite would round it.
                whole = last.rjust(min(digits, max(15, scale)), "8")
                return f"{whole[:-scale] or 0}.{whole[-scale:]}" if scale else whole
            case "decimal" | "float":
                return f"1000.2{last}"
            case "timestamp":
                return f"2030-12-31 1{last}:30:00"
        return None

    def _awkward(self, number: int) -> Value:
        if self._family == "text":
            return self._shaped('O\'Neill, "Zoë" 100% \N{GRINNING FACE}')
        # In this row, later columns hold less.
        if self._family in ("date", "timestamp"):
            return self._ordinary(-number - 2 * self._offset)
        is_signed = self._is_quantity and "unsigned" not in self._type
        return f"-{number + self._offset}" if is_signed else None

    def _empty(self, _number: int) -> Value:
        if self._family == "text":
            return "" if self._shape == "{}" else None
        return "0" if self._is_quantity else {"array": "{}"}.get(self._family)

    @property
    def _is_quantity(self) -> bool:
        return self._family in ("integer", "decimal", "float") and not self._is_key

    def _suggested_by_checks(self, number: int) -> Iterator[Value]:
        strings = [text for check in self._checks for text in strings_in(check)]
        numbers = [int(n) for check in self._checks for n in _NUMBER.findall(check)]
        if self._family == "boolean":
            yield from "01"
        elif self._family in ("integer", "decimal", "float"):
            yield from (str(n + step) for n in [*numbers, 50, 0] for step in (0, number, -number))
        elif self._family in ("date", "timestamp"):
            yield from (self._ordinary(number + days) for days in (400, -400, 20_000))
            yield from strings
        elif self._family == "json":
            yield from ("[]", "[1]", "{}")
        elif self._checks and not self.column.labels:
            letter = chr(ord("a") + number % 26)
            shapes = [shape.format(n=number, letter=letter) for shape in _TEXT_SHAPES]
            shapes += [text.replace("%", f"a{number}") for text in strings]
            for length in (n for n in [*numbers, *self._sizes] if 0 < n <= _LONG_TEXT):
                shapes += [letter * length, f"{number:0{length}}", letter * (length + 1)]
            yield from (self._fitted(case(shape)) for case in (str, str.upper) for shape in shapes)

    def _shaped(self, text: str) -> str:
        room = next(iter(self._sizes), _LONGEST_TEXT) - len(self._shape.format(""))
        return self._shape.format(text[-room:]) if room > 0 else self._fitted(text)

    def _fitted(self, text: str) -> str:
        """Its end is kept, since rows differ there."""
        return text[-self._sizes[0] :] if self._sizes else text


def strings_in(check: str) -> list[str]:
    return [text.replace("''", "'") for text in _STRING.findall(check)]
