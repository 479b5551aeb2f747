"""Files with no grammar, read by their indentation: Prisma, go.mod and a namespace's sources."""

import re
from collections.abc import Iterator
from functools import partial

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import Format
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.matching import only_adds
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Conflict, Node, Order, Parts, between, lay_out

_LINE = re.compile(r"(?m)^([ \t]*+)(\S(?:[^\n]*\S)?)")
_WORD = re.compile(r"""(?:"(?>\\.|[^"\\])*+"|\S)+""")
_CLOSERS = ("}", ")", "]")
_DECLARATION = re.compile(
    r"(?:export\s+)?(?:default\s+|async\s+)*(?:const|let|var|function|class|type|interface|enum"
    r"|def|model|view|message|service|input|generator|datasource)\s+([\w$]+)"
)
_REQUIRE_BLOCK = "\nrequire (\n"
_LONE_REQUIRES = re.compile(r"(?<!\n)(?:\n++require [^(\n]++(?=\n))+")

_Span = tuple[int, int, Node, bool]


class Outline(Format):
    """An entry is a line with those that are indented beneath it, and their closing bracket."""

    rule, noun = "by indentation", "the name"
    is_code = True
    # The lines that belong to the entry after them.
    note = re.compile(r"#|//|/?\*|--|@\w")
    order = Order.SEQUENCE

    def describe(self, node: Node, line: str, head: str) -> None:
        if not head and (declared := _DECLARATION.match(line)):
            node.name, node.declares = declared[1], [declared[1]]

    def parse(self, text: str) -> Node:
        return Node(text, read_parts=partial(self._parts, text, None))

    def merge(self, sides: Sides[str]) -> str:
        """In a language that is not known, nothing but insertions is safe."""
        base, *changed = self.read_sides(sides)
        if type(self) is Outline and not all(only_adds(base, side) for side in changed):
            raise Conflict
        return super().merge(sides)

    def _parts(self, text: str, indent: int | None) -> Parts:
        lines = list(_LINE.finditer(text))
        spans: list[_Span] = []
        if indent is None:
            spans += self._entries(text, lines, "")
        elif len(lines) == 1:
            words = _WORD.finditer(text)
            spans += ((*word.span(), Node(word[0], "word"), False) for word in words)
            return lay_out(*between(text, spans), Order.FIXED)
        else:
            is_closed = len(lines[-1][1]) == indent
            spans.append((*lines[0].span(2), Node(lines[0][2], "head"), False))
            spans += self._entries(text, lines[1 : -1 if is_closed else None], lines[0][2])
            if is_closed:
                spans.append((*lines[-1].span(2), Node(lines[-1][2], "end"), False))
        parts = lay_out(*between(text, spans), self.order)
        parts.usual_gap = "\n"
        return parts

    def _entries(self, text: str, lines: list[re.Match[str]], head: str) -> Iterator[_Span]:
        position = 0
        while position < len(lines):
            first = last = lines[position]
            position += 1
            if self.note.match(first[2]):
                continue
            indent = len(first[1])
            while position < len(lines) and _continues(lines[position], indent):
                last, position = lines[position], position + 1
            node = Node(text[first.start(2) : last.end(2)], "entry")
            node.read_parts = partial(self._parts, node.text, indent)
            self.describe(node, first[2], head)
            yield first.start(2), last.end(2), node, True


class Prisma(Outline):
    rule = "by declaration"
    note = re.compile("//")

    def describe(self, node: Node, line: str, head: str) -> None:
        super().describe(node, line, head)
        if head and line.startswith(("@@index", "@@unique")):
            node.label = line
        elif head:
            node.name = re.split(r"[\s(=]", line)[0]
            node.declares, node.is_preamble = [node.name], not line.startswith("@@")


class GoModule(Outline):
    rule, noun = "by entry", "the module"
    is_code = False
    note = re.compile("//")
    order = Order.SET

    def merge(self, sides: Sides[str]) -> str:
        """Go puts brackets round a lone requirement once it has company."""
        if any(_REQUIRE_BLOCK in side for side in sides):
            sides = Sides(*map(_with_require_block, sides))
        return super().merge(sides)

    def describe(self, node: Node, line: str, head: str) -> None:
        directive, *words = f"{head.rstrip('( ')} {line}".split()
        if words == ["("]:
            node.label, node.can_join = directive, True
            return
        if directive in ("module", "go", "toolchain"):
            node.name = directive
        elif directive == "require" and words:
            node.name = node.sort_key = words[0]
        else:
            node.name = " ".join((directive, *words)).partition(" =>")[0]
        node.declares = [node.name]

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        is_required = len(place) == 1 and " " not in place[0] and place[0] != "module"
        return dependencies.higher(texts) if is_required else None


def _with_require_block(text: str) -> str:
    if _REQUIRE_BLOCK in text or not (lone := _LONE_REQUIRES.search(text)):
        return text
    before, *modules = lone[0].split("\nrequire ")
    lines = "".join(f"\t{module.strip()}\n" for module in modules)
    return text.replace(lone[0], f"{before}{_REQUIRE_BLOCK}{lines})", 1)


def _continues(line: re.Match[str], indent: int) -> bool:
    return len(line[1]) > indent or (len(line[1]) == indent and line[2].startswith(_CLOSERS))
