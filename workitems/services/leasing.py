"""What an agent does to an item. Holder, fence and expiry are checked after the row is locked."""

import re
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models.functions import Now

from accounts import clock
from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict, Refusal
from accounts.jsontext import same_json
from accounts.models import Role
from registry.ownership.maintainer_selectors import require_fit_for_work
from registry.remotes.mirror import is_branch_name
from registry.selectors import repository_id_of
from workitems import store
from workitems.contracts import Contract
from workitems.models import Callback, ItemState, Lease, WorkItem
from workitems.overlaps import LiveWork
from workitems.services import states
from workitems.store import InLine, LeaseRow, Locked

DEFAULT_TTL = 300
# However often it is renewed, so that an agent stuck in a loop gives the item up in the end.
LONGEST_LEASE = timedelta(days=1)
# How many items "the next" is chosen from.
_CHOICE = 50

Answer = dict[str, Any]

# The caller's transaction is the one that matters, and a savepoint would cost two round trips.
atomic = transaction.atomic(savepoint=False)


@atomic
def claim(actor: Actor, item_id: int, ttl: float = DEFAULT_TTL) -> Answer | Refusal:
    """A refusal is returned, not raised, so that an expiry found on the way is still recorded."""
    require_fit_for_work(actor)
    item = states.lock(actor, item_id, Role.AGENT, to="claim work")
    _expire(item)
    if _is_free_for(actor, item):
        return _grant(actor, item, ttl, LiveWork(item.repository_id))
    if item.kept_for:
        hint = "Claim the next ready item instead."
        return Conflict(states.describe_keeping(item), hint, code="lease_conflict")
    if item.state == ItemState.LEASED and item.lease:
        message = f"{item.task_id} is leased until {clock.written(item.lease.expires_at)}."
        return Conflict(message, "Claim the next ready item instead.", code="lease_conflict")
    hint = f"Run `factoryops work show {item.id}`."
    return Conflict(f"{item.task_id} is {item.state}, not ready.", hint, code="not_ready")


@atomic
def claim_next(actor: Actor, repository: str, ttl: float = DEFAULT_TTL) -> Answer | None:
    actor.require(Role.AGENT, to="claim work", repository=repository)
    require_fit_for_work(actor)
    repository_id = repository_id_of(actor, repository)
    live = LiveWork(repository_id)
    preferred = _preferred(store.next_in_line(repository_id, actor.account.pk, most=_CHOICE), live)
    while item := store.lock_next(repository_id, actor.account.pk, preferred):
        _expire(item)
        if _is_free_for(actor, item):
            return _grant(actor, item, ttl, live)
    return None


@atomic
def renew(actor: Actor, item_id: int, fence: int, ttl: float | None = None) -> Answer:
    item = states.lock(actor, item_id, Role.AGENT, to="renew a lease")
    if item.state == ItemState.CANCELLED and item.lease and _is_own(actor, item.lease, fence):
        reason = WorkItem.objects.values_list("reason", flat=True).get(pk=item.id)
        return _terms(item, fence, item.now) | {"cancelled": True, "reason": reason}
    lease = require_lease(actor, item, fence)
    wanted = item.now + timedelta(seconds=ttl or lease.ttl)
    store.extend_lease(lease, expires_at := min(wanted, lease.claimed_at + LONGEST_LEASE))
    return _terms(item, fence, expires_at) | {"cancelled": False, "reason": None}


@atomic
def release(
    actor: Actor,
    item_id: int,
    fence: int,
    *,
    failed: bool = False,
    reason: str = "",
    branch: str = "",
    commit: str = "",
    max_attempts: int | None = None,
) -> Answer:
    item = states.lock(actor, item_id, Role.AGENT, to="release a lease")
    require_lease(actor, item, fence)
    store.end_lease(item, "released", **_whereabouts({"branch": branch, "commit": commit}))
    message = f"Released by {actor.name}" + (f": {reason}" if reason else ".")
    why = {"code": "released", "message": message, "hint": ""}
    states.send_back(
        item,
        actor,
        why,
        filed_as="released",
        has_failed=failed,
        max_attempts=max_attempts,
        fence=fence,
    )
    return _standing(item)


@atomic
def block(actor: Actor, item_id: int, fence: int, *, state: str, detail: str = "") -> Answer:
    item = states.lock(actor, item_id, Role.AGENT, to="give up work")
    require_lease(actor, item, fence)
    allowed = Contract.model_validate(WorkItem.objects.get(pk=item.id).contract).terminal_gap_states
    if state not in allowed:
        listed = ", ".join(allowed) or "none"
        raise Refusal(
            f"{state!r} is not one of the contract's `terminal_gap_states`: {listed}.",
            "Give up in one of those, or release the lease so that someone else can try.",
            code="unknown_gap_state",
        )
    store.end_lease(item, "blocked")
    hint = f"Revise the contract, or run `factoryops work reopen {item.id}`."
    states.move(item, ItemState.BLOCKED, actor, {"code": state, "message": detail, "hint": hint})
    return _standing(item)


@atomic
def call_back(
    actor: Actor, item_id: int, fence: int, *, sequence: int, kind: str, payload: Any
) -> Answer:
    item = states.lock(actor, item_id, Role.AGENT, to="call back")
    lease = require_lease(actor, item, fence)
    expected = lease.callback_head + 1
    answer = {"work_item": item.id, "fence": fence, "sequence": sequence}
    if sequence == expected:
        store.append_callback(lease, kind, payload, **_whereabouts(payload))
        told = {"sequence": sequence, "kind": kind, "payload": payload}
        states.note(item, "called_back", actor, fence=fence, **told)
        return answer | {"repeat": False}
    first = Callback.objects.filter(lease=lease.id, sequence=sequence).first()
    if first and first.kind == kind and same_json(first.payload, payload):
        return answer | {"repeat": True}
    wrong = "has been sent, with other content" if first else "is out of turn"
    message = f"Callback {sequence} {wrong}. The next is {expected}."
    raise Conflict(message, f"Send number {expected}.", code="out_of_sequence", expected=expected)


def require_lease(actor: Actor, item: Locked, fence: int) -> LeaseRow:
    lease = item.lease
    if lease and _is_own(actor, lease, fence) and not lease.ending and lease.expires_at > item.now:
        return lease
    own = Lease.objects.filter(item=item.id, fence=fence, holder=actor.account).first()
    ending = (own.ending or "expired") if own else None
    why = f"has ended: {ending}" if own else f"is not {actor.name}'s"
    message = f"The lease on {item.task_id} with fence {fence} {why}."
    hint = "Stop, and claim again."
    if item.kept_for == actor.account.pk and lease:
        hint = f"{states.describe_keeping(item)} Submit with fence {lease.fence}, or claim again."
    raise Conflict(message, hint, code="lease_lost", ending=ending)


def expire_leases() -> None:
    """Only so that lists are up to date: a claim takes an expired item without this."""
    due = Lease.objects.filter(ended_at=None, expires_at__lte=Now()).values_list("item", flat=True)
    for item_id in due[:1000]:
        with transaction.atomic():
            _expire(states.lock_for_service(item_id))


def _is_free_for(actor: Actor, item: Locked) -> bool:
    return item.state == ItemState.READY and item.kept_for in (None, actor.account.pk)


def _is_own(actor: Actor, lease: LeaseRow, fence: int) -> bool:
    return lease.fence == fence and lease.holder_id == actor.account.pk


def _expire(item: Locked) -> None:
    if (lease := item.lease) and not lease.ending and lease.expires_at <= item.now:
        store.end_lease(item, "expired")
        reason = {"code": "expired", "message": f"Lease {lease.fence} expired.", "hint": ""}
        states.send_back(item, SERVICE, reason, filed_as="expired", has_failed=True)


def _preferred(line: list[InLine], live: LiveWork) -> list[int]:
    """The claimant's own rejected work, then what overlaps nothing."""
    # Going by ids bounds how often the oldest can be passed over.
    near = (one for one in line if one.id < line[0].id + _CHOICE)
    clear = (one.id for one in near if live.is_clear_of(one.allowed, one.forbidden))
    # A few, as others may be claiming the first this moment.
    return [*(one.id for one in line if one.is_kept), *islice(clear, 4)]


def _grant(actor: Actor, item: Locked, ttl: float, live: LiveWork) -> Answer:
    earlier, handover = item.lease, store.handover(item)
    lease = store.add_lease(item, actor.account.pk, ttl, item.now + timedelta(seconds=ttl))
    states.move(item, ItemState.LEASED, actor, fence=lease.fence)
    previous = earlier and {
        "fence": earlier.fence,
        "ending": earlier.ending,
        **(handover["work"] or {"branch": None, "commit": None}),
        "last_callback": handover["last_callback"],
        "rejection": handover["rejection"],
    }
    task = {
        "task_id": item.task_id,
        "contract": handover["contract"],
        "payload": handover["payload"],
        "overlaps": live.overlapping(item.id, handover["contract"]),
    }
    return _terms(item, lease.fence, lease.expires_at) | task | {"previous": previous}


def _terms(item: Locked, fence: int, expires_at: datetime) -> Answer:
    return {"work_item": item.id, "fence": fence, "expires_at": expires_at}


def _standing(item: Locked) -> Answer:
    return {"id": item.id, "task_id": item.task_id, "state": item.state}


def _whereabouts(payload: Any) -> dict[str, str]:
    """A payload is the caller's own, so these are taken from it only if they look right."""
    given = payload if isinstance(payload, dict) else {}
    branch, commit = given.get("branch"), given.get("commit") or given.get("head_sha")
    is_branch = isinstance(branch, str) and len(branch) <= 255 and is_branch_name(branch)
    is_commit = isinstance(commit, str) and re.fullmatch(r"[0-9a-f]{7,64}", commit)
    return {"branch": str(branch) if is_branch else "", "commit": str(commit) if is_commit else ""}
