"""Text that people read, in the parts that two of them may edit apart."""

import re

from queues.engine.merge.structure.nodes import COMMENT, Item, Node, Order, Parts

_CLAUSE = re.compile(r"(\s*)(\S.*?(?:[.,;:!?](?=\s)|(?<=\S)(?=\s*\Z)))", re.DOTALL)
_LINE = re.compile(r"(\s*)(\S(?:[^\n]*\S)?)")
_LONGEST = 20_000


def by_sentence(text: str) -> Parts | None:
    """How its lines are broken is layout."""
    if (parts := _split(text, _CLAUSE)) is None:
        return None
    for item in parts.items:
        item.node.stacks, item.node.kind = False, COMMENT
    return parts


def by_line(text: str) -> Parts | None:
    return _split(text, _LINE)


def _split(text: str, part: re.Pattern[str]) -> Parts | None:
    if len(text) > _LONGEST:
        return None
    items = [Item(Node(found[2], "text"), True, found[1]) for found in part.finditer(text.rstrip())]
    tail = text[len(text.rstrip()) :]
    return Parts(items, Order.SEQUENCE, tail=tail, usual_gap=tail or " ")
