"""What a repository's queues have done: counts, waits, renumberings and rejections."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from queues.engine.pipeline.merged_files import MERGED_CODES
from queues.models import Entry, Verification
from queues.states import State
from registry.models import Repository

_SPANS = 24
_MOST_HOT_FILES = 10
# Entries from before the ladder have only the last.
_MERGED = (*MERGED_CODES, "insertions_merged")


@dataclass(frozen=True)
class Waits:
    count: int
    median_seconds: float | None
    longest_seconds: float | None
    p90_seconds: float | None = None
    p99_seconds: float | None = None


@dataclass(frozen=True)
class LandedAllocation:
    entry: int
    branch: str
    old: str
    new: str


@dataclass(frozen=True)
class NamespaceReport:
    landed: int
    # From submission until an entry was first staged.
    waits: Waits
    # From submission until it landed.
    landing_times: Waits
    allocations: list[LandedAllocation]
    # Of the entries that landed: how many proofs had each status.
    proofs: dict[str, int]
    # Why the latest proof that did not pass in full did not.
    unproved: str | None


@dataclass(frozen=True)
class Rejection:
    entry: int
    branch: str
    code: str
    message: str
    hint: str


@dataclass(frozen=True)
class Override:
    entry: int
    branch: str
    state: str
    emergency: bool
    waived: list[str]
    # Who, and why.
    reason: str


@dataclass(frozen=True)
class Span:
    """One of the timeline's equal parts, and how many entries ended in it."""

    start: datetime
    landed: int
    rejected: int


@dataclass(frozen=True)
class HotFile:
    path: str
    # Entries that landed with a conflict in it merged, and that were rejected for one.
    merged: int
    rejected: int


@dataclass(frozen=True)
class Report:
    repository: str
    landed: int
    rejected: int
    cancelled: int
    superseded: int
    live: int
    # Migrations that landed under another number than their author's.
    renumbered: int
    verifications: int
    namespaces: dict[str, NamespaceReport]
    rejections: list[Rejection]
    overrides: list[Override] = field(default_factory=list)
    # In shadow mode.
    would_land: int = 0
    rejected_by_cause: dict[str, int] = field(default_factory=dict)
    # Files that were merged beyond git.
    conflicts_merged: int = 0
    # Live entries' verifications are left out, since their landings are still to come.
    verifications_per_landing: float | None = None
    timeline: list[Span] = field(default_factory=list)
    # Landings that a force-push has since taken off the target. `landed` leaves them out.
    rewound: int = 0
    # Of the verifications: those that several entries shared, and those of a failed batch's parts.
    batches: int = 0
    failed_batches: int = 0
    largest_batch: int = 0
    bisections: int = 0
    # Those that conflict most.
    hot_files: list[HotFile] = field(default_factory=list)


def report_on(
    repository: Repository,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    run: str = "",
) -> Report:
    chosen = {"submitted_at__gte": since, "submitted_at__lt": until, "run": run}
    rows = Entry.objects.filter(queue__target__repository=repository).select_related(
        "candidate", "outcome"
    )
    rows = rows.filter(**{name: value for name, value in chosen.items() if value})
    entries = list(rows.defer("changed_paths", "findings").order_by("outcome__ended_at", "pk"))
    merged = _paths_with(rows.landed(), _MERGED)
    left = _paths_with(rows.filter(state=State.REJECTED), ["conflict"])
    hottest = sorted((merged + left).items(), key=lambda pair: (-pair[1], pair[0]))
    verifications = sum(entry.verifications for entry in entries)
    spent = sum(entry.verifications for entry in entries if not entry.is_live)
    causes = (
        entry.reason["code"] for entry in entries if entry.reason and entry.state == State.REJECTED
    )
    states = Counter(entry.state for entry in entries)
    landed = [entry for entry in entries if _is_on_target(entry)]
    allocations = [item for entry in landed for item in entry.allocations]
    names = {lane for entry in entries for lane in entry.lanes}
    names |= {item["namespace"] for item in allocations}
    return Report(
        repository=repository.name,
        landed=len(landed),
        rejected=states[State.REJECTED],
        cancelled=states[State.CANCELLED],
        superseded=states[State.SUPERSEDED],
        live=sum(entry.is_live for entry in entries),
        renumbered=sum(item["old"] != item["new"] for item in allocations),
        verifications=verifications,
        namespaces={name: _namespace(name, entries) for name in sorted(names)},
        rejections=[
            Rejection(entry.pk, entry.branch, **(entry.reason or {}))
            for entry in entries
            if entry.state == State.REJECTED
        ],
        overrides=[
            Override(
                entry.pk,
                entry.branch,
                entry.state,
                entry.is_emergency,
                entry.waived,
                entry.override,
            )
            for entry in entries
            if entry.is_emergency or entry.waived
        ],
        would_land=states[State.WOULD_LAND],
        rejected_by_cause=dict(Counter(causes).most_common()),
        conflicts_merged=merged.total(),
        hot_files=[
            HotFile(path, merged[path], left[path]) for path, _ in hottest[:_MOST_HOT_FILES]
        ],
        verifications_per_landing=round(spent / len(landed), 2) if landed else None,
        timeline=_timeline(entries),
        rewound=states[State.LANDED] - len(landed),
        **_batch_counts(repository, {entry.pk for entry in entries}),
    )


def _paths_with(entries: QuerySet[Entry], codes: Sequence[str]) -> Counter[str]:
    """For each file, how many entries have a finding on it with one of these codes."""
    tests = (Q(findings__contains=[{"code": code}]) for code in codes)
    rows = entries.filter(Q(*tests, _connector=Q.OR)).values_list("findings", flat=True)
    return Counter(
        path
        for findings in rows.iterator(chunk_size=100)
        for path in {found["path"] for found in findings if found["code"] in codes} - {"", "."}
    )


def _batch_counts(repository: Repository, entry_ids: set[int]) -> dict[str, Any]:
    rows = Verification.objects.filter(queue__target__repository=repository).exclude(sha="")
    shared = rows.filter(Q(batch__len__gt=1) | Q(bisects__isnull=False))
    runs = [run for run in shared.only("batch", "bisects", "failure") if run.batch[-1] in entry_ids]
    batches = [run for run in runs if not run.is_bisection]
    return {
        "batches": len(batches),
        "failed_batches": sum(run.failure is not None for run in batches),
        "largest_batch": max((len(run.batch) for run in batches), default=0),
        "bisections": len(runs) - len(batches),
    }


def _is_on_target(entry: Entry) -> bool:
    return entry.state == State.LANDED and not entry.rewound_at


def _namespace(name: str, entries: Sequence[Entry]) -> NamespaceReport:
    def is_concerned(entry: Entry) -> bool:
        # Under strict isolation, the lane does not tell the namespace.
        return name in entry.lanes or any(item["namespace"] == name for item in entry.allocations)

    concerned = list(filter(is_concerned, entries))
    landed = [entry for entry in concerned if _is_on_target(entry)]
    proofs = [
        p for e in landed if e.candidate for p in e.candidate.proofs if p["namespace"] == name
    ]
    return NamespaceReport(
        proofs=dict(Counter(proof["status"] for proof in proofs)),
        unproved=next((p["detail"] for p in reversed(proofs) if p["status"] != "passed"), None),
        landed=len(landed),
        waits=_waits([(entry.submitted_at, entry.first_staged_at) for entry in concerned]),
        landing_times=_waits([(entry.submitted_at, entry.ended_at) for entry in landed]),
        allocations=[
            LandedAllocation(entry.pk, entry.branch, item["old"], item["new"])
            for entry in landed
            for item in entry.allocations
            if item["namespace"] == name
        ],
    )


def _waits(spans: Sequence[tuple[datetime, datetime | None]]) -> Waits:
    seconds = [(end - start).total_seconds() for start, end in spans if end is not None]
    if not seconds:
        return Waits(0, None, None)
    seconds.sort()
    high = (seconds[math.ceil(share * len(seconds)) - 1] for share in (1, 0.9, 0.99))
    return Waits(len(seconds), *(round(value, 1) for value in (statistics.median(seconds), *high)))


def _timeline(entries: Sequence[Entry]) -> list[Span]:
    shown = (State.LANDED, State.REJECTED)
    ends = [
        (entry.ended_at, entry.state)
        for entry in entries
        if entry.ended_at and entry.state in shown and not entry.rewound_at
    ]
    if not ends:
        return []
    first = min(entry.submitted_at for entry in entries)
    length = max((ends[-1][0] - first) / (_SPANS - 1), timedelta(seconds=1))
    counts = Counter(((at - first) // length, state) for at, state in ends)
    return [
        Span(first + at * length, *(counts[at, state] for state in shown))
        for at in range(max(at for at, _state in counts) + 1)
    ]
