"""What a forge says, in the same words whichever it is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from registry.remotes.mirror import RemoteUnavailable

# The name of the one status that FactoryOps posts.
OWN_STATUS = "factoryops"

# How a forge's own CI is configured.
CiSyntax = Literal["actions", "gitlab-ci"]


class ForgeError(RemoteUnavailable):
    """Like any outage, it is nobody's fault. The text holds no secret."""


class RateLimited(ForgeError):
    def __init__(self, seconds: float) -> None:
        super().__init__("The forge's rate limit is reached.")
        self.seconds = seconds


class Refused(ForgeError):
    """It understood the request, and did nothing."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Access:
    kind: str
    api_url: str
    # As owner/name. On GitLab, the owner may be group/subgroup.
    project: str
    app_id: str = ""


@dataclass(frozen=True)
class Webhook:
    delivery_id: str
    event: str


@dataclass(frozen=True)
class Pull:
    number: int
    title: str
    author: str
    url: str
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    labels: Sequence[str]
    base: str
    # For a fork, owner:branch.
    branch: str
    head: str
    # Where git fetches that commit from.
    ref: str
    is_fork: bool
    # Only once it is merged.
    merge_commit: str = ""

    def has_label(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)

    def is_merged_into(self, branch: str) -> bool:
        return (self.state, self.base) == ("merged", branch)


@dataclass(frozen=True)
class Review:
    """Someone's standing verdict."""

    login: str
    approves: bool
    commit: str


@dataclass(frozen=True)
class Comment:
    id: int
    # Of the pull request, or the issue.
    number: int
    login: str
    body: str
    created_at: datetime
    updated_at: datetime
    # Whether the forge says that it is an App, which no role can be given to.
    is_by_bot: bool = False


@dataclass(frozen=True)
class LabelEvent:
    id: int
    login: str
    is_by_bot: bool = False


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    RUNNING = "running"
    SKIPPED = "skipped"
    # Cancelled, or in a state that is not known here.
    UNDECIDED = "undecided"
    MISSING = "missing"


@dataclass(frozen=True)
class Result:
    name: str
    outcome: Outcome
    url: str = ""
    app: int | None = None


@dataclass(frozen=True)
class RequiredCheck:
    """A required check."""

    name: str
    # The only App whose word counts.
    app: int | None = None
    is_pattern: bool = False


@dataclass(frozen=True)
class Rules:
    """Of one branch, all layers together."""

    needs_pull: bool = False
    approvals: int = 0
    # Whether an approval counts only for the commit that it was given on.
    needs_fresh_approvals: bool = False
    needs_owners: bool = False
    checks: Sequence[RequiredCheck] = ()
    # Whether one of those passes by being skipped.
    passes_skipped: bool = True
    needs_up_to_date: bool = False
    needs_linear_history: bool = False
    # Of "merge" and "squash", those that a pull request may not be merged by.
    banned_methods: Collection[str] = ()
    # Whether only some of those who may write may merge.
    limits_mergers: bool = False
    # Why nothing may land there by any way of ours.
    bar: str = ""
    # Rules that a bypass would skip, and that FactoryOps cannot enforce in its place.
    others: Sequence[str] = ()


@dataclass(frozen=True)
class Blocker:
    """A reason that the forge itself gives for not merging one pull request."""

    code: Literal["needs_approval", "needs_checks", "blocked"]
    message: str


@dataclass(frozen=True)
class Pusher:
    """Whom git logs in as."""

    login: str = ""
    is_deploy_key: bool = False

    @property
    def is_unknown(self) -> bool:
        return not (self.login or self.is_deploy_key)


@dataclass(frozen=True)
class Landing:
    """How FactoryOps would land on a branch."""

    branch: str
    pushes: bool
    squashes: bool
    signs: bool = False
    # What the commit has passed by then.
    checks: Sequence[str] = ()
    # None where git logs in as the account that the forge's token is for.
    pusher: Pusher | None = None
