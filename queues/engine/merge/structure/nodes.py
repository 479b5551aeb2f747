"""A file as a tree that keeps every character: each node is its text, and may list its parts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

DEPTH_LIMIT = 200
COMMENT = "comment"

_WORD = re.compile(r"\w+")
_COMMENT_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")


class Conflict(Exception):
    """The file is left to the next rung. It may say why: "both change the key a.b"."""


class Order(Enum):
    # Each part has its role, as in an assignment.
    FIXED = auto()
    # Entries whose order may carry meaning, such as statements.
    SEQUENCE = auto()
    # Entries that are found by name.
    SET = auto()


@dataclass(eq=False)
class Node:
    text: str
    kind: str = ""
    # What it goes by among its siblings, wherever it stands.
    name: str = ""
    # Weaker than a name: others may share it, but two that are added at one place are rivals.
    label: str = ""
    # The names that it defines, none of which a sibling may define too.
    declares: Sequence[str] = ()
    # By which it would be sorted, if its siblings are.
    sort_key: str | None = None
    # Whether it may stand beside what the other side has inserted at the same place.
    stacks: bool = True
    # Amid its like, two with one text are one entry, though it has no name.
    is_distinct: bool = False
    # It belongs to the sibling after it, as a `case` with no body does.
    leans: bool = False
    # It must come before siblings that are not, as a TOML key must come before tables.
    is_preamble: bool = False
    # It is preamble, and its place among other imports means little.
    is_import: bool = False
    # Two that both sides have added under one name are merged part by part.
    can_join: bool = False
    # It only holds the place of entries to come, as `pass` does in a class.
    is_placeholder: bool = False
    # Its text is put together from both sides' parts.
    is_merged: bool = False
    read_parts: Callable[[], "Parts | None"] | None = None

    @cached_property
    def parts(self) -> "Parts | None":
        return self.read_parts() if self.read_parts else None

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(_WORD.findall(self.text))


@dataclass(eq=False)
class Item:
    """A node in its parent, with the text that moves with it."""

    node: Node
    is_entry: bool
    # White space, and the operator of a list such as `a | b`.
    gap: str = ""
    # Comments and attributes, up to the node's first character.
    above: str = ""
    separator: str = ""
    # A comment on the rest of its last line.
    remark: str = ""

    @property
    def text(self) -> str:
        return f"{self.gap}{self.above}{self.node.text}{self.separator}{self.remark}"

    @property
    def is_listed(self) -> bool:
        return self.is_entry and self.node.kind != COMMENT


@dataclass(eq=False)
class Parts:
    items: list[Item]
    order: Order = Order.FIXED
    # What follows each entry but perhaps the last.
    separator: str = ""
    tail: str = ""
    # Between two entries, where no side has two to show how.
    usual_gap: str = " "
    entries: list[Item] = field(init=False)

    def __post_init__(self) -> None:
        self.entries = [item for item in self.items if item.is_listed]


class Piece(NamedTuple):
    """What a format finds: a node, and the text between it and the one before."""

    before: str
    node: Node
    is_entry: bool = True


def lay_out(
    pieces: Iterable[Piece], tail: str, order: Order, separator: str = "", operator: str = ""
) -> Parts:
    """Give each separator and comment in the text between nodes to the node that it belongs to."""
    items: list[Item] = []
    for before, node, is_entry in pieces:
        if operator and before.strip() == operator:
            items.append(Item(node, is_entry, before))
            continue
        takes_comments = is_entry or order is Order.FIXED
        gap, above = _hand_out(before, items, order, separator, keeps_last=takes_comments)
        items.append(Item(node, is_entry, gap, above))
    tail, _ = _hand_out(tail, items, order, separator, keeps_last=False)
    return Parts(items, order, separator, tail)


def _hand_out(
    text: str, items: list[Item], order: Order, separator: str, *, keeps_last: bool
) -> tuple[str, str]:
    """Returns the gap and the comments that are left for the next node."""
    if not text.strip():
        return text, ""
    if items and items[-1].is_entry and text.lstrip(" \t")[:1] in (separator, ";"):
        end = len(text) - len(text.lstrip(" \t")) + 1
        items[-1].separator, text = text[:end], text[end:]
    line, newline, _ = text.partition("\n")
    if items and newline and line.strip() and line.count("/*") <= line.count("*/"):
        items[-1].remark, text = line.rstrip(), text[len(line.rstrip()) :]
    comments = text.lstrip()
    gap = text[: len(text) - len(comments)]
    loose = len(comments.rstrip())
    if keeps_last:
        breaks = [] if order is Order.FIXED else list(_BLANK_LINE.finditer(comments))
        loose = len(comments[: breaks[-1].start()].rstrip()) if breaks else 0
        if comments.count("/*", 0, loose) > comments.count("*/", 0, loose):
            loose = 0
    if not loose:
        return gap, comments
    items.append(Item(Node(comments[:loose], COMMENT), order is not Order.FIXED, gap))
    rest = comments[loose:]
    return rest[: len(rest) - len(rest.lstrip())], rest.lstrip()


def between(text: str, spans: Iterable[tuple[int, int, Node, bool]]) -> tuple[list[Piece], str]:
    """Cut a text at the start and end of each node. The second result is what follows the last."""
    pieces, position = [], 0
    for start, end, node, is_entry in spans:
        pieces.append(Piece(text[position:start], node, is_entry))
        position = end
    return pieces, text[position:]


def set_loose(parts: Parts, comments: set[str]) -> Parts:
    """With each of those comments as an entry of its own, and no longer as part of the next."""
    items = []
    for item in parts.items:
        ends = (line.end() for line in _COMMENT_LINE.finditer(item.above))
        if comment := next((item.above[:end] for end in ends if item.above[:end] in comments), ""):
            items.append(Item(Node(comment, COMMENT), True, item.gap))
            above = item.above[len(comment) :].lstrip()
            gap = item.above[len(comment) : len(item.above) - len(above)]
            item = replace(item, gap=gap, above=above)
        items.append(item)
    return replace(parts, items=items)


def same_words(left: str, right: str) -> bool:
    return left == right or left.split() == right.split()


def same(left: Node, right: Node) -> bool:
    """Whether they differ in nothing but layout."""
    if left.text == right.text:
        return True
    if left.kind != right.kind or left.name != right.name:
        return False
    if left.kind == COMMENT:
        return same_words(left.text, right.text)
    if left.parts is None or right.parts is None or len(left.parts.items) != len(right.parts.items):
        return False
    return all(map(same_item, left.parts.items, right.parts.items))


def same_item(left: Item, right: Item) -> bool:
    return has_same_comments(left, right) and same(left.node, right.node)


def has_same_comments(left: Item, right: Item) -> bool:
    return same_words(left.above, right.above) and same_words(left.remark, right.remark)
