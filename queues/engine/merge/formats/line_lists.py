"""Files that have an entry on each line: ignore files, requirements, `.env` and properties."""

import re
from abc import abstractmethod
from typing import ClassVar

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import Format
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node, Order, between, lay_out

_CONTINUED_LINE = r"(?>\\\r?\n|\\.|[^\\\r\n])*+"


class LineList(Format):
    # Its first group is an entry. What no match covers is comments and white space.
    entry: ClassVar[re.Pattern[str]]

    @abstractmethod
    def describe(self, node: Node, found: re.Match[str]) -> None: ...

    def order(self, text: str) -> Order:
        return Order.SET

    def parse(self, text: str) -> Node:
        spans = []
        for found in self.entry.finditer(text):
            self.describe(node := Node(found[1]), found)
            spans.append((*found.span(1), node, True))
        parts = lay_out(*between(text, spans), self.order(text))
        parts.usual_gap = "\n"
        return Node(text, read_parts=lambda: parts)


class Ignores(LineList):
    entry = re.compile(r"(?m)^([^#\s][^\r\n]*|[ \t]+\S[^\r\n]*)")

    def describe(self, node: Node, found: re.Match[str]) -> None:
        node.name = node.text
        # A later line overrules an earlier one, so exceptions give order and repeats a meaning.
        if not self._has_exceptions:
            node.sort_key, node.declares = node.text, [node.text]

    def parse(self, text: str) -> Node:
        self._has_exceptions = "\n!" in f"\n{text}"
        return super().parse(text)

    def order(self, text: str) -> Order:
        return Order.SEQUENCE if self._has_exceptions else Order.SET


class Requirements(LineList):
    noun = "the package"
    # Indented comments, such as pip-compile's `# via`, belong to the entry above them.
    entry = re.compile(
        r"(?m)^[ \t]*+([^#\s](?>[ \t]*+(?:\\\r?\n[ \t]*+)?[^#\s]|#)*+(?:\r?\n[ \t]+#[^\r\n]*)*)"
    )

    def describe(self, node: Node, found: re.Match[str]) -> None:
        dependencies.describe_requirement(node, re.split(r"\s+(?:\\|--|#)", node.text)[0])

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        return dependencies.higher(texts) if len(place) == 1 else None


class Variables(LineList):
    """A variable that is commented out is an entry too, as examples are written."""

    rule, noun = "by key", "the key"
    entry = re.compile(
        r"""(?m)^[ \t]*+((#[ ]?)?(?:export[ ]+)?([A-Za-z_][\w.]*+)[ ]*="""
        r"""(?(2)|(?:"(?>\\.|[^"\\])*+"|'[^']*+')?)[^\r\n]*)"""
    )

    def describe(self, node: Node, found: re.Match[str]) -> None:
        node.sort_key = found[3]
        node.name, node.declares = (node.text, []) if found[2] else (found[3], [found[3]])


class Properties(LineList):
    rule, noun = "by key", "the key"
    entry = re.compile(rf"(?m)^[ \t]*+(?![#!])(((?>\\.|[^\s:=\\])++){_CONTINUED_LINE})")

    def describe(self, node: Node, found: re.Match[str]) -> None:
        node.name = node.sort_key = found[2]
        node.declares = [node.name]
