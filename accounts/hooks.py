"""What accounts need of the registry, which lies above them and registers itself here."""

from collections.abc import Callable
from typing import Protocol

from accounts.actors import Actor
from accounts.models import User


class Enrol(Protocol):
    def __call__(self, actor: Actor, account: User, sponsor: str | None = None) -> object:
        """Give a new account its maintainer, or tell that of a change of kind."""


enrol: Enrol
has_retired: Callable[[int], bool]
