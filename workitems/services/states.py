"""The changes of state that the services share. The item must be locked."""

import json
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from accounts.models import Role
from workitems import selectors, store
from workitems.models import FINISHED, Intent, ItemState, WorkItem
from workitems.store import Locked

Reason = dict[str, Any]

_GRAPH_LOCK = 0x574F524B


def lock(actor: Actor, item_id: int, role: Role, *, to: str) -> Locked:
    actor.require(role, to=to)
    item = store.lock(item_id)
    if item is None or not actor.reaches(item.repository):
        raise selectors.no_such_item(item_id)
    return item


def lock_for_service(item_id: int) -> Locked:
    return lock(SERVICE, item_id, Role.ADMIN, to="change work")


def lock_graph(repository_id: int) -> None:
    """Held while prerequisites are read or changed, so that no item misses its turn."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s::int)", [_GRAPH_LOCK, repository_id])


def note(item: Locked, what: str, actor: Actor, **data: Any) -> None:
    audit.record(actor, f"work_item.{what}", item.subject, repository=item.repository, **data)


def move(
    item: Locked,
    state: ItemState,
    actor: Actor,
    reason: Reason | None = None,
    /,
    *,
    filed_as: str = "",
    **data: Any,
) -> None:
    """The event is named for the new state, unless `filed_as` names its cause."""
    data |= audit.change("state", item.state, state)
    item.state, item.kept_for, item.kept_until = state, None, None
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE workitems_workitem SET state = %s, reason = %s, failed_attempts = %s, "
            "kept_for_id = NULL, kept_until = NULL WHERE id = %s",
            [state.value, json.dumps(reason) if reason else None, item.failed_attempts, item.id],
        )
    note(item, filed_as or state, actor, **(reason or {}), **data)


def keep_for_author(item: Locked, author_id: int) -> None:
    """It lasts until the time has passed, or until the item next moves."""
    period = timedelta(minutes=settings.FACTORYOPS_KEEP_REJECTED_MINUTES)
    if period > timedelta(0):
        item.kept_for, item.kept_until = author_id, item.now + period
        WorkItem.objects.filter(pk=item.id).update(kept_for=author_id, kept_until=item.kept_until)
        note(item, "kept", SERVICE, message=describe_keeping(item))


def describe_keeping(item: Locked) -> str:
    author = WorkItem.objects.values_list("kept_for__username", flat=True).get(pk=item.id)
    until = clock.written(item.kept_until)
    return f"{item.task_id} was rejected, and stays with {author} until {until}."


def resting_state(item: Locked) -> ItemState:
    """Where an item stands while nobody works on it."""
    known = WorkItem.objects.filter(repository=item.repository_id, task_id__in=item.prerequisites)
    is_dispatched = Intent.objects.filter(item=item.id, ended_at=None).exists()
    is_ready = is_dispatched and not known.exclude(state=ItemState.LANDED).exists()
    return ItemState.READY if is_ready else ItemState.DRAFT


def reconsider(item: Locked, actor: Actor) -> None:
    if (
        item.state in (ItemState.DRAFT, ItemState.READY)
        and (due := resting_state(item)) != item.state
    ):
        move(item, due, actor)


def reconsider_dependents(item: Locked) -> None:
    # Busy ones are locked too, or one that is being sent back could miss this.
    dependents = WorkItem.objects.exclude(state__in=FINISHED).filter(
        repository=item.repository_id, prerequisites__contains=[item.task_id]
    )
    for item_id in dependents.order_by("pk").values_list("pk", flat=True):
        reconsider(lock_for_service(item_id), SERVICE)


def send_back(
    item: Locked,
    actor: Actor,
    reason: Reason,
    *,
    filed_as: str,
    has_failed: bool,
    max_attempts: int | None = None,
    **data: Any,
) -> None:
    """`max_attempts` is the holder's own limit, beside the server's."""
    item.failed_attempts += has_failed
    is_at_limit = has_failed and item.failed_attempts >= settings.FACTORYOPS_MAX_ATTEMPTS
    if is_at_limit or (max_attempts and item.failed_attempts >= max_attempts):
        failed = (
            "1 attempt has"
            if item.failed_attempts == 1
            else f"{item.failed_attempts} attempts have"
        )
        note(item, filed_as, actor, **reason, **data)
        reason = {
            "code": "too_many_attempts",
            "message": f"{failed} failed. The last: {reason['message']}",
            "hint": f"Find out why, then run `factoryops work reopen {item.id}`.",
        }
        move(item, ItemState.BLOCKED, actor, reason)
    else:
        state = resting_state(item) if item.prerequisites else ItemState.READY
        move(item, state, actor, reason, filed_as=filed_as, **data)
