"""Write the audit trail."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import Model

from accounts.actors import Actor
from accounts.models import Event

_has_recorded = ContextVar("has_recorded", default=False)


def record(actor: Actor, action: str, subject: str, *, repository: str = "", **data: Any) -> None:
    _require_transaction()
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO accounts_event (actor, action, subject, repository, data) "
            "VALUES (%s, %s, %s, %s, %s)",
            [actor.name, action, subject, repository, json.dumps(data, default=_as_text)],
        )
    if actor.user:
        _has_recorded.set(True)


def record_many(actor: Actor, events: Sequence[tuple[str, str, str, Mapping[str, Any]]]) -> None:
    """Each is an action, a subject, a repository and data."""
    _require_transaction()
    Event.objects.bulk_create(
        Event(actor=actor.name, action=action, subject=subject, repository=where, data=plain(data))
        for action, subject, where, data in events
    )
    if actor.user and events:
        _has_recorded.set(True)


@contextmanager
def watching() -> Iterator[None]:
    """Within it, `has_recorded` tells whether an account has changed anything."""
    outer = _has_recorded.set(False)
    try:
        yield
    finally:
        _has_recorded.reset(outer)


def has_recorded() -> bool:
    return _has_recorded.get()


def plain(data: Any) -> Any:
    """As JSON holds it, with times and rows as text."""
    return json.loads(json.dumps(data, default=_as_text))


def change(name: str, before: Any, after: Any) -> dict[str, Any]:
    """An event's data for one value that has changed."""
    return {"before": {name: before}, "after": {name: after}}


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    if isinstance(value, Model):
        return str(value)
    raise TypeError(f"An event cannot hold a {type(value).__name__}.")


def _require_transaction() -> None:
    if not connection.in_atomic_block:
        raise RuntimeError("An event must commit together with the change that it tells of.")
