"""The only code that writes intents, leases and callbacks.

Each write takes on the role `factoryops_work` and drops it again inside the caller's transaction,
so the audit event commits with it. The database refuses these writes from any other role.

This is SQL and not the ORM because agents call it all day, and it takes one round trip each time.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from workitems.models import WORK_ROLE


class LeaseRow(NamedTuple):
    id: int
    fence: int
    holder_id: int
    ttl: float
    claimed_at: datetime
    expires_at: datetime
    ending: str
    callback_head: int


class InLine(NamedTuple):
    id: int
    # For the claimant, after a rejection.
    is_kept: bool | None
    # The paths of its contract's scopes.
    allowed: list[str] | None
    forbidden: list[str] | None


@dataclass
class Locked:
    """A work item, as it stands once its row is locked."""

    id: int
    repository: str
    repository_id: int
    task_id: str
    state: str
    failed_attempts: int
    prerequisites: list[str]
    # The account that it stays with after a rejection. Both are None once the time has passed.
    kept_for: int | None
    kept_until: datetime | None
    # The database's clock, read after the lock was granted.
    now: datetime
    # Its latest lease, ended or not.
    lease: LeaseRow | None

    @property
    def subject(self) -> str:
        return f"work-item:{self.id}"


# A statement of its own: one that had waited for the lock would see the lease as it was before.
_READ = """
    SELECT item.id, repository.name, repository.id, task_id, state, failed_attempts,
        prerequisites, kept_for_id, kept_until, clock_timestamp(), lease.*
    FROM workitems_workitem item
    JOIN registry_repository repository ON repository.id = item.repository_id
    LEFT JOIN LATERAL (
        SELECT id, fence, holder_id, ttl, claimed_at, expires_at, ending, callback_head
        FROM workitems_lease WHERE item_id = item.id ORDER BY fence DESC LIMIT 1
    ) lease ON true
    WHERE item.id = %(item)s
"""
# BETWEEN keeps it on the index of ready items: with =, the planner walks every finished one.
_IS_FREE = """
    repository_id BETWEEN %(repository)s AND %(repository)s AND state = 'ready'
    AND (kept_until > statement_timestamp() AND kept_for_id <> %(claimant)s) IS NOT TRUE
"""
# Work that was begun and dropped goes before new work. A later part runs only if it is needed.
_NEXT = f"""
    WITH dropped AS (
        SELECT id FROM workitems_workitem
        WHERE id = ANY (ARRAY(
            SELECT item_id FROM workitems_lease
            WHERE ended_at IS NULL AND expires_at <= statement_timestamp()
        )) AND repository_id = %(repository)s AND state = 'leased'
        LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    ), preferred AS (
        SELECT id FROM workitems_workitem WHERE id = ANY (%(preferred)s::bigint[]) AND {_IS_FREE}
        ORDER BY array_position(%(preferred)s::bigint[], id) LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    ), fresh AS (
        SELECT id FROM workitems_workitem WHERE {_IS_FREE}
        ORDER BY repository_id, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    )
    SELECT id FROM dropped UNION ALL SELECT id FROM preferred UNION ALL SELECT id FROM fresh LIMIT 1
"""
_NEXT_IN_LINE = f"""
    SELECT coalesce(json_agg(line ORDER BY id), '[]')::text FROM (
        SELECT id, kept_until > statement_timestamp() AS is_kept,
            contract #> '{{allowed_change_scope,paths}}' AS allowed,
            contract #> '{{forbidden_change_scope,paths}}' AS forbidden
        FROM workitems_workitem WHERE {_IS_FREE} ORDER BY repository_id, id LIMIT %(most)s
    ) line
"""
_HANDOVER = """
    SELECT json_build_object(
        'contract', contract,
        'payload', (
            SELECT payload FROM workitems_intent WHERE item_id = item.id AND ended_at IS NULL
        ),
        'rejection', rejection,
        'work', (
            SELECT json_build_object('branch', nullif(branch, ''), 'commit', nullif(commit, ''))
            FROM workitems_lease WHERE item_id = item.id AND branch || commit <> ''
            ORDER BY fence DESC LIMIT 1
        ),
        'last_callback', (
            SELECT json_build_object(
                'fence', fence, 'sequence', sequence, 'kind', kind, 'payload', payload, 'at', at
            )
            FROM workitems_lease lease
            JOIN workitems_callback ON lease_id = lease.id AND sequence = callback_head
            WHERE item_id = item.id ORDER BY fence DESC LIMIT 1
        )
    )::text FROM workitems_workitem item WHERE id = %(item)s
"""
_REMEMBER_WORK = """
    branch = coalesce(nullif(%(branch)s, ''), branch),
    commit = coalesce(nullif(%(commit)s, ''), commit)
"""


def lock(item_id: int) -> Locked | None:
    locking = "SELECT FROM workitems_workitem WHERE id = %(item)s FOR NO KEY UPDATE"
    if (row := _run(f"{locking}; {_READ}", answer=1, item=item_id)) is None:
        return None
    item = Locked(*row[:10], lease=LeaseRow(*row[10:]) if row[10] else None)  # type: ignore[misc]
    if item.kept_until and item.kept_until <= item.now:
        item.kept_for = item.kept_until = None
    return item


def next_in_line(repository_id: int, claimant_id: int, *, most: int) -> list[InLine]:
    """The oldest items that look free to claim. Nothing is locked."""
    asked = {"repository": repository_id, "claimant": claimant_id, "most": most}
    return [InLine(**row) for row in json.loads(_run(_NEXT_IN_LINE, answer=0, **asked)[0])]


def lock_next(repository_id: int, claimant_id: int, preferred: Sequence[int] = ()) -> Locked | None:
    """An item that looked free to claim, and that nobody else is claiming this moment."""
    asked = {"repository": repository_id, "claimant": claimant_id, "preferred": list(preferred)}
    row = _run(_NEXT, answer=0, **asked)
    return lock(row[0]) if row else None


def handover(item: Locked) -> dict[str, Any]:
    """What a new holder needs to know."""
    return dict(json.loads(_run(_HANDOVER, answer=0, item=item.id)[0]))


def add_intent(item: Locked, dispatcher_id: int, key: str, payload: Any) -> int | None:
    """None if that dispatcher has used the key before."""
    row = _write(
        """
        INSERT INTO workitems_intent (item_id, dispatcher_id, key, payload)
        VALUES (%(item)s, %(dispatcher)s, %(key)s, %(payload)s)
        ON CONFLICT (dispatcher_id, key) DO NOTHING RETURNING id
        """,
        item=item.id,
        dispatcher=dispatcher_id,
        key=key,
        payload=json.dumps(payload),
    )
    return int(row[0]) if row else None


def end_intent(item: Locked) -> None:
    ending = "UPDATE workitems_intent SET ended_at = %(now)s WHERE item_id = %(item)s"
    _write(f"{ending} AND ended_at IS NULL", item=item.id, now=item.now)


def add_lease(item: Locked, holder_id: int, ttl: float, expires_at: datetime) -> LeaseRow:
    fence = item.lease.fence + 1 if item.lease else 1
    (lease_id,) = _write(
        """
        INSERT INTO workitems_lease (item_id, fence, holder_id, ttl, claimed_at, expires_at)
        VALUES (%(item)s, %(fence)s, %(holder)s, %(ttl)s, %(now)s, %(expires_at)s) RETURNING id
        """,
        item=item.id,
        fence=fence,
        holder=holder_id,
        ttl=ttl,
        now=item.now,
        expires_at=expires_at,
    )
    item.lease = LeaseRow(lease_id, fence, holder_id, ttl, item.now, expires_at, "", 0)
    return item.lease


def extend_lease(lease: LeaseRow, expires_at: datetime) -> None:
    extending = "UPDATE workitems_lease SET expires_at = %(expires_at)s WHERE id = %(lease)s"
    _write(extending, lease=lease.id, expires_at=expires_at)


def end_lease(item: Locked, ending: str, *, branch: str = "", commit: str = "") -> None:
    if item.lease and not item.lease.ending:
        _write(
            f"""
            UPDATE workitems_lease SET ended_at = %(now)s, ending = %(ending)s, {_REMEMBER_WORK}
            WHERE id = %(lease)s
            """,
            lease=item.lease.id,
            now=item.now,
            ending=ending,
            branch=branch,
            commit=commit,
        )
        item.lease = item.lease._replace(ending=ending)


def replace_submission(lease: LeaseRow, *, branch: str, commit: str) -> None:
    _write(
        f"""
        UPDATE workitems_lease SET earlier_commits = earlier_commits || commit, {_REMEMBER_WORK}
        WHERE id = %(lease)s
        """,
        lease=lease.id,
        branch=branch,
        commit=commit,
    )


def append_callback(lease: LeaseRow, kind: str, payload: Any, *, branch: str, commit: str) -> None:
    _write(
        f"""
        WITH head AS (
            UPDATE workitems_lease SET callback_head = callback_head + 1, {_REMEMBER_WORK}
            WHERE id = %(lease)s RETURNING id, callback_head
        )
        INSERT INTO workitems_callback (lease_id, sequence, kind, payload)
        SELECT id, callback_head, %(kind)s, %(payload)s FROM head
        """,
        lease=lease.id,
        kind=kind,
        payload=json.dumps(payload),
        branch=branch,
        commit=commit,
    )


def _write(statement: str, **values: Any) -> Any:
    return _run(f"SET LOCAL ROLE {WORK_ROLE}; {statement}; RESET ROLE", answer=1, **values)


def _run(statements: str, *, answer: int, **values: Any) -> Any:
    """The first row of the statement at that place, if it gives one."""
    if not connection.in_atomic_block:
        raise RuntimeError("A lock or a role would not outlast this statement.")
    with connection.cursor() as cursor:
        cursor.execute(statements, values)
        for _ in range(answer):
            cursor.nextset()
        return cursor.fetchone() if cursor.description else None
