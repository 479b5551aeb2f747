"""What can be done to an entry. Its page, its queue's page and the list all offer these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from accounts.actors import Actor
from accounts.models import Role
from queues.landing import backoff
from queues.models import Entry
from queues.pulls.gate import PullRequestGate
from queues.services import entries, retries, reverts
from queues.states import State


@dataclass(frozen=True)
class EntryAction:
    # It takes the reason, and returns the entry that came of it.
    run: Callable[[Actor, Entry, str], Entry]
    is_offered: Callable[[Actor, Entry], bool]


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
    return _controls(actor, entry) and is_on_target and not getattr(entry, "revert_entry", None)


ACTIONS = {
    "approve": EntryAction(
        entries.approve,
        lambda actor, entry: entry.is_open and entry.needs_approval and actor.has(Role.AGENT),
    ),
    "retry": EntryAction(
        _retry,
        lambda actor, entry: (
            _may_resubmit(actor, entry) or (_controls(actor, entry) and backoff.is_delayed(entry))
        ),
    ),
    "submit again": EntryAction(partial(_retry, newest=True), _may_submit_newest),
    "cancel": EntryAction(
        entries.cancel, lambda actor, entry: _controls(actor, entry) and entry.is_open
    ),
    "revert": EntryAction(_revert, _may_revert),
}


def offered(actor: Actor, entry: Entry) -> list[str]:
    return [name for name, action in ACTIONS.items() if action.is_offered(actor, entry)]


def perform(name: str, actor: Actor, entry: Entry, reason: str) -> str:
    """Returns what to tell the user."""
    result = ACTIONS[name].run(actor, entry, reason)
    result.refresh_from_db(fields=["state"])
    note = result.revert.note if name == "revert" else ""
    return f"{result} is {result.state}. {note}".strip()
