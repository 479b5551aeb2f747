"""Reserve, renew and release. `prepare` asks the remote, and `reserve` then only writes.

The holds on one namespace form a line, in the order of their ids. Only its first is ever active.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Case, Count, Exists, Max, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Now

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict, NotAllowed, Refusal
from accounts.models import Event, Role
from queues.engine.kinds import numbers
from queues.landing import ledger, scheduling, tracking
from queues.landing.layouts import TargetLayout
from queues.models import Entry, Queue, Reservation, queue_for
from queues.models.reservations import LIVE_RESERVATIONS
from queues.states import State
from registry.ownership.maintainer_selectors import require_fit_for_work
from registry.remotes.tree import Tree
from registry.selectors import find_repository, find_target

Type = Reservation.Type
ACTIVE, WAITING = LIVE_RESERVATIONS
DEFAULT_TTL = {Type.NUMBER: 86_400, Type.HOLD: 600}
LONGEST_LINE = 100
# So long a request keeps its place unrenewed.
PLACE_KEPT_FOR = timedelta(hours=1)


@dataclass(frozen=True)
class Wanted:
    queue: Queue
    namespace: str
    type: Type
    ttl: float
    highest_on_target: str
    is_final: bool
    may_wait: bool = False


def prepare(
    actor: Actor,
    *,
    repository: str,
    namespace: str,
    type: str,
    ttl: float | None = None,
    target: str | None = None,
    wait: bool = False,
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
    return Wanted(queue, namespace, kind, ttl or DEFAULT_TTL[kind], highest or "", is_final, wait)


def reserve(actor: Actor, wanted: Wanted) -> Reservation:
    """A hold that is refused is recorded before that is raised."""
    with scheduling.changing(wanted.queue.pk) as queue:
        require_fit_for_work(actor)
        _keep_time(queue)
        if wanted.type == Type.NUMBER:
            return _add(actor, queue, wanted, ACTIVE, **_next_number(queue, wanted))
        line = list(line_of(queue, wanted.namespace))
        pushed = _being_pushed(queue, wanted.namespace, actor.account.pk)
        if not (ahead := line[0] if line else pushed):
            return _add(actor, queue, wanted, ACTIVE)
        if wanted.may_wait and len(line) <= LONGEST_LINE:
            return _add(actor, queue, wanted, WAITING)
        refusal = _refuse(actor, wanted, ahead, waiting=sum(r.state == WAITING for r in line))
    raise refusal


def renew(
    actor: Actor, reservation: Reservation, fence: int | None = None, ttl: float | None = None
) -> Reservation:
    """One that waits keeps its place, and `ttl` is then for the hold that it will get."""
    _require_control(actor, reservation, others=Role.ADMIN)
    with scheduling.changing(reservation.queue_id) as queue:
        reservation = _live(queue, reservation, fence)
        lasts = timedelta(seconds=ttl or reservation.ttl)
        if reservation.state == WAITING:
            reservation.ttl, lasts = lasts.total_seconds(), PLACE_KEPT_FOR
        reservation.expires_at = clock.now() + lasts
        reservation.save(update_fields=["expires_at", "ttl"])
    return reservation


def release(
    actor: Actor, reservation: Reservation, fence: int | None = None, reason: str = ""
) -> Reservation:
    """One that waits leaves the line."""
    _require_control(actor, reservation, others=Role.DISPATCHER)
    with scheduling.changing(reservation.queue_id) as queue:
        reservation = _live(queue, reservation, fence)
        _end(reservation, Reservation.State.RELEASED, actor, reason)
        _keep_time(queue)
    return reservation


def release_all(actor: Actor, queue: Queue, reason: str, *, holder: int | None = None) -> None:
    """The queue must be locked."""
    live = queue.reservations.filter(state__in=LIVE_RESERVATIONS)
    for reservation in live.filter(holder=holder) if holder else live:
        _end(reservation, Reservation.State.RELEASED, actor, reason)
    _keep_time(queue)


def expire_reservations() -> None:
    """It also grants the holds that were waiting only for a push to end."""
    live = Reservation.objects.filter(state__in=LIVE_RESERVATIONS)
    is_held = Exists(
        live.filter(
            state=ACTIVE, type=Type.HOLD, queue=OuterRef("queue"), namespace=OuterRef("namespace")
        )
    )
    due = live.filter(Q(expires_at__lte=Now()) | Q(~is_held, state=WAITING))
    for queue_id in set(due.values_list("queue", flat=True)):
        with scheduling.changing(queue_id) as queue:
            _keep_time(queue)


def line_of(queue: Queue, namespace: str) -> QuerySet[Reservation]:
    """The hold in force, and then those that wait for it."""
    return lines_of(queue).filter(namespace=namespace)


def lines_of(queue: Queue) -> QuerySet[Reservation]:
    holds = queue.reservations.filter(type=Type.HOLD, state__in=LIVE_RESERVATIONS)
    return holds.select_related("holder").order_by("namespace", "pk")


def with_places(rows: QuerySet[Reservation]) -> QuerySet[Reservation]:
    waiting = Reservation.objects.filter(
        state=WAITING, queue=OuterRef("queue"), namespace=OuterRef("namespace")
    )
    so_far = waiting.filter(pk__lte=OuterRef("pk")).values("queue").annotate(count=Count("pk"))
    place = Case(When(state=WAITING, then=Subquery(so_far.values("count"))))
    return rows.annotate(place=place)  # type: ignore[no-redef]


def _next_number(queue: Queue, wanted: Wanted) -> dict[str, Any]:
    alike = queue.reservations.filter(namespace=wanted.namespace, type=Type.NUMBER)
    # Above those that have expired too: their holders may not know it yet.
    given = list(alike.order_by("-number").values_list("value", flat=True)[:1])
    given += ledger.numbers_in_flight(queue, wanted.namespace) if wanted.is_final else []
    value = numbers.following(numbers.highest([wanted.highest_on_target, *given]) or "0")
    return {"value": value, "number": int(value), "final": wanted.is_final}


def _add(actor: Actor, queue: Queue, wanted: Wanted, state: str, **terms: Any) -> Reservation:
    alike = queue.reservations.filter(namespace=wanted.namespace, type=wanted.type)
    lasts = PLACE_KEPT_FOR if state == WAITING else timedelta(seconds=wanted.ttl)
    reservation = queue.reservations.create(
        namespace=wanted.namespace,
        type=wanted.type,
        state=state,
        holder=actor.account,
        fence=(alike.aggregate(last=Max("fence"))["last"] or 0) + 1,
        ttl=wanted.ttl,
        expires_at=clock.now() + lasts,
        **terms,
    )
    _note(reservation, "waiting" if state == WAITING else "made", actor)
    return reservation


def _refuse(actor: Actor, wanted: Wanted, ahead: Reservation | Entry, *, waiting: int) -> Conflict:
    if isinstance(ahead, Entry):
        message = f"{ahead} is being pushed to {wanted.namespace}."
    elif ahead.state == ACTIVE:
        until = clock.written(ahead.expires_at)
        message = f"{ahead.holder} holds {wanted.namespace} until {until}."
    else:
        message = f"{ahead.holder} is about to hold {wanted.namespace}."
    message += f" Waiting in line: {waiting}." * bool(waiting)
    told = {"action": "reservation.refused", "subject": ahead.subject}
    # Once, or an agent that tries again and again would fill the trail.
    if not Event.objects.filter(actor=actor.name, **told).exists():
        repository = wanted.queue.repository_name
        audit.record(
            actor, **told, repository=repository, namespace=wanted.namespace, message=message
        )
    hint = "Try again later, or ask to wait in line. That is `--wait`, or `wait` in the API."
    if wanted.may_wait:
        hint = "The line is full. Try again later."
    return Conflict(message, hint, code="lease_conflict", retryable=True)


def _keep_time(queue: Queue) -> None:
    """End what has expired, and grant each hold whose turn has come."""
    now = clock.now()
    live = queue.reservations.filter(state__in=LIVE_RESERVATIONS)
    for reservation in live.filter(expires_at__lte=now).order_by("pk"):
        _end(reservation, Reservation.State.EXPIRED, SERVICE)
    for reservation in live.filter(state=WAITING, holder__is_active=False):
        _end(reservation, Reservation.State.RELEASED, SERVICE, "Its account is deactivated.")
    for first in lines_of(queue).distinct("namespace"):
        if first.state == WAITING and not _being_pushed(queue, first.namespace, first.holder_id):
            first.state, first.expires_at = ACTIVE, now + timedelta(seconds=first.ttl)
            first.save(update_fields=["state", "expires_at"])
            _note(first, "granted", SERVICE, **audit.change("state", WAITING, ACTIVE))


def _being_pushed(queue: Queue, namespace: str, holder_id: int) -> Entry | None:
    """Another account's entry whose push may be on its way, and which no hold could stop."""
    landing = queue.entries.filter(state=State.LANDING, namespaces__contains=[namespace])
    return landing.exclude(submitter=holder_id).first()


def _end(
    reservation: Reservation, state: Reservation.State, actor: Actor, reason: str = ""
) -> None:
    change = audit.change("state", reservation.state, state)
    reservation.state = state
    reservation.save(update_fields=["state"])
    _note(reservation, state, actor, reason=reason, **change)


def _live(queue: Queue, reservation: Reservation, fence: int | None) -> Reservation:
    live = queue.reservations.filter(
        pk=reservation.pk, state__in=LIVE_RESERVATIONS, expires_at__gt=clock.now()
    )
    if fence not in (None, reservation.fence) or not (found := live.first()):
        message = f"{reservation} has ended, or that is not its fence."
        raise Conflict(message, "Reserve again.", code="lease_lost")
    return found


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
