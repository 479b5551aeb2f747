"""Let the application's role write work state only by taking on the work role."""

from contextlib import suppress

from django.db import DatabaseError, connections, transaction
from psycopg import sql

from workitems.models import WORK_ROLE

_TABLES = "workitems_intent, workitems_lease, workitems_callback"


class RoleMissing(Exception):
    """Says which statement a database administrator has to run."""


def grant_to(role: str, *, owner_alias: str) -> None:
    """Call it after the general grants, which it narrows."""
    name = sql.Identifier(role).as_string()
    owner = connections[owner_alias]
    with owner.cursor() as cursor:
        cursor.execute("SELECT current_user")
        if cursor.fetchone()[0] != role:
            cursor.execute(f"REVOKE INSERT, UPDATE, DELETE ON {_TABLES} FROM {name}")
        # Membership may have been given by hand, to a role that cannot give it.
        with suppress(DatabaseError):
            cursor.execute(f"GRANT {WORK_ROLE} TO {name}")


def require_membership() -> None:
    connection = connections["default"]
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL ROLE {WORK_ROLE}")
    except DatabaseError:
        role = sql.Identifier(connection.settings_dict["USER"]).as_string()
        raise RoleMissing(
            f"Have a database administrator run: GRANT {WORK_ROLE} TO {role}"
        ) from None
