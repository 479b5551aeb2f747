"""A maintainer's states: active, away, notified, retiring and retired."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction

from accounts import audit
from accounts.models import User
from registry.models import Maintainer
from registry.ownership import findings, notices
from registry.ownership.changes import Changes
from registry.ownership.maintainer_selectors import (
    Kind,
    State,
    maintainers,
)

_NO_RETIREMENT = {
    "due_at": None,
    "reason": "",
    "successor": None,
    "asked_by": "",
    "is_confirmed": False,
}


def lock(maintainer: Maintainer) -> Maintainer:
    """Waits for any claim, reservation or submission of theirs that is under way."""
    Maintainer.objects.select_for_update(no_key=True).get(pk=maintainer.pk)
    return maintainers().get(pk=maintainer.pk)


def is_leaving_by_sweep(maintainer: Maintainer) -> bool:
    """Whether a retirement is under way that nobody asked for, and that a sign of life ends."""
    return maintainer.state in (State.NOTIFIED, State.RETIRING) and not maintainer.asked_by


def is_retirement_confirmed(maintainer: Maintainer) -> bool:
    """Whoever can log in is taken for a person, whatever their account is called."""
    can_log_in = maintainer.account is not None and maintainer.account.is_staff
    return maintainer.is_confirmed or (maintainer.kind == Kind.AGENT and not can_log_in)


def move(
    changes: Changes, maintainer: Maintainer, state: State, action: str = "", **terms: Any
) -> None:
    changes.set(maintainer, reason=terms.pop("reason", maintainer.reason))
    changes.alter(maintainer, f"maintainer.{action or state}", state=state, **terms)
    is_announced = state in notices.ANNOUNCED_STATES
    changes.set(maintainer, state_since=changes.now, is_mail_due=is_announced)
    if is_announced:
        transaction.on_commit(lambda: notices.send(maintainer), robust=True)


def activate(changes: Changes, maintainer: Maintainer, action: str = "") -> None:
    move(changes, maintainer, State.ACTIVE, action, active_since=changes.now, **_NO_RETIREMENT)
    findings.resolve(changes, maintainer.findings.filter(kind="owner_silent"))


def begin_hand_over(changes: Changes, maintainer: Maintainer, **terms: Any) -> None:
    until = changes.now + time_allowed(maintainer, "HANDOVER")
    move(changes, maintainer, State.RETIRING, due_at=until, **terms)


def time_allowed(maintainer: Maintainer, stage: str) -> timedelta:
    """`stage` is QUIET, GRACE or HANDOVER."""
    if maintainer.kind == Kind.AGENT:
        return timedelta(hours=getattr(settings, f"FACTORYOPS_AGENT_{stage}_HOURS"))
    return timedelta(days=getattr(settings, f"FACTORYOPS_PERSON_{stage}_DAYS"))


def set_account_active(changes: Changes, maintainer: Maintainer, *, is_active: bool) -> None:
    account = User.objects.filter(maintainer=maintainer, is_active=not is_active)
    # A new password ends their sessions, which would otherwise come back with them.
    if account.update(is_active=is_active, password=make_password(None)):
        details = audit.change("is_active", not is_active, is_active)
        subject = f"account:{maintainer.account}"
        audit.record(changes.actor, "account.changed", subject, reason=changes.reason, **details)
