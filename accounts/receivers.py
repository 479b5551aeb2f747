"""Log-ins, in the audit trail."""

from datetime import timedelta
from typing import Any

from axes.helpers import get_client_ip_address
from django.contrib.auth import signals
from django.db import transaction
from django.db.models.functions import Now
from django.dispatch import receiver
from django.http import HttpRequest

from accounts import audit
from accounts.actors import SERVICE, Actor
from accounts.models import Event, User

# Anyone can fail to log in, and no event can be deleted.
_ONE_FAILURE_IN = timedelta(minutes=15)


@receiver(signals.user_logged_in)
def note_login(request: HttpRequest, user: User, **_signal: object) -> None:
    how = "single sign-on" if getattr(request, "is_signing_on", False) else "password"
    _note(Actor.of_user(user), "logged_in", user, f"By {how}{_whence(request)}.")


@receiver(signals.user_logged_out)
def note_logout(user: User | None, **_signal: object) -> None:
    if user:
        _note(Actor.of_user(user), "logged_out", user, "")


@receiver(signals.user_login_failed)
def note_wrong_password(
    credentials: dict[str, Any], request: HttpRequest | None, **_signal: object
) -> None:
    # What is no account's name may be a password, typed in the wrong field.
    if user := User.objects.filter(username=credentials.get("username", "")).first():
        note_failure(user, f"By password{_whence(request)}.")


def note_failure(user: User, message: str) -> None:
    failures = Event.objects.filter(subject=user.subject, action="account.login_failed")
    if not failures.filter(at__gt=Now() - _ONE_FAILURE_IN).exists():
        _note(SERVICE, "login_failed", user, message)


def _whence(request: HttpRequest | None) -> str:
    address = request and get_client_ip_address(request)
    return f", from {address}" if address else ""


@transaction.atomic
def _note(actor: Actor, what: str, user: User, message: str) -> None:
    audit.record(actor, f"account.{what}", user.subject, message=message)
