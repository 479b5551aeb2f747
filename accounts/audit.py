"""Write the audit trail."""

import json
from typing import Any

from django.db import connection

from accounts.actors import Actor


def record(actor: Actor, action: str, subject: str, *, repository: str = "", **data: Any) -> None:
    if not connection.in_atomic_block:
        raise RuntimeError("An event must commit together with the change that it tells of.")
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO accounts_event (actor, action, subject, repository, data) "
            "VALUES (%s, %s, %s, %s, %s)",
            [actor.name, action, subject, repository, json.dumps(data)],
        )
