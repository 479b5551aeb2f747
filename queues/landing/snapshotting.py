"""Read what the planner needs. This runs after every change, so it loads columns and no models."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Q, QuerySet

from accounts.queries import compiled_once
from queues.landing import backoff, ledger, shrinking
from queues.landing.planner import order_in_line
from queues.landing.snapshots import EntrySnapshot, QueueSnapshot, VerificationSnapshot
from queues.models import Entry, Pause, Queue, Reservation
from queues.states import State

# So long a batch waits for entries that were in the train, and are being merged again.
_RETURN_WITHIN = timedelta(seconds=10)
_ONLY_IN_LINE = Q(
    state=State.QUEUED,
    placed_at=None,
    claim__enqueued_at=None,
    pending_failure__isnull=True,
    forge_state__wait__isnull=True,
    is_emergency=False,
    is_fetched=True,
    reverts=None,
    protected_paths=[],
) & ~Q(approvals__contains=[{"is_met": False}])
_RUN = "candidate__verification"
# Those that the snapshot has under the last part of their name.
_AS_THEY_ARE = (
    *("id", "branch", "lanes", "submitted_at", "priority", "scopes", "borrowed_lanes", "placed_at"),
    *("candidate", "stacked_on", "lands_with", "overtaken", "is_emergency", "is_fetched"),
    *("claim__not_before", "claim__broken_tip", "claim__enqueued_at", "candidate__train_place"),
)
_COLUMNS = (
    *_AS_THEY_ARE,
    *("state", "submitter", "namespaces", "work_item", "reverts", "left_train_at"),
    *("pending_failure", "protected_paths", "approved_by", "approvals", "forge_state__wait"),
    *("claim__expires_at", "claim__internal_errors", "candidate__fits_tip", "candidate__is_proven"),
    _RUN,
    *(f"{_RUN}__{name}" for name in ("sha", "batch", "stands_on", "failure")),
    *(f"{_RUN}__{name}" for name in ("started_at", "sent_at", "passed_at")),
)


def of_queue(queue: Queue, now: datetime, pauses: Sequence[Pause]) -> QueueSnapshot:
    # In shadow mode nothing lands, so each entry is judged on the target alone.
    is_shadow, policy = queue.target.repository.is_shadow, queue.forge_policy
    return QueueSnapshot(
        *(queue.tip, now, {pause.lane for pause in pauses}),
        window=1 if is_shadow else shrinking.window_now(queue.window or 1, queue.shrinkage),
        is_remote_down=queue.is_remote_down,
        batch=shrinking.batch_now(queue.batch, queue.shrinkage),
        is_carrying=is_shadow or queue.carries_untested,
        check_slots=policy.get("check_slots") if policy.get("checks") and not is_shadow else None,
        passed_at=queue.passed_at,
        sound_at=queue.sound_at,
    )


def of_entries(
    queue: Queue, now: datetime, holds: list[Reservation], *, only_front: bool
) -> list[EntrySnapshot]:
    rows, paths = (_front_rows if only_front else _all_rows)(queue.pk), {}
    if any(row["overtaken"] or row["is_emergency"] for row in rows):
        rivals = queue.entries.live().filter(
            Q(overtaken__gt=0)
            | Q(is_emergency=True)
            | Q(candidate__is_proven=True)
            | Q(candidate__verification__passed_at__isnull=False)
        )
        paths = {one.pk: frozenset(one.paths) for one in rivals.only("queue", "changed_paths")}
    return [_entry(row, now, holds, paths.get(row["id"], frozenset())) for row in rows]


@compiled_once
def _all_rows(queue_id: int) -> QuerySet[Entry, dict[str, Any]]:
    return _columns(Entry.objects.live().filter(queue=queue_id))


@compiled_once
def _front_rows(queue_id: int) -> QuerySet[Entry, dict[str, Any]]:
    """Of those that only stand in the same lanes, the first blocks all that the others would."""
    live = Entry.objects.live().filter(queue=queue_id)
    alike, order = ("lanes", "scopes"), order_in_line(F("submitted_at"), F("priority"), F("pk"))
    first = live.filter(_ONLY_IN_LINE).order_by(*alike, *order).distinct(*alike)
    return _columns(live.filter(~_ONLY_IN_LINE | Q(pk__in=first.values("pk"))))


def _columns(entries: QuerySet[Entry]) -> QuerySet[Entry, dict[str, Any]]:
    rows: QuerySet[Entry, dict[str, Any]] = entries.values(*_COLUMNS)
    return rows


def _entry(
    row: Mapping[str, Any], now: datetime, holds: list[Reservation], paths: frozenset[str]
) -> EntrySnapshot:
    is_recent = row["left_train_at"] is not None and now - row["left_train_at"] < _RETURN_WITHIN
    is_unapproved = row["protected_paths"] and not row["approved_by"]
    has_result = row[f"{_RUN}__passed_at"] or row[f"{_RUN}__failure"]
    return EntrySnapshot(
        **{name.rpartition("__")[2]: row[name] for name in _AS_THEY_ARE},
        state=State(row["state"]),
        is_claimed=(row["claim__expires_at"] or now) > now,
        fits_tip=row["candidate__fits_tip"] or "",
        is_proven=bool(row["candidate__is_proven"]),
        returns_soon=is_recent and not (row["namespaces"] or row["work_item"]),
        verification=_verification(row),
        verified_at=row[f"{_RUN}__passed_at"],
        has_failed=row["pending_failure"] is not None,
        changes_rules=bool(row["protected_paths"]),
        paths=paths,
        needs_approval=is_unapproved or not all(one["is_met"] for one in row["approvals"]),
        is_held=ledger.hold_against(row["submitter"], row["namespaces"], holds) is not None,
        is_given_up=row["claim__internal_errors"] >= backoff.MOST_INTERNAL_ERRORS,
        is_revert=row["reverts"] is not None,
        forge_wait=(row["forge_state__wait"] or {}).get("code", ""),
        is_at_forge=row[f"{_RUN}__sent_at"] is not None and not has_result,
    )


def _verification(row: Mapping[str, Any]) -> VerificationSnapshot | None:
    # Outside the train, a verification only records that there was nothing left to run.
    if row[f"{_RUN}__started_at"] is None:
        return None
    failure = row[f"{_RUN}__failure"]
    since = (failure or {}).get("since")
    return VerificationSnapshot(
        *(row[_RUN], row[f"{_RUN}__batch"], row[f"{_RUN}__stands_on"], row[f"{_RUN}__started_at"]),
        is_assembled=bool(row[f"{_RUN}__sha"]),
        has_failed=failure is not None,
        suspected_at=datetime.fromisoformat(since) if since else None,
    )
