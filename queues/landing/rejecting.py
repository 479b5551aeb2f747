"""Act on a failure, once it is sure that the failure is the entry's own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from queues.engine.findings import Finding, Rejected, listing
from queues.engine.pipeline import races
from queues.landing import arrivals, tracking, transitions
from queues.landing.job import Job
from queues.landing.layouts import TargetLayout
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable

_MOST_PATHS = 200
_MOST_COMMITS = 50


def reject(job: Job, findings: Sequence[Finding]) -> None:
    if job.base:
        with suppress(Rejected, RemoteUnavailable, GitError):
            findings = _with_cause(job, findings)
    # The target may have moved, or taken this very commit, while the step ran.
    tip, obstacle = job.base, None
    with suppress(RemoteUnavailable, GitError):
        seen = tracking.refresh(job.queue, job.mirror)
        if job.entry.candidate is None:
            obstacle = job.obstacle(job.entry.paths, seen)
        tip = seen
    with job.claim.writing() as entry:
        # What fails in the train because of others is found out before it comes to this.
        if entry.is_in_train and entry.is_open:
            transitions.reject(entry, findings)
        elif entry.candidate:
            transitions.fail(entry, findings)
        elif entry.stacked_on_id:
            transitions.try_alone_later(entry, findings[0].message)
        elif obstacle:
            transitions.overtake(entry, obstacle)
        elif tip == job.base != entry.queue.tip:
            transitions.requeue(entry, "The target has moved.")
        else:
            transitions.reject(entry, findings)


def _with_cause(job: Job, findings: Sequence[Finding]) -> Sequence[Finding]:
    """Say what part the target's landings since the branch began have in it."""
    conflicted = [found.path for found in findings if found.code == "conflict" and found.path]
    if conflicted and not job.entry.stacked_on_id and (others := _changers_of(job, conflicted)):
        first, *rest = findings
        message = f"{first.message}\nIt collided with {listing(others)}."
        findings = [replace(first, message=message), *rest]
    if job.entry.work_item_id:
        layout = TargetLayout.at(job.mirror.git, job.base).layout
        return races.mark_lost_race(list(findings), job.change(), layout)
    return findings


def _changers_of(job: Job, paths: Sequence[str]) -> list[str]:
    """The entries and direct pushes that have changed those paths, the latest first."""
    commits = job.mirror.git.text(
        *("rev-list", "--first-parent", f"--max-count={_MOST_COMMITS}"),
        *(f"{job.entry.head_sha}..{job.base}", "--"),
        *(f":(literal){path}" for path in paths[:_MOST_PATHS]),
    ).split()
    return arrivals.names_of(job.queue, commits)
