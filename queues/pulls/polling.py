"""One round with a repository's forge. A webhook only brings the next round forward."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial

from django.db.models import Q, QuerySet
from django.db.models.functions import Least, Now

from queues.engine.findings import Finding, printable
from queues.landing import (
    backoff,
    batches,
    scheduling,
    staging_branches,
    task_queues,
    tracking,
    transitions,
)
from queues.models import Entry
from queues.pulls import checks, ci, merging, reporting, syncing
from queues.pulls.intake import Intake
from queues.states import Step
from registry import advisory_locks
from registry.connections import forge_of, mirror_of
from registry.models import ForgeLink
from registry.remotes.forges.http import Quota
from registry.remotes.forges.types import Outcome, RateLimited, Result
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable

logger = logging.getLogger(__name__)

_LOCK_CLASS = 7303
# A task that is lost is sent again after this.
_ENQUEUE_AGAIN_AFTER = timedelta(seconds=30)
_BUSY_POLL_SECONDS = 10
_LONGEST_BACKOFF_SECONDS = 900
_NO_VERDICT = (Outcome.MISSING, Outcome.SKIPPED, Outcome.UNDECIDED)


def tick() -> None:
    unlimited = Q(limited_until=None) | Q(limited_until__lte=Now())
    due = ForgeLink.objects.filter(unlimited, poll_due_at__lte=Now(), rests_until__lte=Now())
    due = due.filter(repository__removed_at=None)
    for link_id in due.values_list("pk", flat=True):
        if due.filter(pk=link_id).update(rests_until=Now() + _ENQUEUE_AGAIN_AFTER):
            task_queues.enqueue_poll(link_id)


def poll(link_id: int) -> None:
    with advisory_locks.session_lock(_LOCK_CLASS, link_id, wait=False) as is_alone:
        own = ForgeLink.objects.filter(pk=link_id)
        if not (is_alone and (link := own.select_related("repository").first())):
            return
        # Set first, so that a webhook from here on brings another round.
        own.update(poll_due_at=Now() + timedelta(seconds=link.poll_seconds))
        quota, problems = Quota(), list[str]()
        try:
            _Round(link, quota, problems).run()
            failures, rest = 0, quota.spent * link.forge_class.pause_per_request
        except (RemoteUnavailable, GitError) as error:
            problems.insert(0, str(error))
            failures = link.failures + 1
            first = error.seconds if isinstance(error, RateLimited) else 2
            rest = min(first * 2 ** min(link.failures, 10), max(first, _LONGEST_BACKOFF_SECONDS))
        problem = printable(problems[0]) if problems else ""
        own.update(failures=failures, problem=problem, rests_until=Now() + timedelta(seconds=rest))
        if failures or _live(link).exists() or reporting.unanswered(link).exists():
            soon = Now() + timedelta(seconds=0 if failures else _BUSY_POLL_SECONDS)
            own.update(poll_due_at=Least("poll_due_at", soon))


class _Round:
    def __init__(self, link: ForgeLink, quota: Quota, problems: list[str]) -> None:
        self._link, self._problems = link, problems
        self._forge, self._mirror = forge_of(link, quota), mirror_of(link.repository)
        self._rules = cache(self._forge.rules)

    def run(self) -> None:
        for entry_id in _live(self._link).order_by("pk").values_list("pk", flat=True):
            self._guard(partial(self._follow, entry_id))
        Intake(self._link, self._forge).run(self._guard)
        reporter = reporting.Reporter(self._link, self._forge)
        for row in reporting.unanswered(self._link):
            self._guard(partial(reporter.tell, row))

    def _guard(self, act: Callable[[], None]) -> bool:
        try:
            act()
        except RateLimited:
            raise
        except Exception as error:  # one pull request's trouble must not stall the others
            if not isinstance(error, RemoteUnavailable):
                logger.exception("A poll of %s failed", self._link)
            self._problems.append(str(error) or type(error).__name__)
            # If it is the forge as a whole, this says so, and ends the round.
            self._forge.pulls()
            return False
        return True

    def _follow(self, entry_id: int) -> None:
        related = ("queue__target__repository__forge", "forge_state__pull")
        entry = Entry.objects.with_candidate().select_related(*related).get(pk=entry_id)
        if not entry.is_open:
            return
        snapshot = syncing.read_forge(entry, self._forge, self._rules(entry.queue.target.branch))
        if snapshot is None:
            return
        if (pull := snapshot.mergeability.pull) and pull.state == "merged":
            # It may be our own push that merged it, or a later commit that holds this one.
            tracking.refresh(entry.queue, self._mirror, is_thorough=True)
            if merging.conclude(entry, pull, self._mirror):
                return
        on_base = self._on_base(entry, snapshot)
        with scheduling.changing(entry.queue_id) as queue:
            entry = queue.entries.get(pk=entry_id)
            is_fresh = entry.is_open and syncing.is_current(entry, snapshot)
            must_offer = is_fresh and _take(entry, snapshot, on_base)
        if must_offer:
            merging.offer(entry, self._mirror, snapshot.mergeability)

    def _on_base(self, entry: Entry, snapshot: syncing.ForgeSnapshot) -> list[Result]:
        """Asked only when it decides whose fault a failure is."""
        candidate = entry.candidate
        has_failed = checks.having(Outcome.FAILED, snapshot.results)
        if not (candidate and candidate.is_at_forge and has_failed) or ci.stands_on_others(entry):
            return []
        found = syncing.required(candidate, self._forge.results(candidate.fits_tip))
        pairs = zip(snapshot.results, found, strict=True)
        if any(a.outcome is Outcome.FAILED and b.outcome in _NO_VERDICT for a, b in pairs):
            staging_branches.push_base(entry.queue, self._mirror, entry, candidate.fits_tip)
        return found


def _take(entry: Entry, snapshot: syncing.ForgeSnapshot, on_base: list[Result]) -> bool:
    """Returns whether the pull request's branch has yet to be given the candidate."""
    wait = syncing.apply(entry, snapshot)
    candidate = entry.candidate
    if not (entry.is_live and candidate and candidate.is_at_forge) or entry.forge_wait:
        return False
    if entry.pending_failure is not None or not ci.take_results(entry, snapshot, on_base):
        return False
    pull = snapshot.mergeability.pull
    is_offered = pull is not None and pull.head == candidate.offered_sha
    must_offer = syncing.config_of(entry).merges_on_forge and not is_offered
    if not (must_offer or wait):
        batches.succeed(entry)
    elif candidate.offered_sha and ci.is_overdue(entry):
        message = "Its settled commit could not be pushed to the pull request's branch."
        hint = "Let FactoryOps push to that branch."
        backoff.step_aside(entry, Step.VERIFY, wait or Finding("unavailable", message, hint))
        return False
    elif wait:
        entry.reason = transitions.as_reason(wait)
        entry.save(update_fields=["reason"])
    return must_offer


def _live(link: ForgeLink) -> QuerySet[Entry]:
    return Entry.objects.live().filter(queue__target__repository=link.repository_id)
