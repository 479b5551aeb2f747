"""Notice landings that a force-push has taken off the target, and those that have come back.

Their numbers would go to other migrations, so their lanes stop until an administrator has decided.
"""

from collections.abc import Collection, Set
from dataclasses import dataclass
from typing import Any

import pgtrigger
from django.db.models import QuerySet

from accounts import clock
from accounts.queries import compiled_once
from queues.engine.findings import Finding, listing
from queues.landing import pausing, transitions
from queues.models import Entry, EntryOutcome, Queue
from queues.states import State
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror


@dataclass(frozen=True)
class Rewind:
    old_tip: str
    tip: str
    # The ids of the entries whose landings are gone.
    dropped: Collection[int]


def find_dropped(queue: Queue, mirror: Mirror, old_tip: str, tip: str) -> list[int]:
    landed = dict(queue.entries.landed().values_list("pk", "outcome__landed_sha"))
    commits = set(landed.values())
    # What was gone before this is not this rewind's doing.
    before = mirror.git.reachable(commits, tip=old_tip) if mirror.holds(old_tip) else commits
    lost = before - mirror.git.reachable(commits, tip=tip)
    return [entry_id for entry_id, commit in landed.items() if commit in lost]


def find_restored(queue: Queue, git: Git, tip: str, among: Set[str] | None) -> list[int]:
    """It searches only the commits `among`, or with None the whole history."""
    commits = dict(_rewound(queue.pk))
    if commits and among is None:
        among = git.reachable(set(commits.values()), tip=tip)
    return [entry_id for entry_id, commit in commits.items() if commit in (among or ())]


@compiled_once
def _rewound(queue_id: int) -> QuerySet[EntryOutcome, tuple[int, str]]:
    rewound = EntryOutcome.objects.filter(entry__queue=queue_id, rewound_at__isnull=False)
    return rewound.values_list("pk", "landed_sha")


def record(queue: Queue, rewind: Rewind) -> None:
    """The queue must be locked."""
    dropped = list(
        queue.entries.landed()
        .filter(pk__in=rewind.dropped)
        .select_related("outcome")
        .order_by("pk")
    )
    moved = f"{queue.target.branch} was rewound from {rewind.old_tip[:10]} to {rewind.tip[:10]}"
    lost = listing(f"entry {entry.pk}" for entry in dropped) or "no landing"
    message = f"{moved}, which dropped {lost}."
    ids = [entry.pk for entry in dropped]
    transitions.note_queue(
        queue, "rewound", old_tip=rewind.old_tip, tip=rewind.tip, entries=ids, message=message
    )
    for entry in dropped:
        hint = f"Push {rewind.old_tip} back, or land it again with `factoryops retry {entry.pk}`."
        reason = Finding("rewound", f"It landed, but is no longer on the target: {moved}.", hint)
        _mark(entry, "rewound", reason)
    advice = (
        f"To undo that, push {rewind.old_tip} back. Otherwise their numbers are given again, so "
        "first roll back any database that has run their migrations."
    )
    for lane in sorted({lane for entry in dropped for lane in entry.lanes}):
        pausing.pause(queue, lane, f"{message} {advice}")


def record_restored(queue: Queue, entry_ids: Collection[int]) -> None:
    """The queue must be locked."""
    rewound = queue.entries.filter(
        pk__in=entry_ids, state=State.LANDED, outcome__rewound_at__isnull=False
    )
    for entry in rewound.select_related("outcome").order_by("pk"):
        _mark(entry, "restored", None)


def _mark(entry: Entry, action: str, reason: Finding | None) -> None:
    entry.outcome.rewound_at = clock.now() if reason else None
    entry.outcome.save(update_fields=["rewound_at"])
    entry.reason = transitions.as_reason(reason) if reason else None
    # The one thing that can change on an entry that has ended.
    with pgtrigger.ignore("queues.Entry:ended_stays_ended"):
        entry.save(update_fields=["reason"])
    shown: dict[str, Any] = entry.reason or {}
    transitions.note(entry, action, commit=entry.landed_sha, **shown)
