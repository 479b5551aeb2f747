"""Read a tree-sitter tree into nodes. A subclass says which are lists, and what entries go by."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from tree_sitter import Node as Syntax

from queues.engine.merge.formats import grammars
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node, Order, Parts, Piece, lay_out

_VERBATIM = re.compile(
    r"string(?!_array)|scalar|heredoc|nowdoc|regex|char|sigil|text|ERROR|attribute_value"
)
_UNBRACKETED = (
    "block",
    "body_statement",
    "document",
    "block_node",
    "block_mapping",
    "block_sequence",
)
_SEPARATORS = (",", ";")


@dataclass(frozen=True)
class Child:
    """One node of the grammar, or several that count as one."""

    nodes: Sequence[Syntax]
    is_entry: bool = False


@dataclass(frozen=True)
class Shape:
    children: Sequence[Child]
    order: Order = Order.FIXED
    separator: str = ""
    # What stands between the entries of a list such as `a | b`.
    operator: str = ""


class SyntaxReader(ABC):
    def __init__(self, grammar: str, text: str) -> None:
        self.source = text.encode(errors="surrogateescape")
        self.root = grammars.parse(grammar, self.source)
        self.misread = grammars.misread_lines(self.root, self.source)
        self.tree = Node(text, self.root.type)
        self.tree.read_parts = partial(self._parts, [self.root], 0, len(self.source), ())

    @abstractmethod
    def shape(self, syntax: Syntax, children: list[Syntax], place: Place) -> Shape: ...

    @abstractmethod
    def describe(self, node: Node, child: Child, parent: Syntax, place: Place) -> Place:
        """Set what the node goes by. Returns the place of what is inside it."""

    def is_note(self, syntax: Syntax, parent: Syntax) -> bool:
        """Whether it belongs to the node after it, as a comment does."""
        return "comment" in syntax.type

    def with_last_comments(self, syntax: Syntax, end: int) -> int:
        """Where it ends, with the comments after it that are its own."""
        return end

    def children(self, syntax: Syntax) -> list[Syntax]:
        return [
            child
            for child in syntax.children
            if not self.is_note(child, syntax)
            and (child.child_count or self.source[child.start_byte : child.end_byte].strip())
        ]

    def _parts(self, nodes: Sequence[Syntax], start: int, end: int, place: Place) -> Parts | None:
        parent = nodes[0]
        if len(nodes) > 1:
            shape = Shape([Child([node]) for node in nodes])
        elif parent != self.root and self._is_verbatim(parent):
            return None
        else:
            shape = self.shape(parent, self.children(parent), place)
        pieces, position = list[Piece](), start
        for child in _without_separators(shape.children):
            first, last = self._span(child.nodes)
            if child.nodes[0].type in _UNBRACKETED and self.source[first : first + 1] != b"{":
                # The comments above its first entry lie outside it in the grammar.
                line = self.source.find(b"\n", position, first) if pieces else position
                first -= len(self.source[line:first].lstrip()) if line >= 0 else 0
            last = min(self.with_last_comments(child.nodes[0], last), end)
            before = self._text(position, first)
            # A comma that begins a line would be taken for a comment.
            if first < position or re.search(r"\n\s*,", before):
                return None
            node = Node(self._text(first, last), child.nodes[0].type)
            inner = self.describe(node, child, parent, place)
            node.read_parts = node.read_parts or partial(
                self._parts, child.nodes, first, last, inner
            )
            pieces.append(Piece(before, node, child.is_entry))
            position = last
        tail = self._text(position, end)
        parts = lay_out(pieces, tail, shape.order, shape.separator, shape.operator)
        if shape.operator:
            parts.usual_gap = f" {shape.operator} "
        elif not shape.separator:
            indent = self.source[self.source.rfind(b"\n", 0, start) + 1 : start]
            parts.usual_gap = " " if indent.strip() else f"\n{indent.decode()}"
        return parts

    def _is_verbatim(self, syntax: Syntax) -> bool:
        """Whether white space matters in it, or some of its text belongs to no child."""
        if not syntax.child_count or _VERBATIM.search(syntax.type):
            return True
        edges = [(child.start_byte, child.end_byte) for child in syntax.children]
        edges = [(0, syntax.start_byte), *edges, (syntax.end_byte, 0)]
        return any(self.source[a:b].strip(b" \t\r\n\\") for (_, a), (b, _) in pairwise(edges))

    def _span(self, nodes: Sequence[Syntax]) -> tuple[int, int]:
        """Without the comments that end it: grammars put those of the next node there."""
        last = nodes[-1]
        while last.child_count and not _VERBATIM.search(last.type):
            inner: Syntax | None = last.child(last.child_count - 1)
            while inner and self.is_note(inner, last):
                inner = inner.prev_sibling
            if inner is None or self._has_text_after(inner, last):
                break
            last = inner
        start = nodes[0].start_byte
        text = self.source[start : last.end_byte]
        return start + len(text) - len(text.lstrip()), start + len(text.rstrip())

    def _has_text_after(self, inner: Syntax, parent: Syntax) -> bool:
        rest = self.source[inner.end_byte : parent.end_byte]
        return bool(rest.strip()) and inner.next_sibling is None

    def _text(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="surrogateescape")


def text_of(syntax: Syntax | None) -> str:
    return (syntax.text or b"").decode(errors="surrogateescape") if syntax else ""


def _without_separators(children: Sequence[Child]) -> Iterator[Child]:
    follows_entry = False
    for child in children:
        if not (follows_entry and child.nodes[0].type in _SEPARATORS):
            yield child
        follows_entry = child.is_entry
