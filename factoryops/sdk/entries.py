import math
import time
from typing import NotRequired, cast

from typing_extensions import TypedDict

from factoryops.sdk.base import Page, Reason, Resource
from factoryops.sdk.work_items import Verdict

# Of a failed command, in characters.
MOST_OUTPUT = 4000

_MOST_FAILURES = 3
_LONGEST_POLL_SECONDS = 30


class Allocation(TypedDict):
    namespace: str
    old: str
    new: str


class Hunk(TypedDict):
    line: int
    base: str
    target: str
    branch: str


class Finding(Reason):
    severity: str
    path: str
    # Of a file that was merged beyond git.
    rung: NotRequired[str]
    diff: NotRequired[str]
    # Of one that conflicts.
    hunks: NotRequired[list[Hunk]]
    truncated: NotRequired[bool]


class Proof(TypedDict):
    namespace: str
    status: str
    detail: str


class PullRequest(TypedDict):
    number: int
    title: str
    url: str


class Check(TypedDict):
    name: str
    outcome: str
    url: str


class Batch(TypedDict):
    entries: list[int]
    outcome: str
    is_bisection: bool


class EntrySummary(TypedDict):
    """Enough to follow an entry."""

    id: int
    state: str
    reason: Reason | None
    lanes: list[str]
    position: int | None
    landed_sha: str | None
    allocations: list[Allocation]
    ended_at: str | None


class Revert(TypedDict):
    reason: str
    kept_paths: list[str]
    note: str


class RevertSummary(EntrySummary):
    reverts: int | None
    revert: Revert | None


class Entry(RevertSummary):
    repository: str
    target: str
    branch: str
    head_sha: str
    submitter: str
    shadow: bool
    pull_request: PullRequest | None
    findings: list[Finding]
    proofs: list[Proof]
    verdicts: list[Verdict]
    checks: list[Check]
    batch: Batch | None
    rewound_at: str | None
    fetched: bool
    previous_attempt: int | None
    next_attempt: int | None
    reverted_by: int | None


class Log(TypedDict):
    title: str
    succeeded: bool
    output: str
    ending: str
    seconds: float


class Entries(Resource[Entry]):
    path = "entries"

    def submit(
        self,
        repository: str,
        branch: str | None = None,
        *,
        pull_request: int | None = None,
        head_sha: str | None = None,
        target: str | None = None,
        work_item: int | None = None,
        fence: int | None = None,
        priority: int | None = None,
        waive: list[str] | None = None,
        emergency: bool | None = None,
        run: str | None = None,
        reason: str | None = None,
    ) -> Entry:
        return self._create(
            repository=repository,
            branch=branch,
            pull_request=pull_request,
            head_sha=head_sha,
            target=target,
            work_item=work_item,
            fence=fence,
            priority=priority,
            waive=waive,
            emergency=emergency,
            run=run,
            reason=reason,
        )

    def all(self, repository: str | None = None, *, live: bool | None = None) -> list[Entry]:
        return self._all(repository=repository, live=live)

    def page(
        self,
        repository: str | None = None,
        *,
        limit: int | None = None,
        work_item: int | None = None,
    ) -> Page[Entry]:
        return self._page(repository=repository, limit=limit, work_item=work_item)

    def get(self, entry: int, *, wait: float | None = None) -> Entry:
        """The server may hold its answer for `wait` seconds, or until the entry ends."""
        return self._get(entry, wait=wait)

    def wait(self, entry: int, *, seconds: float = math.inf) -> Entry:
        """The entry once it has ended, or as it is when the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            left = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL_SECONDS)
            found = self.get(entry, wait=left)
            if found["ended_at"] or time.monotonic() >= deadline:
                return found
            # A server with too many requests waiting answers at once.
            time.sleep(0.5)

    def logs(self, entry: int) -> list[Log]:
        """Newest first."""
        return cast(list[Log], list(self._client.each(self._route(entry, "logs"))))

    def failures(self, entry: int) -> list[Log]:
        """The end of the output of its last failed commands, oldest first."""
        failed = [log for log in self.logs(entry) if not log["succeeded"]][:_MOST_FAILURES]
        return [{**log, "output": log["output"][-MOST_OUTPUT:]} for log in reversed(failed)]

    def cancel(self, entry: int, *, reason: str | None = None) -> Entry:
        return self._act(entry, "cancel", reason=reason)

    def retry(self, entry: int, *, newest: bool | None = None) -> Entry:
        """With `newest`, it submits the commit that the branch is at now."""
        return self._act(entry, "retry", newest=newest)

    def revert(self, entry: int, *, reason: str, emergency: bool | None = None) -> Entry:
        """The new entry that undoes it. Its `revert` names the migrations that stay."""
        return self._act(entry, "revert", reason=reason, emergency=emergency)

    def approve(self, entry: int, *, reason: str | None = None) -> Entry:
        return self._act(entry, "approve", reason=reason)

    def prioritize(self, entry: int, priority: int, *, reason: str | None = None) -> Entry:
        return self._act(entry, "prioritize", priority=priority, reason=reason)
