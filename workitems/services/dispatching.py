"""What a dispatcher decides about an item: dispatch, reopen and cancel."""

from typing import Any

from django.db import transaction

from accounts.actors import Actor
from accounts.errors import Conflict, Refusal
from accounts.jsontext import same_json
from accounts.leaks import refuse_secrets
from accounts.models import Role
from workitems import selectors, signals, store
from workitems.models import FINISHED, Intent, ItemState
from workitems.services import states


@transaction.atomic
def dispatch(actor: Actor, item_id: int, *, key: str, payload: Any) -> tuple[Intent, bool]:
    """The item's intent, and whether it is new."""
    item = states.lock(actor, item_id, Role.DISPATCHER, to="dispatch")
    refuse_secrets(payload, "payload", logins_too=True)
    # The key is kept with the intent for good, long after the API has forgotten its answer.
    if keyed := Intent.objects.filter(dispatcher=actor.account, key=key).first():
        if (
            keyed.item_id != item.id
            or (keyed.ended_at and item.state not in FINISHED)
            or not same_json(keyed.payload, payload)
        ):
            raise _key_reused()
        return keyed, False
    if item.state in FINISHED:
        raise Conflict(f"{item.task_id} has ended as {item.state}.", code="already_ended")
    if live := Intent.objects.filter(item=item.id, ended_at=None).first():
        if not same_json(live.payload, payload):
            message = f"{item.task_id} has been dispatched already, with another payload."
            raise Conflict(message, code="already_dispatched")
        return live, False
    if (intent_id := store.add_intent(item, actor.account.pk, key, payload)) is None:
        raise _key_reused()
    states.note(item, "dispatched", actor, intent=intent_id)
    states.reconsider(item, actor)
    return Intent.objects.get(pk=intent_id), True


@transaction.atomic
def reopen(actor: Actor, item_id: int, reason: str = "") -> None:
    item = states.lock(actor, item_id, Role.DISPATCHER, to="reopen work")
    if item.state != ItemState.BLOCKED and not item.kept_for:
        hint = "A cancelled item comes back with a higher `task_revision`."
        raise Conflict(f"{item.task_id} is {item.state}, not blocked.", hint, code="not_blocked")
    item.failed_attempts = 0
    states.move(item, states.resting_state(item), actor, message=f"Reopened. {reason}".strip())


@transaction.atomic
def cancel(actor: Actor, item_id: int, reason: str = "") -> None:
    actor.require(Role.DISPATCHER, to="cancel work")
    signals.items_changing.send(
        None, repository_id=selectors.find_item(actor, item_id).repository_id
    )
    item = states.lock(actor, item_id, Role.DISPATCHER, to="cancel work")
    if item.state == ItemState.LANDED:
        raise Conflict(f"{item.task_id} has landed.", code="already_ended")
    if item.state != ItemState.CANCELLED:
        signals.item_withdrawn.send(None, actor=actor, item_id=item.id, is_revised=False)
        store.end_lease(item, "cancelled")
        store.end_intent(item)
        message = f"Cancelled by {actor.name}" + (f": {reason}" if reason else ".")
        why = {"code": "cancelled", "message": message, "hint": "Stop working on it."}
        states.move(item, ItemState.CANCELLED, actor, why)


def _key_reused() -> Refusal:
    message = "This Idempotency-Key was first used for a different dispatch."
    return Refusal(message, "Use a new key for each new request.", code="idempotency_key_reused")
