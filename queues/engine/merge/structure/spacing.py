"""Give merged items the white space and separators that their authors would have."""

from collections.abc import Sequence
from itertools import pairwise

from queues.engine.merge.sides import Sides, newer
from queues.engine.merge.structure.nodes import Conflict, Item, Parts
from queues.engine.merge.structure.ordering import BASE, BRANCH, TARGET, Slot


def space(sides: Sides[Parts], slots: Sequence[Slot], items: Sequence[Item]) -> None:
    """Set the gap and the separator of each item, which is the merge of the slot at its place."""
    neighbours = _Neighbours(sides)
    for previous, slot, item in zip([None, *slots], slots, items, strict=False):
        item.gap = neighbours.gap(previous, slot)
    _indent_alike(sides, slots, items)
    if separator := sides.target.separator or sides.branch.separator:
        _separate(sides, [item for item in items if item.is_listed], separator)


class _Neighbours:
    def __init__(self, sides: Sides[Parts]) -> None:
        self.sides = sides
        self.before = {
            item: last for parts in sides for last, item in pairwise([None, *parts.items])
        }
        self.after = {last: item for item, last in self.before.items() if last}

    def gap(self, previous: Slot | None, slot: Slot) -> str:
        gaps = [
            item.gap if item and self._follows(item, previous, side) else None
            for side, item in enumerate(slot.versions)
        ]
        is_closer = previous and previous.item.is_entry and not slot.item.is_entry
        if not is_closer and (kept := newer(*gaps)) is not None:
            return kept
        if not slot.item.is_entry:
            return newer(*(item and item.gap for item in slot.versions)) or ""
        if previous is None or not previous.item.is_entry:
            firsts = (
                next((i.gap for i in parts.items if i.is_entry), None) for parts in self.sides
            )
            return newer(*firsts) or ""
        return self._between_strangers(previous, slot)

    def _follows(self, item: Item, previous: Slot | None, side: int) -> bool:
        if previous is None:
            return self.before[item] is None
        return previous.versions[side] is not None and self.before[item] is previous.versions[side]

    def _between_strangers(self, previous: Slot, slot: Slot) -> str:
        """Two entries that are neighbours on neither side."""
        own, following = [], []
        for side in (TARGET, BRANCH, BASE):
            item, last = slot.versions[side], previous.versions[side]
            if item and (before := self.before[item]) and before.is_entry:
                own.append(item.gap)
            if last and (after := self.after.get(last)) and after.is_entry:
                following.append(after.gap)
        if previous.is_new and slot.is_new and own and following:
            # A blank line that opens or closes a group stays at the group's edge.
            return min(own[0], following[0], key=lambda gap: gap.count("\n"))
        usual = [item.gap for parts in self.sides for item in parts.entries[1:2]]
        for gap in (*own, *following, *usual):
            return gap
        usual_gap = self.sides.target.usual_gap
        if "\n" in slot.item.gap and usual_gap != "\n\n":
            return "\n" + slot.item.gap.rpartition("\n")[2]
        return usual_gap


def _indent_alike(sides: Sides[Parts], slots: Sequence[Slot], items: Sequence[Item]) -> None:
    """Where one side has indented a list anew, the other's entries follow if they are one line."""
    base, target, branch = map(_indent, sides)
    if target is None or branch is None or target == branch:
        return
    side, indent = (BRANCH, branch) if target == base else (TARGET, target)
    for slot, item in zip(slots, items, strict=True):
        # The lines inside a longer one may belong to a string.
        fits = "\n" not in item.text.lstrip() or _is_laid_out_as(item, slot.versions[side])
        if not fits or base not in (target, branch):
            raise Conflict("one side has indented it anew")
        if item.is_entry and "\n" in item.gap:
            item.gap = item.gap[: item.gap.rindex("\n") + 1] + indent


def _is_laid_out_as(item: Item, model: Item | None) -> bool:
    if model is None or item.above != model.above:
        return False
    return item.node.is_merged or item.node.text == model.node.text


def _separate(sides: Sides[Parts], entries: Sequence[Item], separator: str) -> None:
    for item in entries:
        item.separator = item.separator or separator
    ends = (bool(parts.entries[-1].separator) if parts.entries else None for parts in sides)
    if entries and not newer(*ends):
        entries[-1].separator = ""
    # One side may have spread the list over lines, or gathered it on one.
    base, target, branch = (_is_spread(parts) for parts in sides)
    if target != branch and (is_spread := newer(base, target, branch)) is not None:
        model = (sides.target if is_spread == target else sides.branch).entries
        for item in entries[1:]:
            if ("\n" in item.gap) != is_spread:
                item.gap = model[-1].gap if is_spread or len(model) > 1 else " "


def _is_spread(parts: Parts) -> bool | None:
    """None for a list that is empty, or that has both kinds of gap."""
    breaks = {"\n" in item.gap for item in parts.entries}
    return breaks.pop() if len(breaks) == 1 else None


def _indent(parts: Parts) -> str | None:
    starts = (item.gap.rpartition("\n")[2] for item in parts.entries if "\n" in item.gap)
    return next(starts, None)
