"""What the registry needs of the apps above it, which register themselves here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from accounts.actors import Actor
from registry.models import Repository
from registry.policy import ApprovalPolicy
from registry.remotes.mirror import Mirror


@dataclass(frozen=True)
class Holding:
    """A lease, a reservation or a place in a queue."""

    account: int
    repository: str
    # As the audit trail knows it.
    subject: str
    description: str


class Holder(Protocol):
    def held_by(self, accounts: Collection[int]) -> list[Holding]: ...

    def take_back(self, actor: Actor, account: int, why: str) -> None:
        """Call it with every queue locked."""


@dataclass(frozen=True)
class Survey:
    """A repository's default target, which the registry has just been brought up to."""

    mirror: Mirror
    tip: str
    namespaces_of: Callable[[Sequence[str]], Collection[str]]
    approvals: ApprovalPolicy


@dataclass(frozen=True)
class Deed:
    """A landing or an approval."""

    at: datetime
    account: int
    paths: Sequence[str]
    semantic_owner: str
    is_change: bool


class Landing(Protocol):
    def lock_all(self) -> None:
        """Lock every queue. They always come before the registry's own lock."""

    def survey(self, repository: Repository) -> Survey:
        """It asks the remote, so call it in no transaction. Raises TryLater."""

    def forget_forge(self, actor: Actor, repository: Repository) -> None:
        """End the entries that cannot go on without it."""

    def start_over(self, actor: Actor, repository: Repository, why: str) -> None:
        """Have its live entries judged afresh."""

    def deeds(self, repository: Repository, since: datetime) -> list[Deed]: ...

    def prepare_submission(
        self, actor: Actor, repository: Repository, branch: str, reason: str
    ) -> Callable[[], int]:
        """Ask the remote, and return the rest of the work, which gives the entry's id."""


holders: list[Holder] = []
landing: Landing


def held_by(accounts: Collection[int]) -> list[Holding]:
    return [holding for holder in holders for holding in holder.held_by(accounts)]
