"""The one ledger of a queue's numbers, reserved or given at landing, and of its holds."""

from datetime import datetime

from queues.engine.kinds.numbers import number_of
from queues.models import Entry, Queue, Reservation


def record_landing(entry: Entry) -> None:
    for item in entry.candidate.allocations if entry.candidate else ():
        if value := item.get("number", number_of(item["new"])):
            entry.queue.reservations.create(
                namespace=item["namespace"],
                type=Reservation.Type.NUMBER,
                state=Reservation.State.LANDED,
                value=value,
                number=int(value),
                final=True,
                holder_id=entry.submitter_id,
                entry=entry,
            )


def holds_on(queue: Queue, now: datetime) -> list[Reservation]:
    """Those in force. One that has expired holds nothing, swept or not."""
    active = queue.reservations.filter(type=Reservation.Type.HOLD, state=Reservation.State.ACTIVE)
    return list(active.filter(expires_at__gt=now).select_related("holder").order_by("pk"))


def hold_against(entry: Entry, holds: list[Reservation]) -> Reservation | None:
    others = (hold for hold in holds if hold.holder_id != entry.submitter_id)
    return next((hold for hold in others if hold.namespace in entry.namespaces), None)
