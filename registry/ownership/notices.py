"""Tell a maintainer and their sponsor, by email, that a retirement is under way."""

import smtplib

from django.conf import settings
from django.core.mail import EmailMessage

from accounts.actors import SERVICE
from registry.models import Maintainer
from registry.ownership.changes import locked
from registry.ownership.maintainer_selectors import People, State

ANNOUNCED_STATES = {
    State.NOTIFIED: (
        "will be retired unless there is a sign of life",
        "Unless that changes by {due}, the hand-over begins.\n"
        "To call it off, run: factoryops maintainer vouch {handle}",
    ),
    State.RETIRING: (
        "is retiring",
        "They take no new work, and the hand-over ends on {due}.\n"
        "To see what is affected, run: factoryops maintainer retire {handle} --preview",
    ),
    State.RETIRED: (
        "is retired",
        "Their tokens are revoked, and their work and areas are given up.\n"
        "To bring them back, an administrator runs: factoryops maintainer reinstate {handle}",
    ),
}


def send(maintainer: Maintainer) -> str:
    """Why it could not be sent, if so. It then stays due, and the next sweep tries again."""
    people = People()
    maintainer = people.by_id[maintainer.pk]
    if not maintainer.is_mail_due:
        return ""
    addresses, why_not = _addresses(maintainer, people), why_no_mail(maintainer, people)
    try:
        if not why_not:
            _message(maintainer, addresses).send()
    except (OSError, ValueError) as error:
        if not _is_final(error):
            return f"The notice to {maintainer} could not be sent: {error}"
        why_not = "the addresses were refused"
    outcome = f"not sent: {why_not}" if why_not else "sent"
    with locked(SERVICE) as changes:
        current = Maintainer.objects.get(pk=maintainer.pk)
        if current.is_mail_due and current.state_since == maintainer.state_since:
            changes.set(current, is_mail_due=False)
            details = {"state": current.state, "sponsor": maintainer.sponsor, "to": addresses}
            changes.note(current, "maintainer.notice", message=f"Email {outcome}.", **details)
            # The grace runs from when they were told.
            if current.state == State.NOTIFIED and current.due_at:
                changes.set(current, due_at=changes.now + (current.due_at - current.state_since))
    return ""


def why_no_mail(maintainer: Maintainer, people: People) -> str:
    if not settings.FACTORYOPS_SENDS_EMAIL:
        return "FACTORYOPS_EMAIL_URL is not set"
    return "" if _addresses(maintainer, people) else "no address is known"


def _addresses(maintainer: Maintainer, people: People) -> list[str]:
    sponsor = people.sponsor_of(maintainer)
    concerned = [maintainer, *people.living([maintainer, sponsor]), *filter(None, [sponsor])]
    return list(dict.fromkeys(recipient.emails[0] for recipient in concerned if recipient.emails))


def _is_final(error: Exception) -> bool:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return all(code >= 500 for code, _text in error.recipients.values())
    return isinstance(error, ValueError)


def _message(maintainer: Maintainer, addresses: list[str]) -> EmailMessage:
    headline, advice = ANNOUNCED_STATES[State(maintainer.state)]
    due = f"{maintainer.due_at:%Y-%m-%d %H:%M} UTC" if maintainer.due_at else ""
    body = f"{maintainer.reason}\n\n{advice.format(due=due, handle=maintainer.handle)}\n"
    return EmailMessage(f"FactoryOps: {maintainer} {headline}", body, to=addresses)
