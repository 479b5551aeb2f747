"""Give an approval: as an owner, in an owner's place, or as an administrator."""

from accounts.actors import Actor
from accounts.errors import NotAllowed
from accounts.models import Role
from queues.landing import transitions
from queues.landing.approvals.judging import HOW_TO_CLEAR, Judge, why_it_waits
from queues.models import Entry


def give(actor: Actor, entry: Entry, reason: str) -> None:
    """The queue must be locked."""
    judge = Judge(entry.queue)
    statuses = judge.statuses(entry)
    is_author = bool(statuses) and actor.account.pk in judge.authors(entry)
    is_barred = any(actor.account.pk in status.barred for status in statuses)
    doubt = judge.doubts(entry).get(actor.account.pk) if is_barred else None
    stands_in = [
        status
        for status in statuses
        if status.may_stand_in(actor) and not status.is_owned_by(actor)
    ]
    theirs = [status for status in statuses if status.is_owned_by(actor) or status in stands_in]
    theirs = [] if is_author or doubt else theirs
    owners_lack = any(not status.is_met for status in statuses)
    as_administrator = actor.has(Role.ADMIN) and (entry.needs_administrator or not owners_lack)
    if not (theirs or as_administrator):
        entry.approvals = [status.as_dict() for status in statuses]
        raise _refusal(actor, entry, is_author, doubt)
    new = [status.requirement.name for status in theirs if actor.name not in status.approved_by]
    if new:
        places = [status.requirement.name for status in stands_in]
        entry.given_approvals.create(approver=actor.account, stands_in_for=places)
    if is_first := as_administrator and not entry.approved_by:
        entry.approved_by = actor.name
        entry.save(update_fields=["approved_by"])
    if new or is_first:
        details = {"areas": new} if new else {}
        transitions.note(entry, "approved", actor, commit=entry.head_sha, reason=reason, **details)
    judge.refresh(entry)


def _refusal(actor: Actor, entry: Entry, is_author: bool, doubt: str | None) -> NotAllowed:
    hint = why_it_waits(entry).message
    if is_author:
        message = f"{actor.name} submitted, wrote or worked on {entry}, and so cannot approve it."
        return NotAllowed(message, hint, code="own_work")
    if doubt:
        return NotAllowed(f"{doubt} Nobody approves their own work.", HOW_TO_CLEAR, code="own_work")
    return NotAllowed(f"{entry} needs no approval that is {actor.name}'s to give.", hint)
