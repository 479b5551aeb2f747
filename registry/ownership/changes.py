"""The registry's lock, and writing many rows and their events in a fixed number of queries."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import Model

from accounts import audit, clock
from accounts.actors import Actor
from registry.models import OwnerRow

Row = TypeVar("Row", bound=Model)

_LOCK = 0x4F574E53


class Changes:
    def __init__(self, actor: Actor, reason: str) -> None:
        self.actor, self.reason = actor, reason
        self.now: datetime = clock.now()
        self._rows: dict[type[Model], dict[int, Any]] = {}
        self._events: list[tuple[str, Any, str, dict[str, Any]]] = []

    def add(self, row: Row, action: str, repository: str = "", /, **data: Any) -> Row:
        self._keep(row)
        self.note(row, action, repository, **data)
        return row

    def alter(self, row: Any, action: str, repository: str = "", /, **values: Any) -> bool:
        """Set the values, and record those that differ as they were and as they are."""
        before = {name: old for name, new in values.items() if (old := getattr(row, name)) != new}
        if before:
            after = {name: values[name] for name in before}
            self.set(row, **after)
            self.note(row, action, repository, before=before, after=after)
        return bool(before)

    def set(self, row: Model, **values: Any) -> None:
        """For what is bookkeeping, and no change of state."""
        for name, value in values.items():
            if getattr(row, name) != value:
                setattr(row, name, value)
                self._keep(row)

    def note(self, row: Any, action: str, repository: str = "", /, **data: Any) -> None:
        why = {"reason": self.reason} if self.reason else {}
        self._events.append((action, row, repository, why | data))

    def end_row(self, row: OwnerRow, repository: str, ending: str, **more: Any) -> None:
        ended = {"state": OwnerRow.State.ENDED, "ending": ending, **more}
        self.alter(row, "owner_row.ended", repository, **ended)
        self.set(row, ended_at=self.now, is_leaving=False)

    def flush(self) -> None:
        """New rows have their ids afterwards."""
        for model, rows in self._rows.items():
            _write(model, list(rows.values()))
        events = [(action, row.subject, where, data) for action, row, where, data in self._events]
        audit.record_many(self.actor, events)
        self._rows, self._events = {}, []

    def _keep(self, row: Model) -> None:
        self._rows.setdefault(row._meta.concrete_model or type(row), {})[id(row)] = row


@contextmanager
def locked(actor: Actor, reason: str = "") -> Iterator[Changes]:
    """Rows are written whole, so read each one inside the block before changing it."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [_LOCK])
        yield (changes := Changes(actor, reason))
        changes.flush()


def _write(model: type[Model], rows: Sequence[Any]) -> None:
    fields = [field.name for field in model._meta.concrete_fields if not field.primary_key]
    manager = model._base_manager
    # The old ones first: a row that ends makes room for a new one under a unique index.
    old, new = [row for row in rows if row.pk], [row for row in rows if not row.pk]
    manager.bulk_create(old, update_conflicts=True, unique_fields=["pk"], update_fields=fields)
    manager.bulk_create(new)
