"""Where a branch's new migrations go in the target's graph. Only names, and no files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from queues.engine.findings import Finding, Rejected, listing

Parents = Mapping[str, Sequence[str]]


class Link(NamedTuple):
    """A parent. A new migration and one of the target's may have the same name."""

    name: str
    is_new: bool


# For each new migration, in order: from each parent as written (None for none) to its new one.
Plan = dict[str, dict[str | None, Link]]


def tips(parents: Parents) -> list[str]:
    return sorted(parents.keys() - {parent for each in parents.values() for parent in each})


def cycle_in(parents: Parents) -> list[str]:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def in_order(parents: Parents) -> list[str]:
    """Parents first, and otherwise by name."""
    sorter = TopologicalSorter({n: [p for p in own if p in parents] for n, own in parents.items()})
    sorter.prepare()
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return order


def plan(
    new: Parents,
    *,
    tip_after: Callable[[str | None], str | None],
    base_tips: Collection[str],
    landed_as: Mapping[str, str],
    standalone: Collection[str] = (),
) -> Plan:
    """`tip_after` gives the target's tip on an old parent's line. `standalone` start a line."""
    # The gate misses one that is its own parent, and any circle in a graph that it cannot read.
    if cycle := cycle_in(new):
        message = f"The parents of {listing(dict.fromkeys(cycle))} form a circle."
        raise Rejected(Finding("dependency_cycle", message, "Correct them, and submit again."))
    has_merge = any(len(parents) > 1 for parents in new.values())
    links: Plan = {}
    line_of: dict[str, object] = {}
    last_on: dict[object, str] = {}
    for name in in_order(new):
        own = links[name] = {}
        for parent in new[name]:
            landed = landed_as.get(parent, parent)
            # The author has joined forks, and that shape stands. Only its footing moves.
            moved = tip_after(landed) if has_merge and parent in base_tips else None
            own[parent] = Link(parent, True) if parent in new else Link(moved or landed, False)
        written = next(iter(new[name]), None)
        if has_merge or name in standalone:
            line_of[name] = Link(name, True)
        elif written in new:
            line_of[name] = line_of[str(written)]
        else:
            line_of[name] = tip = tip_after(own[written].name if written else None)
            own |= {written: Link(tip, False)} if tip else {}
        if previous := last_on.get(line_of[name]):
            own[written] = Link(previous, True)
        last_on[line_of[name]] = name
    return links
