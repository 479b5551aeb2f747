"""What others decide about an item: dispatch it, end its lease, reopen and cancel it."""

from typing import Any

from django.db import transaction

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, Refusal
from accounts.jsontext import same_json
from accounts.leaks import refuse_secrets
from accounts.models import Role
from workitems import selectors, signals, store
from workitems.contracts import Contract
from workitems.models import FINISHED, Intent, ItemState
from workitems.services import importing, states


@transaction.atomic
def dispatch(
    actor: Actor, item_id: int, *, key: str, payload: Any, reason: str = ""
) -> tuple[Intent, bool]:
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
    states.note(item, "dispatched", actor, intent=intent_id, reason=reason)
    states.reconsider(item, actor)
    return Intent.objects.get(pk=intent_id), True


@transaction.atomic
def end_lease(actor: Actor, item_id: int, reason: str, fence: int | None = None) -> None:
    """With a `fence`, it spares whoever has claimed the item since. It is no failed attempt."""
    item = states.lock(actor, item_id, Role.ADMIN, to="end someone's lease")
    if not reason.strip():
        raise Malformed("Ending a lease needs a reason.", "Add `--reason TEXT`.")
    if not item.lease or item.lease.ending:
        raise Conflict(f"{item.task_id} is {item.state}, not leased.", code="not_leased")
    if fence not in (None, item.lease.fence):
        message = f"The lease on {item.task_id} now has fence {item.lease.fence}, not {fence}."
        raise Conflict(message, "See who holds it now.", code="lease_lost")
    store.end_lease(item, "revoked")
    message = f"Lease {item.lease.fence} was ended by {actor.name}: {reason}"
    why = {"code": "revoked", "message": message, "hint": ""}
    states.send_back(item, actor, why, filed_as="lease_ended", has_failed=False)


@transaction.atomic
def reopen(actor: Actor, item_id: int, reason: str = "") -> None:
    """A cancelled item has no intent, so it comes back as a draft."""
    actor.require(Role.DISPATCHER, to="reopen work")
    repository_id = selectors.find_item(actor, item_id).repository_id
    # The same locks as an import takes, since it too brings a contract into force.
    signals.items_changing.send(None, repository_id=repository_id)
    states.lock_graph(repository_id)
    item = states.lock(actor, item_id, Role.DISPATCHER, to="reopen work")
    if item.state == ItemState.CANCELLED:
        row = selectors.find_item(actor, item_id)
        if row.repository.removed_at:
            raise Conflict(f"{row.repository} has been removed.", code="already_ended")
        importing.refuse_second_owner(row.repository, Contract.model_validate(row.contract))
    elif item.state != ItemState.BLOCKED and not item.kept_for:
        message = f"{item.task_id} is {item.state}, not blocked or cancelled."
        raise Conflict(message, code="not_blocked")
    item.failed_attempts = 0
    states.move(item, states.resting_state(item), actor, filed_as="reopened", reason=reason)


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
