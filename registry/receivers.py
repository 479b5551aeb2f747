"""What the registry does when accounts change."""

from django.dispatch import receiver

from accounts import signals
from accounts.actors import Actor
from accounts.errors import Conflict
from accounts.models import User
from registry.ownership import maintainers
from registry.ownership.maintainer_selectors import has_retired


@receiver(signals.account_enrolled)
def enrol(actor: Actor, account: User, sponsor: str | None, **_signal: object) -> None:
    maintainers.enrol(actor, account, sponsor)


@receiver(signals.account_activating)
def refuse_retired(account: User, **_signal: object) -> None:
    if has_retired(account.pk):
        raise Conflict("Its maintainer is retired.", "Reinstate that instead.", code="retired")
