"""Merge three versions of a node. Whatever only one side has changed is taken as it stands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from queues.engine.merge.sides import Sides, newer
from queues.engine.merge.structure.matching import with_headings_loose, wraps
from queues.engine.merge.structure.nodes import (
    COMMENT,
    DEPTH_LIMIT,
    Conflict,
    Item,
    Node,
    same,
    same_item,
    same_words,
)
from queues.engine.merge.structure.ordering import Slot, align
from queues.engine.merge.structure.prose import by_line
from queues.engine.merge.structure.spacing import space

# The names that lead to a node.
Place = tuple[str, ...]
# A format's own answer where both sides have changed one text, or None if it has none.
Settle = Callable[[Place, Sides[str]], str | None]


@dataclass(frozen=True)
class Merger:
    settle: Settle = lambda place, texts: None
    # What a message calls the names of the format, such as "the key".
    noun: str = "the name"
    # Keep two members that both sides added under one name, for a later check to explain.
    keeps_rivals: bool = False

    def merge(self, sides: Sides[Node]) -> Node:
        return self._node(*sides, place=(), depth=0)

    def _node(
        self, base: Node | None, target: Node, branch: Node, place: Place, depth: int
    ) -> Node:
        if target.text == branch.text or (base and base.text == branch.text):
            return target
        if base and base.text == target.text:
            return branch
        if depth > DEPTH_LIMIT:
            raise RecursionError
        try:
            return self._by_parts(base, target, branch, place, depth)
        except Conflict as conflict:
            if same(target, branch) or (base and same(base, branch) and _fits(target, branch)):
                return target
            if base and same(base, target) and _fits(target, branch):
                return branch
            if base and (text := self.settle(place, Sides(base.text, target.text, branch.text))):
                return (
                    branch if text == branch.text else replace(target, text=text, read_parts=None)
                )
            raise conflict if conflict.args else self._conflict(place) from None

    def _by_parts(
        self, base: Node | None, target: Node, branch: Node, place: Place, depth: int
    ) -> Node:
        if target.parts is None or branch.parts is None or target.kind != branch.kind:
            raise Conflict
        if base is None and target.can_join and branch.can_join:
            old = replace(target.parts, items=[])
        elif base is None or base.parts is None or base.kind != target.kind:
            raise Conflict
        else:
            old = base.parts
            if not base.name and (wraps(base, target) or wraps(base, branch)):
                raise Conflict
        sides = with_headings_loose(Sides(old, target.parts, branch.parts))
        slots = align(sides, keeps_rivals=self.keeps_rivals and bool(place))
        for slot in slots:
            if slot.is_removed:
                self._require_unedited(slot, place)
        slots = [slot for slot in slots if not slot.is_removed]
        items = [self._item(slot, place, depth + 1) for slot in slots]
        space(sides, slots, items)
        parts = replace(sides.target, items=items, tail=newer(*(s.tail for s in sides)) or "")
        text = "".join(item.text for item in items) + parts.tail
        return replace(target, text=text, is_merged=True, read_parts=lambda: parts)

    def _require_unedited(self, slot: Slot, place: Place) -> None:
        base, target, branch = slot.versions
        if base and (kept := target or branch) and not same_item(base, kept):
            what = self._named((*place, base.node.name)) if base.node.name else "something"
            raise Conflict(f"one side removes {what}, which the other changes")

    def _item(self, slot: Slot, place: Place, depth: int) -> Item:
        base, target, branch = slot.versions
        if not (target and branch):
            return replace(slot.item)
        place = (*place, slot.node.name) if slot.node.name else place
        above, remark = (
            self._comment(old, ours, theirs, place)
            for old, ours, theirs in (
                (base.above if base else None, target.above, branch.above),
                (base.remark if base else None, target.remark, branch.remark),
            )
        )
        node = self._node(base.node if base else None, target.node, branch.node, place, depth)
        separator = newer(base.separator if base else "", target.separator, branch.separator) or ""
        return Item(node, target.is_entry, "", above, separator, remark)

    def _comment(self, old: str | None, target: str, branch: str, place: Place) -> str:
        base, is_new = old or "", old is None
        if target == base:
            return branch
        if same_words(branch, base) or same_words(branch, target):
            return target
        if same_words(target, base):
            return branch
        # Two that describe one new entry may both stand, if they have lines of their own.
        if not (target and branch and (base or (is_new and target.rstrip(" \t").endswith("\n")))):
            raise self._conflict(place)
        lines = (Node(text, read_parts=partial(by_line, text)) for text in (base, target, branch))
        return Merger(self.settle).merge(Sides(*lines)).text

    def _named(self, place: Place) -> str:
        return f"{self.noun} {'.'.join(place)[:200]}"

    def _conflict(self, place: Place) -> Conflict:
        return Conflict(f"both change {self._named(place)}") if place else Conflict()


def reads_back(merged: Node, read: Node) -> bool:
    """Whether the merged text, read afresh, has the parts that the merge meant it to have."""
    if merged.text != read.text or merged.kind != read.kind:
        return False
    if not merged.is_merged:
        return True
    meant, found = (
        [
            item.node
            for item in (node.parts.items if node.parts else ())
            if item.node.kind != COMMENT
        ]
        for node in (merged, read)
    )
    return len(meant) == len(found) and all(map(reads_back, meant, found))


def _fits(target: Node, branch: Node) -> bool:
    """Whether either may stand in the other's place, by the indentation of its last line."""
    lasts = [node.text.rpartition("\n")[2] for node in (target, branch) if "\n" in node.text]
    return len({line[: len(line) - len(line.lstrip())] for line in lasts}) < 2
