"""The last check of everything that could still keep a verified candidate from landing."""

from queues.landing import transitions
from queues.landing.approvals.judging import Judge
from queues.landing.job import Job
from queues.landing.work_items import own_commits, require_own_work
from queues.models import Candidate
from queues.states import State


def begin_landing(job: Job, candidate: Candidate) -> bool:
    """Record the intent to land it on its base. If False, it has been told what comes next."""
    commits = own_commits(job.mirror.git, head=job.entry.head_sha, tip=candidate.base_sha)
    forge_allows = job.gate.prepare_clearance(job.entry)
    # A pause, a hold, a cancellation or an outdated candidate would by now have raised the fence.
    with job.claim.writing() as entry:
        require_own_work(entry, commits)
        if not forge_allows(entry):
            is_clear = False
        else:
            Judge(entry.queue).refresh(entry)
            is_clear = not entry.needs_approval
        if is_clear and entry.state != State.LANDING:
            candidate.save(update_fields=["original_sha", "base_sha", "sha"])
            transitions.move(entry, State.LANDING, old=candidate.base_sha, new=candidate.sha)
        elif not is_clear and entry.state == State.LANDING:
            transitions.requeue(entry, "It lacks an approval now.")
    return is_clear
