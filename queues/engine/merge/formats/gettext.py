"""PO files, by context and message."""

import re
from functools import partial
from itertools import groupby

from queues.engine.merge.formats.base import MIB, Format, Unreadable
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Item, Node, Order, Parts, between, lay_out

_ENTRY = re.compile(r"(?m)(?:^[ \t]*\S[^\n]*\n)+")
_LINE = re.compile(r'(?:#~ ?)?(msgctxt|msgid|msgid_plural|msgstr(?:\[\d+\])?)? *"(.*)"\s*')
_REFERENCE = re.compile(r"(\s*#:\s*|\s+)(\S+)")
_DATES = ("POT-Creation-Date", "PO-Revision-Date")
_HEADER = "(header)"


class Gettext(Format):
    rule, noun = "by key", "the message"
    size_limit = 8 * MIB

    def parse(self, text: str) -> Node:
        spans = [
            (found.start(), found.end() - 1, _entry(found[0][:-1]), True)
            for found in _ENTRY.finditer(text)
        ]
        parts = lay_out(*between(text, spans), Order.SET)
        parts.usual_gap = "\n\n"
        return Node(text, read_parts=lambda: parts)

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        is_date = len(place) == 2 and place[0] == _HEADER and place[1] in _DATES
        return max(texts.target, texts.branch) if is_date else None


def _entry(text: str) -> Node:
    fields: dict[str, str] = {}
    keyword, kinds = "", []
    for line in text.split("\n"):
        if found := _LINE.fullmatch(line):
            if found[1] in fields:
                raise Unreadable("two of its messages have no blank line between them")
            keyword = found[1] or keyword
            fields[keyword] = fields.get(keyword, "") + found[2]
            # A translation is one value, however many plural forms it has.
            kinds.append((keyword.partition("[")[0], line))
        elif line.startswith("#"):
            kinds.append((line[:2], line))
        else:
            raise Unreadable("it is not a valid PO file")
    if "msgid" not in fields:
        return Node(text)
    name = "|".join(filter(None, (fields["msgid"], fields.get("msgctxt")))) or _HEADER
    node = Node(text, "message", name, sort_key=fields["msgid"], can_join=True)
    node.declares = [] if kinds[-1][1].startswith("#~") else [name]
    node.read_parts = partial(_fields, kinds, is_header=name == _HEADER)
    return node


def _fields(lines: list[tuple[str, str]], *, is_header: bool) -> Parts:
    items: list[Item] = []
    for kind, run in groupby(lines, key=lambda line: line[0]):
        node = Node("\n".join(line for _, line in run), kind)
        if kind == "#:":
            node.can_join, node.read_parts = True, partial(_references, node.text)
        elif is_header and kind == "msgstr":
            node.read_parts = partial(_header_fields, node.text)
        items.append(Item(node, False, "\n" if items else ""))
    return Parts(items)


def _references(text: str) -> Parts:
    """Each goes by its file, so a line number that both sides have changed is a conflict."""
    items = []
    for gap, reference in _REFERENCE.findall(text):
        path = re.sub(r":\d+$", "", reference)
        items.append(Item(Node(reference, "reference", label=path, sort_key=path), True, gap))
    return Parts(items, Order.SEQUENCE, tail=text[len(text.rstrip()) :], usual_gap="\n#: ")


def _header_fields(text: str) -> Parts:
    lines = text.split("\n")
    nodes = (Node(line, name=line.partition(":")[0].strip('"')) for line in lines)
    return Parts([Item(n, True, "\n" * bool(i)) for i, n in enumerate(nodes)], Order.SET)
