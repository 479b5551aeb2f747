"""What work items need of the queue, which lies above them and registers itself here."""

from collections.abc import Mapping
from typing import Any, Protocol

from accounts.actors import Actor
from registry.models import Repository


class Landing(Protocol):
    def assess(self, repository: Repository, document: Mapping[str, Any]) -> list[dict[str, str]]:
        """Which fields the queue can enforce. It asks the remote, so call it in no transaction."""

    def lock(self, repository_id: int) -> None:
        """Lock the repository's queues. They always come before an item's own lock."""

    def withdraw(self, actor: Actor, item_id: int, *, is_revised: bool) -> None:
        """End the item's live entry, or refuse if that is already landing."""


landing: Landing
