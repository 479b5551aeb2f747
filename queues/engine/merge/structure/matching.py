"""Tell which of a side's items are the base's, whether or not the side has edited them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import (
    COMMENT,
    Conflict,
    Item,
    Node,
    Order,
    Parts,
    has_same_comments,
    same,
    same_item,
    set_loose,
)

# The place of an item in the base, and its place in the side.
Pair = tuple[int, int]

_EDITED = 0.5
_RENAMED = 0.8
# These bound the work on a long run of items that have no names and look alike.
_MOST_TEXTS_COMPARED = 2_500_000
_MOST_WORDS_COMPARED = 10_000


def pair_up(base: Parts, side: Parts) -> tuple[list[Pair], list[Pair]]:
    """The items that have stayed in order, and those that the side has moved."""
    old, new = base.items, side.items
    if base.order is Order.FIXED and _kinds(old) == _kinds(new):
        return [(place, place) for place in range(len(old))], []
    places = _unique(old)
    known = [(places[mark], place) for mark, place in _unique(new).items() if mark in places]
    anchors = _longest_rising(known)
    moved = [
        (was, now)
        for was, now in sorted(set(known) - set(anchors))
        if old[was].is_entry and (old[was].node.name or same_item(old[was], new[now]))
    ]
    gone, come = {was for was, _ in moved}, {now for _, now in moved}
    kept = list(anchors)
    for before, after in stretches(anchors, len(old), len(new)):
        olds, news = [i for i in before if i not in gone], [i for i in after if i not in come]
        found = _by_likeness([old[i] for i in olds], [new[i] for i in news], base.order)
        kept += [(olds[was], news[now]) for was, now in found]
    return sorted(kept), moved


def stretches(pairs: Sequence[Pair], old_size: int, new_size: int) -> Iterator[tuple[range, range]]:
    """What lies between the pairs, in the base and in the side."""
    for (was, now), (next_was, next_now) in pairwise([(-1, -1), *pairs, (old_size, new_size)]):
        if next_was > was + 1 or next_now > now + 1:
            yield range(was + 1, next_was), range(now + 1, next_now)


def only_adds(base: Node, side: Node) -> bool:
    """Whether the side has inserted whole entries, and done nothing else."""
    if base.text == side.text:
        return True
    if base.kind != side.kind or base.parts is None or side.parts is None:
        return same(base, side)
    before, after, _ = with_headings_loose(Sides(base.parts, side.parts, side.parts))
    old, new = before.items, after.items
    kept, _ = pair_up(before, after)
    added = (new[place] for _, run in stretches(kept, len(old), len(new)) for place in run)
    return (
        len(kept) == len(old)
        and all(item.is_entry and item.node.stacks for item in added)
        and all(has_same_comments(old[was], new[now]) for was, now in kept)
        and all(only_adds(old[was].node, new[now].node) for was, now in kept)
    )


def with_headings_loose(sides: Sides[Parts]) -> Sides[Parts]:
    """A comment that stays where it is while the entry beneath it changes heads a group."""

    def owners(parts: Parts) -> dict[str, str]:
        return {i.above.rstrip(): i.node.name or i.node.label for i in parts.entries if i.above}

    def names(parts: Parts) -> set[str]:
        return {item.node.name or item.node.label for item in parts.entries}

    old = owners(sides.base)
    loose = {item.node.text for item in sides.base.items if item.node.kind == COMMENT}
    for parts in sides[1:] if old else ():
        present, known = names(parts), names(sides.base)
        for comment, owner in owners(parts).items():
            was = old.get(comment, owner)
            if was != owner and (was in present or owner in known):
                loose.add(comment)
    return Sides(*(set_loose(parts, loose) for parts in sides)) if loose else sides


def wraps(base: Node, side: Node) -> bool:
    """Whether the base lives on inside the side's node, which only happens to be of its kind."""

    def best_inside(outer: Node) -> float:
        inner, best = [outer], 0.0
        for _ in range(3):
            inner = [item.node for node in inner if node.parts for item in node.parts.items]
            inner = [node for node in inner if 2 * len(node.text) > len(base.text)]
            alike = (node for node in inner if (node.kind, node.name) == (base.kind, base.name))
            best = max([best, *(_likeness(base, node) for node in alike)])
        return best

    inside = best_inside(side)
    return inside > 0 and inside > max(_likeness(base, side), best_inside(base))


def resembles(left: Node, right: Node) -> bool:
    return _likeness(left, right) >= _EDITED


def _kinds(items: Sequence[Item]) -> list[str]:
    return [item.node.kind for item in items]


def _unique(items: Sequence[Item]) -> dict[str, int]:
    marks = [item.node.name or item.node.label or item.node.text for item in items]
    counts = Counter(marks)
    return {mark: place for place, mark in enumerate(marks) if counts[mark] == 1}


def _longest_rising(pairs: Sequence[Pair]) -> list[Pair]:
    ends: list[int] = []
    lengths = []
    for was, _ in pairs:
        lengths.append(length := bisect_left(ends, was))
        ends[length : length + 1] = [was]
    chain, wanted = [], len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chain.append(pair)
            wanted -= 1
    return chain[::-1]


def _by_likeness(old: Sequence[Item], new: Sequence[Item], order: Order) -> list[Pair]:
    if not (old and new):
        return []
    pairs = _by_text(*(["".join(item.node.text.split()) for item in run] for run in (old, new)))
    for before, after in list(stretches(pairs, len(old), len(new))):
        if len(before) == len(after) == 1 and not old[before[0]].is_entry:
            pairs += [(before[0], after[0])] * (not new[after[0]].is_entry)
        elif len(before) * len(after) <= _MOST_WORDS_COMPARED:
            olds, news = ({i: run[i].node for i in r} for run, r in ((old, before), (new, after)))
            pairs += _by_words(olds, news, order)
    return pairs


def _by_text(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    pairs = [(i, i) for i in range(head)]
    pairs += [(len(old) - i, len(new) - i) for i in range(1, tail + 1)]
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    counts = Counter(old)
    if sum(counts[text] for text in new) * min(len(old), 50) > _MOST_TEXTS_COMPARED:
        raise Conflict("too many entries look alike")
    for was, now, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        pairs += [(head + was + i, head + now + i) for i in range(size)]
    return sorted(pairs)


def _by_words(old: dict[int, Node], new: dict[int, Node], order: Order) -> list[Pair]:
    """The most alike first, so long as no two pairs cross."""
    scored = []
    for was, one in old.items():
        for now, other in new.items():
            is_namesake = not set(one.declares).isdisjoint(other.declares)
            is_renamed = (one.name, one.label) != (other.name, other.label) and not is_namesake
            if one.kind != other.kind or (is_renamed and one.name and order is Order.SET):
                continue
            score = _likeness(one, other)
            has_grown = one.words <= other.words and one.parts is not None
            is_plain = is_namesake or (len(old) == len(new) == 1 and (one.label or has_grown))
            if score >= (_RENAMED if is_renamed else 0 if is_plain else _EDITED):
                scored.append((-score, was, now))
    pairs: list[Pair] = []
    for _, was, now in sorted(scored):
        if all((was - other_was) * (now - other_now) > 0 for other_was, other_now in pairs):
            pairs.append((was, now))
    return pairs


def _likeness(left: Node, right: Node) -> float:
    """The share of their words that both have."""
    ours, theirs = left.words, right.words
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total() or 1)
