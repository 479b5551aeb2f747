"""Decide which items the merge of one node holds, and in what order."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.matching import pair_up, resembles, stretches
from queues.engine.merge.structure.nodes import (
    COMMENT,
    Conflict,
    Item,
    Node,
    Order,
    Parts,
    same_item,
)

BASE, TARGET, BRANCH = range(3)

_COLLATIONS: Sequence[Callable[[str], Any]] = (
    str,
    str.casefold,
    lambda key: re.sub(r"[\W_]", "", key).casefold(),
    lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), key.casefold()),
)
# Fewer may be in order by chance.
_SORTED_ON_PURPOSE = 5
_NEARBY = 20
_FEWEST_REWRITTEN = 3


@dataclass(eq=False)
class Slot:
    """One item, as the base, the target and the branch have it."""

    versions: list[Item | None] = field(default_factory=lambda: [None, None, None])

    @property
    def item(self) -> Item:
        item = self.versions[TARGET] or self.versions[BRANCH] or self.versions[BASE]
        assert item is not None
        return item

    @property
    def node(self) -> Node:
        return self.item.node

    @property
    def is_new(self) -> bool:
        return self.versions[BASE] is None

    @property
    def is_removed(self) -> bool:
        return not (self.is_new or all(self.versions))


# The base's slots before and after a place, the nearest first.
_Around = tuple[list[Slot], list[Slot]]


class _Edit(NamedTuple):
    """A side has put these slots in place of a range of the base."""

    start: int
    end: int
    side: int
    slots: list[Slot]


def align(sides: Sides[Parts], *, keeps_rivals: bool) -> list[Slot]:
    """In order. Those that a side has removed are among them."""
    old = [Slot([item, None, None]) for item in sides.base.items]
    named: dict[str, Slot] = {}
    edits = [e for side in (TARGET, BRANCH) for e in _edits(sides, side, old, named, keeps_rivals)]
    _refuse_rewriting(old, edits)
    is_set = sides.target.order is Order.SET
    slots: list[Slot] = []
    position = 0
    for cluster in _clusters(edits):
        start, end = cluster[0].start, max(edit.end for edit in cluster)
        slots += old[position:start]
        slots += (slot for slot in old[start:end] if slot.is_removed)
        _refuse_overlap(cluster, old, is_set)
        around = old[max(start - _NEARBY, 0) : start][::-1], old[end : end + _NEARBY]
        slots += _inserted(cluster, around, is_set, keeps_rivals)
        position = end
    slots += old[position:]
    slots = _once_each(slots, is_set)
    _refuse_regrouping(slots)
    return _sorted_like(sides, slots) if is_set else slots


def _edits(
    sides: Sides[Parts], side: int, old: list[Slot], named: dict[str, Slot], keeps_rivals: bool
) -> Iterator[_Edit]:
    items = sides[side].items
    kept, moved = pair_up(sides.base, sides[side])
    known = {now: old[was] for was, now in (*kept, *moved)}
    names = Counter(item.node.name for item in items)
    slots = []
    for place, item in enumerate(items):
        slot, name = known.get(place) or Slot(), item.node.name
        if slot.is_new and name and names[name] == 1:
            twin = named.setdefault(name, slot)
            if twin is slot or not keeps_rivals or same_item(twin.item, item):
                slot = twin
        slot.versions[side] = item
        slots.append(slot)
    for before, after in stretches(kept, len(old), len(items)):
        yield _Edit(before.start, before.stop, side, slots[after.start : after.stop])


def _refuse_rewriting(old: Sequence[Slot], edits: Sequence[_Edit]) -> None:
    """One side has moved a list elsewhere or written it anew, and the other adds to the old one."""
    entries = [slot for slot in old if slot.item.is_listed and not slot.node.is_import]
    for own, other in ((TARGET, BRANCH), (BRANCH, TARGET)):
        gone = sum(1 for slot in entries if slot.versions[other] and not slot.versions[own])
        added = (slot for edit in edits for slot in edit.slots if slot.is_new)
        is_rewritten = gone >= _FEWEST_REWRITTEN and 2 * gone > len(entries)
        if is_rewritten and any(slot.item.is_listed and not slot.versions[own] for slot in added):
            raise Conflict("one side takes out most of a list, and the other adds to it")


def _clusters(edits: Sequence[_Edit]) -> list[list[_Edit]]:
    """Edits that overlap or touch."""
    clusters: list[list[_Edit]] = []
    end = -1
    for edit in sorted(edits, key=lambda edit: edit[:3]):
        if edit.start > end:
            clusters.append([])
        clusters[-1].append(edit)
        end = max(end, edit.end)
    return clusters


def _refuse_overlap(cluster: Sequence[_Edit], old: Sequence[Slot], is_set: bool) -> None:
    """Both sides have replaced one item, or one has inserted amid what the other has replaced."""
    for first, second in pairwise(cluster):
        if first.end <= second.start or not (first.slots or second.slots):
            continue
        both = [*first.slots, *second.slots]
        shared = old[second.start : min(first.end, second.end)]
        if len(shared) == 1 and shared[0].node.is_placeholder:
            continue
        if not shared:
            is_settled = is_set or all(
                slot.node.name or slot.node.is_import for slot in second.slots
            )
        elif is_set:
            is_settled = not any(
                _may_be_renamed(s.node, n.node) for s in shared[:50] for n in both[:50] if n.is_new
            )
        else:
            is_settled = all(slot.node.is_import for slot in (*both, *shared))
        if not (
            is_settled or _holds(first.slots, second.slots) or _holds(second.slots, first.slots)
        ):
            raise Conflict


def _may_be_renamed(old: Node, new: Node) -> bool:
    return (
        old.name == old.text
        or (old.sort_key and old.sort_key == new.sort_key)
        or resembles(old, new)
    )


def _holds(longer: Sequence[Slot], shorter: Sequence[Slot]) -> bool:
    rest = iter(longer)
    return bool(shorter) and all(
        any(slot is other or same_item(slot.item, other.item) for other in rest) for slot in shorter
    )


def _inserted(
    cluster: Sequence[_Edit], around: _Around, is_set: bool, keeps_rivals: bool
) -> list[Slot]:
    ours, theirs = (
        [s for e in cluster if e.side == side for s in e.slots] for side in (TARGET, BRANCH)
    )
    if not (ours and theirs):
        return ours or theirs
    twins = _twins(ours, theirs, keeps_rivals)
    theirs = [twins.get(slot, slot) for slot in theirs]
    shared = set(ours) & set(theirs)
    is_nested = _holds(ours, theirs) or _holds(theirs, ours)
    is_distinct = is_set or all(slot.node.is_distinct for slot in (*ours, *theirs))
    if any(map(_is_anonymous, shared)) and not (is_nested or is_distinct):
        # Each side may need a statement of its own, however alike the two are.
        raise Conflict
    is_one_place = cluster[0][:2] == cluster[-1][:2] or any(
        first.end > second.start for first, second in pairwise(cluster)
    )
    if not (shared or is_one_place):
        slots = [slot for edit in cluster for slot in edit.slots]
        is_replaced = all(edit.start < edit.end for edit in cluster)
        if not (is_replaced or all(slot.item.is_entry for slot in slots)):
            raise Conflict
    else:
        slots = _woven(ours, theirs, shared)
    return _sorted_among(slots, (ours, theirs), around, is_set)


def _is_anonymous(slot: Slot) -> bool:
    """A label is no identity for a short item: each side may need its own `"--port"`."""
    node = slot.node
    is_long = node.label and node.text.count("\n") > 1
    return slot.item.is_entry and not (node.name or node.is_import or is_long)


def _twins(ours: Sequence[Slot], theirs: Sequence[Slot], keeps_rivals: bool) -> dict[Slot, Slot]:
    """For each of the branch's new items that the target has added too, the target's slot."""

    def mark(slot: Slot) -> str:
        if not slot.item.is_entry:
            return slot.node.kind
        name = "" if keeps_rivals else slot.node.name
        return name or slot.node.label or "".join(slot.node.text.split()).replace(",", "")

    waiting: dict[str, list[Slot]] = {}
    for slot in ours:
        if slot.is_new and not slot.versions[BRANCH]:
            waiting.setdefault(mark(slot), []).append(slot)
    twins = {}
    for slot in theirs:
        if slot.is_new and not slot.versions[TARGET] and waiting.get(mark(slot)):
            twins[slot] = twin = waiting[mark(slot)].pop(0)
            twin.versions[BRANCH] = slot.versions[BRANCH]
    return twins


def _woven(ours: Sequence[Slot], theirs: Sequence[Slot], shared: set[Slot]) -> list[Slot]:
    """Before each item that both have, first the target's own and then the branch's."""
    runs: dict[Slot | None, tuple[list[Slot], list[Slot]]] = {}
    for side, slots in enumerate((ours, theirs)):
        run: list[Slot] = []
        for slot in (*slots, None):
            if slot is None or slot in shared:
                runs.setdefault(slot, ([], []))[side].extend(run)
                run = []
            else:
                run.append(slot)
    return [s for end, pair in runs.items() for s in (*_stacked(*pair), end) if s is not None]


def _stacked(ours: list[Slot], theirs: list[Slot]) -> list[Slot]:
    if not (ours and theirs):
        return ours or theirs
    for run in (ours, theirs):
        # One side has put the list in brackets, to spread it over lines.
        if run[0].node.kind == "(":
            return [run[0], *_stacked(*(r[1:] if r is run else r for r in (ours, theirs)))]
        if run[-1].node.kind == ")":
            return [*_stacked(*(r[:-1] if r is run else r for r in (ours, theirs))), run[-1]]
    if not all(slot.item.is_entry and slot.node.stacks for slot in (*ours, *theirs)):
        raise Conflict
    if ours[-1].node.leans and not all(slot.node.leans for slot in theirs):
        raise Conflict
    heads = [
        list(takewhile(lambda s: s.node.is_preamble or s.node.is_import, run))
        for run in (ours, theirs)
    ]
    return [*heads[0], *heads[1], *ours[len(heads[0]) :], *theirs[len(heads[1]) :]]


def _sorted_among(
    slots: list[Slot], runs: Sequence[list[Slot]], old: _Around, is_set: bool
) -> list[Slot]:
    """In order, if each side's run is in order among its neighbours, up to a blank line."""
    listed = [slot for slot in slots if slot.item.is_entry]
    if not listed:
        return slots
    before, after = (list(takewhile(lambda s: s.node.sort_key is not None, each)) for each in old)
    if old[1] and _opens_group(old[1][0]):
        before, after = ([], after) if _opens_group(listed[0]) else (before, [])
    before = before[: next((n + 1 for n, s in enumerate(before) if _opens_group(s)), None)][::-1]
    after = after[:1] + list(takewhile(lambda slot: not _opens_group(slot), after[1:]))
    is_free = is_set or all(slot.node.is_import for slot in listed)
    if not is_free and len(before) + len(after) < _SORTED_ON_PURPOSE:
        return slots
    sides = ([*before, *(slot for slot in run if slot.item.is_entry), *after] for run in runs)
    return _sorted(slots, _collation(*sides))


def _opens_group(slot: Slot) -> bool:
    return slot.item.gap.count("\n") > 1


def _collation(*runs: Sequence[Slot | Item]) -> Callable[[str], Any] | None:
    """An order in which each of the runs is sorted."""
    keys = [[each.node.sort_key for each in run] for run in runs]
    known = [[key for key in run if key is not None] for run in keys]
    if keys != known or max(map(len, known)) < 2:
        return None
    for collation in _COLLATIONS:
        if all(a <= b for run in known for a, b in pairwise(map(collation, run))):
            return collation
    return None


def _once_each(slots: list[Slot], is_set: bool) -> list[Slot]:
    """What both sides have added or moved, to different places, stands at the first of them."""
    counts = Counter(slots)
    for slot, count in counts.items():
        is_moved_apart = count > 1 and not (slot.is_new or slot.is_removed)
        if is_moved_apart and not (is_set or slot.node.is_import):
            raise Conflict
    return list(counts)


def _refuse_regrouping(slots: Sequence[Slot]) -> None:
    """One side has given a `case` a body or taken it away, and the other is at work beside it."""
    for place, slot in enumerate(slots):
        base = slot.versions[BASE]
        for own, other in ((TARGET, BRANCH), (BRANCH, TARGET)):
            item = slot.versions[own]
            if base and item and item.node.leans != base.node.leans:
                nearby = slots[max(place - 2, 0) : place + 3]
                if any(
                    _text(each, other) not in (_text(each, BASE), _text(each, own))
                    for each in nearby
                ):
                    raise Conflict


def _text(slot: Slot, side: int) -> str | None:
    item = slot.versions[side]
    return item.node.text if item else None


def _sorted_like(sides: Sides[Parts], slots: list[Slot]) -> list[Slot]:
    """In order, if both sides are, or if one of them has sorted what the base had not."""
    base, target, branch = (parts.entries for parts in sides)
    collation = _collation(target, branch)
    if not collation and len(base) >= _SORTED_ON_PURPOSE and not _collation(base):
        collation = _collation(target) or _collation(branch)
    has_sections = any(slot.node.kind == COMMENT for slot in slots[1:-1])
    return slots if has_sections else _sorted(slots, collation)


def _sorted(slots: list[Slot], collation: Callable[[str], Any] | None) -> list[Slot]:
    """Brackets and loose comments keep their places."""
    listed = [slot for slot in slots if slot.item.is_listed]
    if collation is None or any(slot.node.sort_key is None for slot in listed):
        return slots
    in_order = iter(sorted(listed, key=lambda slot: collation(slot.node.sort_key or "")))
    return [next(in_order) if slot.item.is_listed else slot for slot in slots]
