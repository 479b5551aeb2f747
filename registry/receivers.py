"""What the registry does when accounts change."""

from django.dispatch import receiver

from accounts import signals
from accounts.actors import Actor
from accounts.errors import Conflict, NotFound, did_you_mean
from accounts.models import User
from registry.models import Repository
from registry.ownership import maintainers
from registry.ownership.maintainer_selectors import has_retired


@receiver(signals.account_enrolled)
def enrol(actor: Actor, account: User, sponsor: str | None, **_signal: object) -> None:
    maintainers.enrol(actor, account, sponsor)


@receiver(signals.account_activating)
def refuse_retired(account: User, **_signal: object) -> None:
    if has_retired(account.pk):
        raise Conflict("Its maintainer is retired.", "Reinstate that instead.", code="retired")


@receiver(signals.repositories_named)
def refuse_unknown(names: list[str], **_signal: object) -> None:
    known = list(Repository.objects.present().values_list("name", flat=True))
    for name in (name for name in names if name not in known):
        alike = [other for other in known if other.lower() == name.lower()]
        nearest = did_you_mean(alike[0] if alike else name, known)
        raise NotFound(f"There is no repository {name!r}.{nearest}")
