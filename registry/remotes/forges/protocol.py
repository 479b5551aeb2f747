"""All that the queue asks of the place where a repository lives."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import ClassVar, Literal, Protocol

from registry.diagnosis import Check
from registry.remotes.forges.http import Quota
from registry.remotes.forges.types import (
    Access,
    Blocker,
    CiSyntax,
    Comment,
    LabelEvent,
    Landing,
    Pull,
    Pusher,
    Result,
    Review,
    Rules,
    Webhook,
)
from registry.remotes.git import Person

StatusState = Literal["pending", "success", "failure", "error"]


class Host(Protocol):
    """What every landing asks, with or without a forge."""

    def pulls(self) -> list[Pull]:
        """The open ones."""

    def cancel_runs(self, branch: str) -> None: ...


class Forge(Host, Protocol):
    """All that differs from one forge to the next. A method that asks it may raise ForgeError."""

    # As the API, the command line and the database name it.
    kind: ClassVar[str]
    title: ClassVar[str]
    has_apps: ClassVar[bool]
    has_subgroups: ClassVar[bool]
    # How long polling pauses for each request that it has made.
    pause_per_request: ClassVar[float]
    ci_syntax: ClassVar[CiSyntax]
    # Where its CI looks for workflow files.
    workflow_folders: ClassVar[Sequence[str]]

    def __init__(self, access: Access, secret: str, quota: Quota) -> None: ...

    @staticmethod
    def default_api_url(site: str) -> str:
        """Given the address under which it serves repositories."""

    @staticmethod
    def pull_ref(number: int) -> str:
        """The ref from which git fetches a pull request's commit."""

    @staticmethod
    def read_webhook(headers: Mapping[str, str], body: bytes, secret: str) -> Webhook | None:
        """None unless it bears the secret, or is signed with it."""

    @staticmethod
    def read_greeting(text: str) -> Pusher:
        """Given what it says to an SSH login with no command."""

    def login(self) -> str:
        """The name under which FactoryOps acts."""

    def identity(self) -> Person | None:
        """The name and address by which the forge would know that account's commits."""

    def git_credential(self) -> str:
        """user:password, percent-encoded."""

    def rules(self, branch: str) -> Rules: ...

    def blockers(self, number: int) -> list[Blocker]:
        """Those that the branch's rules do not show."""

    def results(self, commit: str, pull: Pull | None = None) -> list[Result]:
        """The latest of each status and check on that very commit, as that pull request's."""

    def pull(self, number: int) -> Pull: ...

    def open_pull(self, branch: str, *, into: str, title: str, body: str) -> Pull: ...

    def reviews(self, number: int) -> list[Review]:
        """Only those that count: not dismissed, and by someone who may write."""

    def pulls_of_same_commit(self, pull: Pull) -> list[int]:
        """The other open pull requests of the same commit, which landing would merge too."""

    def may_write(self, login: str) -> bool: ...

    def members_of(self, team: str) -> list[str] | None:
        """Given its handle in CODEOWNERS. None if it is hidden or missing, and none for a user."""

    def labelling(self, number: int, label: str) -> LabelEvent | None:
        """The last time that someone added it."""

    def remove_label(self, number: int, label: str) -> None: ...

    def comments_since(self, moment: datetime) -> list[Comment]: ...

    def comments_on(self, number: int) -> list[Comment]: ...

    def write_comment(self, number: int, body: str, replacing: int | None) -> int: ...

    def set_status(self, commit: str, state: StatusState, description: str) -> None: ...

    def merge(self, number: int, *, head: str, method: str, title: str, body: str) -> None: ...

    def mark_merged(self, number: int, commit: str) -> None:
        """After a push has landed it."""

    def close(self, number: int) -> None: ...

    def restricts(self, branch: str) -> bool:
        """Whether a rule would cover a new branch of that name."""

    def webhook_urls(self) -> list[str]:
        """Of the active ones."""

    def diagnose(self, landing: Landing) -> Iterator[Check]:
        """Its permissions, and whether it can land in that way."""


class PlainGit:
    """A remote with nothing but refs."""

    def pulls(self) -> list[Pull]:
        return []

    def cancel_runs(self, branch: str) -> None:
        """It runs nothing."""
