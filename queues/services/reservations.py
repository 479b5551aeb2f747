"""Reserve, renew and release. `prepare` asks the remote, and `reserve` then only writes."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Max
from django.db.models.functions import Now

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict, NotAllowed, Refusal
from accounts.models import Role
from queues.engine.kinds import numbers
from queues.landing import ledger, scheduling, tracking
from queues.landing.layouts import TargetLayout
from queues.models import Queue, Reservation, queue_for
from queues.states import State
from registry.ownership.maintainer_selectors import require_fit_for_work
from registry.remotes.tree import Tree
from registry.selectors import find_repository, find_target

Type = Reservation.Type
ACTIVE = Reservation.State.ACTIVE
DEFAULT_TTL = {Type.NUMBER: 86_400, Type.HOLD: 600}


@dataclass(frozen=True)
class Wanted:
    queue: Queue
    namespace: str
    type: Type
    ttl: float
    highest_on_target: str
    is_final: bool


def prepare(
    actor: Actor,
    *,
    repository: str,
    namespace: str,
    type: str,
    ttl: float | None = None,
    target: str | None = None,
) -> Wanted:
    actor.require(Role.AGENT, to="reserve", repository=repository)
    queue = queue_for(find_target(find_repository(actor, repository), target))
    with tracking.remote_of(queue) as mirror:
        tip = tracking.refresh(queue, mirror)
        found = TargetLayout.at(mirror.git, tip)
        known = {namespace.name: namespace for namespace in found.layout.namespaces}
        if namespace not in known:
            raise Refusal(
                f"{queue} has no namespace {namespace!r}. It has: {', '.join(known) or 'none'}.",
                found.problem,
                code="unknown_namespace",
            )
        highest = known[namespace].highest_number(Tree(mirror.git, tip))
    if highest is None and type == Type.NUMBER:
        message = f"The {known[namespace].kind} namespace {namespace} has no numbers to reserve."
        raise Refusal(message, "Take a hold on it instead.", code="no_numbers")
    kind, is_final = Type(type), known[namespace].are_numbers_final
    return Wanted(queue, namespace, kind, ttl or DEFAULT_TTL[kind], highest or "", is_final)


def reserve(actor: Actor, wanted: Wanted) -> Reservation:
    with scheduling.changing(wanted.queue.pk) as queue:
        require_fit_for_work(actor)
        _expire(queue)
        alike = queue.reservations.filter(namespace=wanted.namespace, type=wanted.type)
        terms: dict[str, Any] = {}
        if wanted.type == Type.HOLD:
            _require_free(actor, queue, wanted.namespace)
        else:
            # Above those that have expired too: their holders may not know it yet.
            given = list(alike.order_by("-number").values_list("value", flat=True)[:1])
            given += ledger.numbers_in_flight(queue, wanted.namespace) if wanted.is_final else []
            value = numbers.following(numbers.highest([wanted.highest_on_target, *given]) or "0")
            terms = {"value": value, "number": int(value), "final": wanted.is_final}
        reservation = queue.reservations.create(
            namespace=wanted.namespace,
            type=wanted.type,
            holder=actor.account,
            fence=(alike.aggregate(last=Max("fence"))["last"] or 0) + 1,
            ttl=wanted.ttl,
            expires_at=clock.now() + timedelta(seconds=wanted.ttl),
            **terms,
        )
        _note(reservation, "made", actor)
    return reservation


def renew(
    actor: Actor, reservation: Reservation, fence: int | None = None, ttl: float | None = None
) -> Reservation:
    _require_control(actor, reservation, others=Role.ADMIN)
    with scheduling.changing(reservation.queue_id) as queue:
        reservation = _live(queue, reservation, fence)
        reservation.expires_at = clock.now() + timedelta(seconds=ttl or reservation.ttl)
        reservation.save(update_fields=["expires_at"])
    return reservation


def release(
    actor: Actor, reservation: Reservation, fence: int | None = None, reason: str = ""
) -> Reservation:
    _require_control(actor, reservation, others=Role.DISPATCHER)
    with scheduling.changing(reservation.queue_id) as queue:
        reservation = _live(queue, reservation, fence)
        _end(reservation, Reservation.State.RELEASED, actor, reason)
    return reservation


def release_all(actor: Actor, queue: Queue, reason: str, *, holder: int | None = None) -> None:
    """The queue must be locked."""
    active = queue.reservations.filter(state=ACTIVE)
    for reservation in active.filter(holder=holder) if holder else active:
        _end(reservation, Reservation.State.RELEASED, actor, reason)


def expire_reservations() -> None:
    due = Reservation.objects.filter(state=ACTIVE, expires_at__lte=Now())
    for queue_id in set(due.values_list("queue", flat=True)):
        with scheduling.changing(queue_id) as queue:
            _expire(queue)


def _expire(queue: Queue) -> None:
    for reservation in queue.reservations.filter(state=ACTIVE, expires_at__lte=clock.now()):
        _end(reservation, Reservation.State.EXPIRED, SERVICE)


def _end(
    reservation: Reservation, state: Reservation.State, actor: Actor, reason: str = ""
) -> None:
    change = audit.change("state", reservation.state, state)
    reservation.state = state
    reservation.save(update_fields=["state"])
    _note(reservation, state, actor, reason=reason, **change)


def _live(queue: Queue, reservation: Reservation, fence: int | None) -> Reservation:
    live = queue.reservations.filter(pk=reservation.pk, state=ACTIVE, expires_at__gt=clock.now())
    if fence not in (None, reservation.fence) or not (found := live.first()):
        message = f"{reservation} has ended, or that is not its fence."
        raise Conflict(message, "Reserve again.", code="lease_lost")
    return found


def _require_free(actor: Actor, queue: Queue, namespace: str) -> None:
    for hold in queue.reservations.filter(namespace=namespace, type=Type.HOLD, state=ACTIVE):
        message = f"{hold.holder} holds {namespace} until {hold.expires_at:%H:%M:%S} UTC."
        raise Conflict(message, "Try again then.", code="lease_conflict", retryable=True)
    # Its push may already be on its way, and no hold could stop that.
    landing = queue.entries.filter(state=State.LANDING, namespaces__contains=[namespace])
    for entry in landing.exclude(submitter=actor.account):
        message = f"{entry} is being pushed to {namespace}."
        raise Conflict(message, "Try again in a moment.", code="lease_conflict", retryable=True)


def _require_control(actor: Actor, reservation: Reservation, *, others: Role) -> None:
    actor.require(
        Role.AGENT, to="change a reservation", repository=reservation.queue.repository_name
    )
    if reservation.holder != actor.user and not actor.has(others):
        raise NotAllowed(f"{reservation} belongs to {reservation.holder}.")


def _note(reservation: Reservation, what: str, actor: Actor, **more: Any) -> None:
    facts = {name: getattr(reservation, name) for name in ("namespace", "type", "value", "fence")}
    subject, repository = reservation.subject, reservation.queue.repository_name
    audit.record(actor, f"reservation.{what}", subject, repository=repository, **facts, **more)
