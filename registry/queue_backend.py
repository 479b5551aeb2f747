"""What the registry asks of the queue, which lies above it. The settings name the class."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from django.conf import settings
from django.utils.module_loading import import_string

from accounts.actors import Actor
from registry.models import Repository, Target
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


@dataclass(frozen=True)
class TargetSnapshot:
    """A repository's default target, which the registry has just been brought up to."""

    mirror: Mirror
    tip: str
    namespaces_of: Callable[[Sequence[str]], Collection[str]]
    approvals: ApprovalPolicy


@dataclass(frozen=True)
class Contribution:
    """A landing or an approval."""

    at: datetime
    account: int
    paths: Sequence[str]
    semantic_owner: str
    is_change: bool


@dataclass(frozen=True)
class LiveChange:
    """An entry that has not ended."""

    entry: int
    branch: str
    submitter: str
    work_item: int | None
    task_id: str | None
    paths: Sequence[str]


class QueueBackend(Protocol):
    def read_target(self, repository: Repository) -> TargetSnapshot:
        """It asks the remote, so call it in no transaction. Raises TryLater."""

    def set_up(self, actor: Actor, target: Target) -> str:
        """Have `doctor` look at a new target, and return the page that tells of it."""

    def contributions(self, repository: Repository, since: datetime) -> list[Contribution]: ...

    def live_changes(self, repository_id: int) -> list[LiveChange]: ...

    def held_by(self, accounts: Collection[int]) -> list[Holding]: ...

    def prepare_submission(
        self, actor: Actor, repository: Repository, branch: str, reason: str
    ) -> Callable[[], int]:
        """Ask the remote, and return the rest of the work, which gives the entry's id."""


def queue_backend() -> QueueBackend:
    # The registry's own pages and tasks lie beneath the queue too, so none can pass it in.
    backend: QueueBackend = import_string(settings.QUEUE_BACKEND)()
    return backend
