"""What can be done to an entry. Its page, its queue's page and the list all offer these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms

from accounts.actors import Actor
from accounts.errors import Malformed
from accounts.models import Role
from accounts.web.acting_admin import Done
from accounts.web.forms import ReasonForm
from queues.admin.mirrors import holds_only_migrations
from queues.landing import backoff
from queues.models import Entry
from queues.pulls.gate import PullRequestGate
from queues.services import entries, retries, reverts
from queues.services.submissions import MOST_PRIORITY
from queues.states import State


class PriorityForm(ReasonForm):
    field_order = ["priority"]
    priority = forms.IntegerField(
        min_value=-MOST_PRIORITY,
        max_value=MOST_PRIORITY,
        help_text="Each level moves it up ten minutes.",
    )


@dataclass(frozen=True)
class EntryAction:
    label: str
    # It takes the form's values, and returns the entry that came of it.
    run: Callable[..., Entry]
    is_offered: Callable[[Actor, Entry], bool]
    # Said of that entry.
    outcome: str = "is {entry.state}."
    form: type[forms.Form] = ReasonForm

    def perform(self, actor: Actor, entry: Entry, **values: Any) -> Done:
        result = self.run(actor, entry, **values)
        result.refresh_from_db(fields=["state"])
        message = f"{result} {self.outcome.format(entry=result)}".strip()
        return Done(message, result, unchanged=message)


def _cancel(actor: Actor, entry: Entry, reason: str) -> Entry:
    if entry.submitter != actor.user and not reason:
        raise Malformed(f"{entry} is {entry.submitter}'s, so cancelling it needs a reason.")
    return entries.cancel(actor, entry, reason)


def _prioritize(actor: Actor, entry: Entry, priority: int, reason: str) -> Entry:
    if not reason:
        raise Malformed("A priority moves other entries too, so it needs a reason.")
    return entries.prioritize(actor, entry, priority, reason)


def _retry(actor: Actor, entry: Entry, reason: str, *, newest: bool = False) -> Entry:
    return retries.prepare(actor, entry, PullRequestGate(), reason, newest=newest)()[0]


def _revert(actor: Actor, entry: Entry, reason: str) -> Entry:
    return reverts.prepare(actor, entry, PullRequestGate(), reason)()[0]


def _controls(actor: Actor, entry: Entry) -> bool:
    return actor.has(Role.AGENT if entry.submitter == actor.user else Role.DISPATCHER)


def _may_resubmit(actor: Actor, entry: Entry) -> bool:
    is_on_target = entry.state == State.LANDED and not entry.rewound_at
    is_last_attempt = getattr(entry, "next_attempt", None) is None
    return _controls(actor, entry) and is_last_attempt and not (entry.is_live or is_on_target)


def _may_submit_newest(actor: Actor, entry: Entry) -> bool:
    """A new commit for a work item can come only from its author."""
    is_anothers_work = entry.work_item_id is not None and entry.submitter != actor.user
    return _may_resubmit(actor, entry) and not is_anothers_work


def _may_revert(actor: Actor, entry: Entry) -> bool:
    is_on_target = entry.state == State.LANDED and not entry.rewound_at
    is_possible = is_on_target and not entry.queue.target.repository.is_shadow
    return _controls(actor, entry) and is_possible and not getattr(entry, "revert_entry", None)


def _may_approve(actor: Actor, entry: Entry) -> bool:
    own, is_admin = actor.account.pk, actor.has(Role.ADMIN)

    def is_theirs(status: dict[str, Any]) -> bool:
        stands_in = is_admin and status["fallback"] == "administrators"
        is_able = stands_in or own in status.get("accounts", ())
        is_new = not status["is_met"] and actor.name not in status["approved_by"]
        return is_able and is_new and own not in status.get("barred", ())

    is_wanted = (is_admin and entry.needs_administrator) or any(map(is_theirs, entry.approvals))
    return entry.is_open and actor.has(Role.AGENT) and is_wanted


ACTIONS = {
    "approve": EntryAction(
        "Review and approve",
        entries.approve,
        _may_approve,
        "has your approval, and is {entry.state}.",
    ),
    "retry": EntryAction(
        "Retry",
        _retry,
        lambda actor, entry: (
            _may_resubmit(actor, entry) or (_controls(actor, entry) and backoff.is_delayed(entry))
        ),
    ),
    "submit_again": EntryAction("Submit again", partial(_retry, newest=True), _may_submit_newest),
    "cancel": EntryAction(
        "Cancel the entry", _cancel, lambda actor, entry: _controls(actor, entry) and entry.is_open
    ),
    "revert": EntryAction("Revert", _revert, _may_revert, "is {entry.state}. {entry.revert.note}"),
    "prioritize": EntryAction(
        "Set priority",
        _prioritize,
        lambda actor, entry: actor.has(Role.DISPATCHER) and entry.is_open and not entry.placed_at,
        "has the priority {entry.priority}.",
        PriorityForm,
    ),
}


def offered(actor: Actor, entry: Entry) -> dict[str, str]:
    """By name, the label of each."""
    return {name: one.label for name, one in ACTIONS.items() if one.is_offered(actor, entry)}


def buttons_of(actor: Actor, entry: Entry) -> dict[str, str]:
    """Like `offered`, but it may ask git, which a long list cannot afford."""
    buttons = offered(actor, entry)
    if "revert" in buttons and holds_only_migrations(entry):
        del buttons["revert"]
    return buttons
