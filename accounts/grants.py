"""Give the application's database role what it needs, and no way to rewrite the audit trail."""

from django.db import connections, transaction
from psycopg import sql

from accounts.models import Event

_GRANTS = """
    GRANT USAGE ON SCHEMA public TO {role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role};
    GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role};
    REVOKE UPDATE, DELETE, TRUNCATE ON {events} FROM {role};
"""


def grant_to(role: str, *, owner_alias: str) -> None:
    names = {"role": sql.Identifier(role), "events": sql.Identifier(Event._meta.db_table)}
    with transaction.atomic(owner_alias), connections[owner_alias].cursor() as cursor:
        cursor.execute(sql.SQL(_GRANTS).format(**names).as_string())


def can_rewrite_audit_trail() -> bool:
    """True for a role that owns the table, and so could drop the trigger that protects it."""
    with connections["default"].cursor() as cursor:
        query = "SELECT has_table_privilege(%s, 'UPDATE, DELETE, TRUNCATE')"
        cursor.execute(query, [Event._meta.db_table])
        return bool(cursor.fetchone()[0])
