"""The one ledger of a queue's numbers, reserved or given at landing, and of its holds."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from django.db.models import Max, QuerySet
from django.db.models.functions import Now

from accounts import audit
from accounts.actors import SERVICE
from accounts.queries import compiled_once
from queues.engine.change import Reserved
from queues.engine.kinds.numbers import number_of
from queues.models import Entry, Queue, Reservation
from queues.models.reservations import LIVE_RESERVATIONS

Type, State = Reservation.Type, Reservation.State


def record_landing(entry: Entry) -> None:
    for namespace, value in numbers_of(entry.allocations):
        alike = entry.queue.reservations.filter(namespace=namespace, type=Type.NUMBER)
        if kept := alike.filter(number=int(value), final=True, state=State.ACTIVE).first():
            kept.state, kept.entry = State.LANDED, entry
            kept.save(update_fields=["state", "entry"])
            repository = entry.queue.repository_name
            audit.record(
                SERVICE,
                "reservation.landed",
                kept.subject,
                repository=repository,
                entry=entry.pk,
                value=value,
            )
        else:
            entry.queue.reservations.create(
                namespace=namespace,
                type=Type.NUMBER,
                state=State.LANDED,
                value=value,
                number=int(value),
                final=True,
                holder_id=entry.submitter_id,
                entry=entry,
            )


def numbers_of(allocations: Iterable[Mapping[str, str]]) -> list[tuple[str, str]]:
    """Each namespace and number."""
    pairs = (
        (item["namespace"], item.get("number", number_of(item["new"]))) for item in allocations
    )
    return [(namespace, value) for namespace, value in pairs if value]


def numbers_in_flight(queue: Queue, namespace: str) -> list[str]:
    """Those that candidates are about to land with."""
    staged = (
        queue.entries.live()
        .exclude(candidate=None)
        .values_list("candidate__allocations", flat=True)
    )
    return [value for each in staged for name, value in numbers_of(each) if name == namespace]


def _handed_out(queue_id: int) -> QuerySet[Reservation]:
    numbers = Reservation.objects.filter(queue=queue_id, type=Type.NUMBER, final=True)
    return numbers.exclude(state=State.LANDED)


@compiled_once
def _highest_handed_out(queue_id: int) -> QuerySet[Reservation, tuple[str, int]]:
    return _handed_out(queue_id).values_list("namespace").annotate(Max("number"))


def reserved_for(entry: Entry) -> dict[str, Reserved]:
    """A number is the entry's own if its submitter holds it, or someone who had its work item."""
    if not (highest := dict(_highest_handed_out(entry.queue_id))):
        return {}
    entitled = {entry.submitter_id}
    if item := entry.work_item:
        entitled |= {*item.leases.values_list("holder", flat=True)}
        entitled |= {*item.intents.values_list("dispatcher", flat=True)}
    active = list(_handed_out(entry.queue_id).filter(state=State.ACTIVE, expires_at__gt=Now()))

    def held(namespace: str, *, is_own: bool) -> set[int]:
        alike = (row for row in active if row.namespace == namespace)
        return {int(row.number or 0) for row in alike if (row.holder_id in entitled) == is_own}

    return {
        name: Reserved(held(name, is_own=True), held(name, is_own=False), int(last))
        for name, last in highest.items()
    }


def takes_reserved(entry: Entry, allocations: Iterable[Mapping[str, str]]) -> bool:
    reserved = reserved_for(entry)
    return any(
        name in reserved and int(value) in reserved[name].others
        for name, value in numbers_of(allocations)
    )


def holds_on(queue: Queue, now: datetime) -> list[Reservation]:
    """The first in each namespace's line. One that has expired holds nothing, swept or not.

    One whose turn has come counts before it is granted, so that no landing slips in between.
    """
    first: dict[str, Reservation] = {}
    for hold in _holds(queue.pk, now):
        first.setdefault(hold.namespace, hold)
    return list(first.values())


@compiled_once
def _holds(queue_id: int, now: datetime) -> QuerySet[Reservation]:
    live = Reservation.objects.filter(queue=queue_id, type=Type.HOLD, state__in=LIVE_RESERVATIONS)
    return live.filter(expires_at__gt=now).select_related("holder").order_by("pk")


def hold_against(
    submitter_id: int, namespaces: Collection[str], holds: list[Reservation]
) -> Reservation | None:
    others = (hold for hold in holds if hold.holder_id != submitter_id)
    return next((hold for hold in others if hold.namespace in namespaces), None)
