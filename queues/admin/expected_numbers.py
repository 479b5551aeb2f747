"""The numbers that queued entries will get, if all that is ahead of them lands."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence

from queues.admin.mirrors import last_layout
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Namespace
from queues.landing import ledger
from queues.models import Entry, Queue, Reservation


def expected_numbers(queue: Queue, in_line: Sequence[Entry]) -> dict[int, list[str]]:
    """By entry. It says nothing where numbers are times, or where some are reserved for good."""
    wanted = {name for entry in in_line if not entry.candidate for name in entry.namespaces}
    final = queue.reservations.filter(final=True).exclude(state=Reservation.State.LANDED)
    wanted -= set(final.values_list("namespace", flat=True))
    if not wanted or (found := last_layout(queue)) is None or found.tree is None:
        return {}
    paths = queue.entries.live().filter(candidate=None).only("queue", "changed_paths").in_bulk()
    expected = defaultdict(list)
    for namespace in (one for one in found.layout.namespaces if one.name in wanted):
        bodies = namespace.bodies(found.tree)
        taken = _numbers(namespace, bodies)
        if any(map(numbers.is_time, taken)):
            continue
        for entry in (entry for entry in in_line if namespace.name in entry.namespaces):
            staged = ledger.numbers_of(entry.allocations)
            taken += [number for name, number in staged if name == namespace.name]
            added = set(paths[entry.pk].paths) - bodies if entry.pk in paths else set()
            for own in _numbers(namespace, added):
                taken.append(numbers.next_version(own, taken))
                expected[entry.pk].append(taken[-1])
    return expected


def _numbers(namespace: Namespace, paths: Iterable[str]) -> list[str]:
    numbered = filter(namespace.with_any_number, paths)
    found = {numbers.number_of(posixpath.basename(path)) for path in numbered}
    return sorted(found - {""}, key=int)
