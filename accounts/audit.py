"""Write the audit trail."""

from typing import Any

from django.db import connection

from accounts.actors import Actor
from accounts.models import Event


def record(actor: Actor, action: str, subject: str, *, repository: str = "", **data: Any) -> None:
    if not connection.in_atomic_block:
        raise RuntimeError("An event must commit together with the change that it tells of.")
    Event.objects.create(
        actor=actor.name, action=action, subject=subject, repository=repository, data=data
    )
