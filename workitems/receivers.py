"""What work items do when the registry changes."""

from django.dispatch import receiver

from accounts.actors import Actor
from registry import signals
from workitems.services import retiring


@receiver(signals.account_retired)
def take_back(actor: Actor, account_id: int, why: str, **_signal: object) -> None:
    retiring.take_back(actor, account_id, why)
