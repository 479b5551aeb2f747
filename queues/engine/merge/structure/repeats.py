"""Find names that a merge has left twice among one node's parts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from queues.engine.merge.structure.nodes import DEPTH_LIMIT, Item, Node


class Repeat(NamedTuple):
    name: str
    # The names of the declarations that hold it.
    place: tuple[str, ...]
    lines: tuple[int, int]


def new_repeats(
    node: Node, known: Sequence[Node], place: tuple[str, ...] = (), line: int = 1, depth: int = 0
) -> Iterator[Repeat]:
    """`known` are the sides' versions of the node. What one of them repeats is no fault here."""
    if depth > DEPTH_LIMIT or any(node.text == old.text for old in known) or not node.parts:
        return
    olds = [old.parts.items for old in known if old.parts]
    texts = {item.node.text for item in node.parts.items}
    changed = [item.node for items in olds for item in items if item.node.text not in texts]
    unchanged = {item.node.text for items in olds for item in items}
    excused = {name for items in olds for name, count in _declared(items).items() if count > 1}
    first_lines: dict[str, int] = {}
    for item in node.parts.items:
        inner, start = item.node, line + (item.gap + item.above).count("\n")
        for name in inner.declares:
            if name in first_lines and name not in excused:
                yield Repeat(name, place, (first_lines[name], start))
            first_lines.setdefault(name, start)
        if inner.text not in unchanged:
            alike = [old for old in changed if old.kind == inner.kind]
            namesakes = [old for old in alike if old.name == inner.name] or alike
            within = (*place, inner.name) if inner.name else place
            yield from new_repeats(inner, namesakes, within, start, depth + 1)
        line += item.text.count("\n")


def _declared(items: Sequence[Item]) -> Counter[str]:
    return Counter(name for item in items for name in item.node.declares)
