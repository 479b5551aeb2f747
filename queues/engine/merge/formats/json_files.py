"""JSON, with or without comments and trailing commas."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import MIB, Unreadable
from queues.engine.merge.formats.values import IDENTIFYING_KEYS, DataFormat
from queues.engine.merge.sides import Sides, newer
from queues.engine.merge.structure.merging import Merger, Place
from queues.engine.merge.structure.nodes import Conflict, Node, Order, Parts, between, lay_out

_STRING = r'"[^"\\\n]*+(?>\\.[^"\\\n]*+)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_SPACE = re.compile(r"[\s,]*")
_INDENT = re.compile(r"\n([ \t]+)[\"{\[]")
_DECODER = json.JSONDecoder(parse_constant=str)

_Span = tuple[int, int, Node, bool]


class Json(DataFormat):
    size_limit = 16 * MIB

    def load(self, text: str) -> Any:
        return _decoded(text, _DECODER)[1]

    def parse(self, text: str) -> Node:
        plain, value = _decoded(text, _DECODER)
        reader = _Reader(self.file_name, text, plain)
        start, end = len(plain) - len(plain.lstrip()), len(plain.rstrip())
        spans = [(start, end, reader.value(start, end, value, ()), False)]
        return Node(text, read_parts=lambda: lay_out(*between(text, spans), Order.FIXED))

    def merge(self, sides: Sides[str]) -> str:
        return Merger(self.settle, self.noun).merge(self.read_sides(_indented_alike(sides))).text

    def suits_its_tools(self, sides: Sides[str], result: str) -> bool:
        return _is_strict(result) or not all(map(_is_strict, sides))

    def check(self, sides: Sides[str], result: str) -> None:
        try:
            repeated = _repeated_keys(result)
        except Unreadable:
            self.read_sides(sides)
            raise Conflict("the merge would not parse") from None
        for side in sides[1:]:
            repeated = repeated and repeated - _repeated_keys(side)
        if repeated:
            raise Conflict(f"both add the key {min(repeated)[:200]}")


@dataclass(frozen=True)
class _Reader:
    file_name: str
    text: str
    # The text with spaces in place of what strict JSON forbids.
    plain: str

    def value(self, start: int, end: int, value: Any, place: Place) -> Node:
        node = Node(self.text[start:end], "value", stacks=isinstance(value, str | dict | list))
        if isinstance(value, dict | list):
            node.kind = "object" if isinstance(value, dict) else "array"
            node.can_join = node.kind == "object" and not dependencies.is_package(
                self.file_name, place
            )
            node.read_parts = partial(self._entries, start, end, place)
        return node

    def _entries(self, start: int, end: int, place: Place) -> Parts:
        is_object = self.plain[start] == "{"
        entries = (self._members if is_object else self._elements)(start + 1, end - 1, place)
        spans = [self._token(start, start + 1), *entries, self._token(end - 1, end)]
        return self._parts(start, end, spans, Order.SET if is_object else Order.SEQUENCE)

    def _members(self, position: int, end: int, place: Place) -> Iterator[_Span]:
        while (start := self._skip(position)) < end:
            key, key_end = _DECODER.raw_decode(self.plain, start)
            colon = self.plain.index(":", key_end)
            value, position = _DECODER.raw_decode(self.plain, self._skip(colon + 1))
            node = Node(self.text[start:position], "member", key, sort_key=key, can_join=True)
            node.read_parts = partial(self._member, start, key_end, position, value, (*place, key))
            yield start, position, node, True

    def _member(self, start: int, key_end: int, end: int, value: Any, place: Place) -> Parts:
        colon = self.plain.index(":", key_end)
        value_start = self._skip(colon + 1)
        spans = [self._token(start, key_end), self._token(colon, colon + 1)]
        spans.append((value_start, end, self.value(value_start, end, value, place), False))
        return self._parts(start, end, spans, Order.FIXED)

    def _elements(self, position: int, end: int, place: Place) -> Iterator[_Span]:
        while (start := self._skip(position)) < end:
            value, position = _DECODER.raw_decode(self.plain, start)
            node = self.value(start, position, value, place)
            node.label, node.can_join = _label(value), False
            node.sort_key = value if isinstance(value, str) else None
            yield start, position, node, True

    def _parts(self, start: int, end: int, spans: list[_Span], order: Order) -> Parts:
        inside = ((first - start, last - start, *rest) for first, last, *rest in spans)
        separator = "" if order is Order.FIXED else ","
        return lay_out(*between(self.text[start:end], inside), order, separator)  # type: ignore[arg-type]

    def _token(self, start: int, end: int) -> _Span:
        return start, end, Node(self.text[start:end], self.text[start]), False

    def _skip(self, position: int) -> int:
        space = _SPACE.match(self.plain, position)
        return space.end() if space else position


def _label(value: Any) -> str:
    if isinstance(value, dict):
        key = next((key for key in (*IDENTIFYING_KEYS, *value) if key in value), None)
        return f"{key}: {value[key]}" if key and isinstance(value[key], str | int) else ""
    if isinstance(value, list):
        return _label(value[0]) if value else ""
    return value.partition("=")[0] if isinstance(value, str) else ""


def _decoded(text: str, decoder: json.JSONDecoder) -> tuple[str, Any]:
    """The text as strict JSON, with each character in its place, and its value."""
    try:
        try:
            return text, decoder.decode(text)
        except ValueError:
            for pattern in (_COMMENT, _LAST_COMMA):
                text = pattern.sub(
                    lambda found: " " * len(found[1]) if found[1] else found[0], text
                )
            return text, decoder.decode(text)
    except ValueError:
        raise Unreadable("it is not valid JSON") from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None


def _is_strict(text: str) -> bool:
    return _decoded(text, _DECODER)[0] == text


def _repeated_keys(text: str) -> Counter[str]:
    """For each key, how many objects hold it twice."""
    repeated = Counter[str]()

    def note(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            repeated.update(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)

    _decoded(text, json.JSONDecoder(object_pairs_hook=note))
    return repeated


def _indented_alike(sides: Sides[str]) -> Sides[str]:
    """If one side has changed the unit of indentation, all are given the new one."""
    units = [found and found[1] for found in map(_INDENT.search, sides)]
    wanted = newer(*units) or ""

    def indented(text: str, unit: str | None) -> str:
        if not unit or unit == wanted:
            return text
        return re.sub(rf"(?m)^(?:{unit})+", lambda old: wanted * (len(old[0]) // len(unit)), text)

    return Sides(*map(indented, sides, units))
