"""Download a commit that its submission could not wait for, and do what that had to leave out."""

from contextlib import suppress

from queues.engine.findings import Finding, Rejected
from queues.landing import admission, backoff, tracking, transitions
from queues.landing.classification import Classification
from queues.landing.job import Job, commit_gone
from queues.landing.layouts import TargetLayout
from queues.landing.outcomes import Done, Outcome
from queues.states import Step


def fetch(job: Job) -> Outcome:
    is_held = job.mirror.fetch_and_pin(job.entry.head_sha, ref=job.entry.source_ref)
    job.base = tracking.refresh(job.queue, job.mirror)
    if fault := _objection(job) if is_held else commit_gone(job.entry):
        with job.claim.writing() as entry:
            transitions.reject(entry, [fault])
        return Done()
    found = None
    # Staging says the same, as the entry's reason.
    with suppress(Rejected):
        layout = TargetLayout.at(job.mirror.git, job.base).layout
        found = Classification.of(job.entry, job.change(), layout)
    with job.claim.writing() as entry:
        if found:
            found.record(entry)
        entry.is_fetched, entry.placed_at, entry.first_staged_at = True, None, None
        backoff.after_success(entry, Step.STAGE)
        transitions.requeue(entry, f"It has been fetched, and joins {', '.join(entry.lanes)}.")
    return Done()


def _objection(job: Job) -> Finding | None:
    entry = job.entry
    offer = admission.Offer(entry.branch, entry.head_sha, job.base, entry.work_item_id)
    if fault := admission.reverted_work(job.queue, job.mirror.git, offer):
        return fault
    # Only an administrator's own submission is approved by its submitter.
    is_exempt = entry.approved_by == entry.submitter.username
    return None if is_exempt else admission.other_work(job.queue, job.mirror, offer)
