"""Markdown, by section, list item and table row. The syntax rung also reads it by sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from queues.engine.merge.formats.base import MIB, Format, Unreadable
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Item, Node, Order, Parts, between
from queues.engine.merge.structure.prose import by_sentence

_FRONT_MATTER = re.compile(r"---\r?\n.*?\n---\r?\n", re.DOTALL)
_CELL = re.compile(r"(?:\\.|[^|\s\\])(?>\s*+(?:\\.|[^|\s\\]))*+|\|")
_BAR = re.compile(r"(?<!\\)\|")
_MARKER = re.compile(r"(?:[-+*]|(\d+)[.)])\s*(?:\[[ xX]\] )?")
UNRELEASED = re.compile(r"\W*(unreleased|(upcoming|next)( release| version)?\W*$)", re.IGNORECASE)
RELEASE = re.compile(r"\d+\.\d|\d{4}-\d\d-\d\d")
_LISTS = ("bullet_list", "ordered_list")
_SHORT = 4096


@dataclass(frozen=True)
class _Block:
    start: int
    end: int
    node: Node
    is_entry: bool = True


class Markdown(Format):
    size_limit = MIB

    def parse(self, text: str) -> Node:
        if re.search(r"\r(?!\n)", text):
            raise Unreadable("a lone carriage return ends some of its lines")
        reader = _Reader(
            text, names_rows=not self.keeps_rivals, splits_text=isinstance(self, Prose)
        )
        return Node(text, "section", read_parts=reader.document)

    def keeps_changes(self, sides: Sides[str], result: str) -> bool:
        """A new row may lack the column that the other side has added."""
        return _ragged_rows(result) <= _ragged_rows(sides.target) + _ragged_rows(sides.branch)

    def finer(self) -> Format | None:
        return Prose(self.path, keeps_rivals=self.keeps_rivals)


class Prose(Markdown):
    rule = "by sentence"


class _Reader:
    def __init__(self, text: str, *, names_rows: bool, splits_text: bool) -> None:
        self.text, self.names_rows, self.splits_text = text, names_rows, splits_text
        self.starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]

    def document(self) -> Parts:
        front = _FRONT_MATTER.match(self.text)
        start = front.end() if front else 0
        body = "\n" * self.text.count("\n", 0, start) + self.text[start:]
        blocks = self._sections((_remembered if len(body) <= _SHORT else _parsed)(body))
        if front:
            blocks.insert(0, self._block(0, start, "front_matter", is_entry=False))
        return self._parts(0, len(self.text), blocks, "\n\n")

    def _sections(self, nodes: Sequence[SyntaxTreeNode]) -> list[_Block]:
        blocks, position = [], 0
        while position < len(nodes):
            first, end = nodes[position], position + 1
            if first.type == "heading":
                while end < len(nodes) and (
                    nodes[end].type != "heading" or nodes[end].tag > first.tag
                ):
                    end += 1
                blocks.append(self._section(first, nodes[position + 1 : end]))
            else:
                blocks.append(self._content(first))
            position = end
        return blocks

    def _section(self, heading: SyntaxTreeNode, inside: Sequence[SyntaxTreeNode]) -> _Block:
        title = self._block(*self._span(heading), "heading", is_entry=False)
        block = self._block(title.start, self._span((heading, *inside)[-1])[1], "section")
        node = block.node
        node.name = heading.children[0].content
        # Two releases of one number are two values.
        node.can_join = not RELEASE.search(node.name)
        node.is_preamble = bool(UNRELEASED.match(node.name))
        node.read_parts = lambda: self._parts(
            block.start, block.end, [title, *self._sections(inside)], "\n\n"
        )
        return block

    def _content(self, syntax: SyntaxTreeNode) -> _Block:
        block = self._block(*self._span(syntax), syntax.type)
        node = block.node
        node.is_preamble, node.stacks = True, False
        if syntax.type in _LISTS:
            node.label, node.can_join = syntax.type, True
            node.read_parts = partial(self._list, syntax, block)
        elif syntax.type == "table":
            node.label = "|".join(_CELL.findall(node.text.partition("\n")[0]))
            node.read_parts = partial(self._table, block)
        elif syntax.type == "definition":
            node.name, node.stacks = f"[{syntax.meta['id']}]", True
            node.is_preamble = bool(UNRELEASED.match(node.name))
        return block

    def _list(self, syntax: SyntaxTreeNode, whole: _Block) -> Parts | None:
        blocks = [self._block(*self._span(item), "item") for item in syntax.children]
        markers = [_MARKER.match(block.node.text) for block in blocks]
        is_counted = len({marker and marker[1] for marker in markers}) > 1
        for item, block, marker in zip(syntax.children, blocks, markers, strict=True):
            if marker is None:
                return None
            node, line = block.node, block.node.text[marker.end() :].partition("\n")[0]
            # Two new items that take one number would need numbering afresh.
            node.sort_key, node.stacks = line, not is_counted
            node.is_distinct = True
            if item.children and item.children[0].type == "paragraph":
                node.read_parts = partial(self._item, item, block)
        indent = self.text[self.text.rfind("\n", 0, whole.start) + 1 : whole.start]
        return self._parts(whole.start, whole.end, blocks, f"\n{indent}")

    def _item(self, syntax: SyntaxTreeNode, whole: _Block) -> Parts | None:
        inner = list(map(self._content, syntax.children[1:]))
        head = self._block(
            whole.start, inner[0].start if inner else whole.end, "line", is_entry=False
        )
        return self._parts(whole.start, whole.end, [head, *inner], "\n")

    def _table(self, whole: _Block) -> Parts:
        lines = re.compile(r"[^\n]+").finditer(self.text, whole.start, whole.end)
        rows = [self._block(*line.span(), "row", is_entry=n > 1) for n, line in enumerate(lines)]
        keys = [next((c for c in _CELL.findall(row.node.text) if c != "|"), "") for row in rows]
        is_keyed = self.names_rows and max(Counter(keys[2:]).values(), default=0) < 2
        for number, (row, key) in enumerate(zip(rows, keys, strict=True)):
            row.node.read_parts = partial(_cells, row.node.text, number == 1, self.splits_text)
            if row.is_entry:
                row.node.sort_key, row.node.name = key, key if is_keyed else ""
        return self._parts(whole.start, whole.end, rows, "\n")

    def _span(self, syntax: SyntaxTreeNode) -> tuple[int, int]:
        first, last = syntax.map or (0, 0)
        return self.starts[first], self.starts[last]

    def _block(self, start: int, end: int, kind: str, *, is_entry: bool = True) -> _Block:
        text = self.text[start:end]
        start += len(text) - len(text.lstrip())
        node = Node(text.strip(), kind)
        if self.splits_text and kind in ("paragraph", "line"):
            node.read_parts = partial(by_sentence, node.text)
        return _Block(start, start + len(node.text), node, is_entry)

    def _parts(self, start: int, end: int, blocks: Sequence[_Block], usual_gap: str) -> Parts:
        spans = ((b.start - start, b.end - start, b.node, b.is_entry) for b in blocks)
        pieces, tail = between(self.text[start:end], spans)
        items = [Item(node, is_entry, before) for before, node, is_entry in pieces]
        return Parts(items, Order.SEQUENCE, tail=tail, usual_gap=usual_gap)


def _ragged_rows(text: str) -> int:
    widths = [len(_BAR.findall(line)) * line.startswith("|") for line in text.split("\n")]
    return sum(1 for above, width in pairwise(widths) if above and width and above != width)


def _cells(row: str, is_rule: bool, splits_text: bool) -> Parts:
    """Padding is layout, and so is the length of the rule beneath the header."""
    found = re.finditer(r"[|:]", row) if is_rule else _CELL.finditer(row)
    spans = (
        (*cell.span(), Node(cell[0], "|" if cell[0] == "|" else "cell"), False) for cell in found
    )
    pieces, tail = between(row, spans)
    for piece in pieces if splits_text else ():
        piece.node.read_parts = partial(by_sentence, piece.node.text)
    return Parts([Item(node, False, before) for before, node, _ in pieces], tail=tail)


@cache
def _parser() -> MarkdownIt:
    options = {"inline_definitions": True}
    return MarkdownIt("commonmark", options).enable("table").disable("inline")


def _parsed(text: str) -> Sequence[SyntaxTreeNode]:
    return SyntaxTreeNode(_parser().parse(text)).children


# `overlap` reads one branch's changelog again for each of the others.
_remembered = lru_cache(128)(_parsed)
