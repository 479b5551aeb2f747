"""Take one step of one entry, and act on its outcome."""

import logging
from collections.abc import Callable
from contextlib import suppress

from queues.landing import (
    assembly,
    backoff,
    batches,
    claims,
    outcomes,
    rejecting,
    slots,
    task_queues,
    transitions,
)
from queues.landing.job import ForgeGate, Job
from queues.landing.outcomes import Cause, Outcome, TryAgain
from queues.landing.steps.blame import blame
from queues.landing.steps.fetch import fetch
from queues.landing.steps.land import land
from queues.landing.steps.prove import prove
from queues.landing.steps.stage import stage
from queues.landing.steps.verify import verify
from queues.models import Entry
from queues.states import Step

logger = logging.getLogger(__name__)


def take_step(entry_id: int, step: Step, gate: ForgeGate) -> bool:
    """False if that step was not due."""
    if claim := claims.claim(entry_id, step):
        job = Job(claim, gate)
        with claim.renewed(), suppress(claims.ClaimLost):
            try:
                _act_on(job, _run(job))
            except claims.ClaimLost:
                raise
            except Exception as error:  # or the claim would lapse, and the step run for ever
                _act_on(job, outcomes.of_exception(error))
    return claim is not None


def verify_next(gate: ForgeGate) -> None:
    if any(take_step(entry_id, Step.VERIFY, gate) for entry_id in slots.waiting_in_turn()):
        # Another may have been kept back by its repository's cap.
        task_queues.enqueue_verification()


def _run(job: Job) -> Outcome:
    try:
        return _work_for(job)(job)
    except assembly.Obstructed as obstructed:
        assembly.make_way(job, obstructed)
        return outcomes.Done()
    except claims.ClaimLost:
        raise
    except Exception as error:
        return outcomes.of_exception(error)


def _work_for(job: Job) -> Callable[[Job], Outcome]:
    """All that runs a repository's commands on a candidate is the step `verify`."""
    if not job.entry.is_fetched:
        return fetch
    if job.claim.step is not Step.VERIFY:
        return stage if job.claim.step is Step.STAGE else land
    if job.entry.awaits_verdict:
        return blame
    return verify if job.entry.is_in_train else prove


def _act_on(job: Job, outcome: Outcome) -> None:
    match outcome:
        case outcomes.Done():
            pass
        case outcomes.Rejected(findings):
            rejecting.reject(job, findings)
        case outcomes.TargetBroken(reason):
            with job.claim.writing() as entry:
                if entry.stacked_on_id:
                    transitions.try_alone_later(entry, reason.message)
                else:
                    transitions.wait_for_target(entry, job.base, reason)
        case TryAgain():
            with job.claim.writing() as entry:
                _try_again(entry, job.claim.step, outcome)
        case outcomes.InternalError(error):
            logger.error("The step %s of %s failed", job.claim.step, job.entry, exc_info=error)
            with job.claim.writing() as entry:
                backoff.after_internal_error(entry, job.claim.step, error)


def _try_again(entry: Entry, step: Step, outcome: TryAgain) -> None:
    match outcome.cause:
        case Cause.INTERRUPTED:
            # Handed back at once, so that the next worker need not wait for the claim to lapse.
            transitions.release(entry)
        case Cause.OUTAGE:
            # One of a batch may be what kills the command, or lacks a program.
            if step is Step.VERIFY and entry.verification and len(entry.verification.batch) > 1:
                batches.shrink(entry.queue)
            backoff.after_outage(entry, step, outcome.reason)
        case Cause.CANDIDATE_LOST if entry.candidate or not entry.stacked_on_id:
            transitions.requeue(entry, outcome.message)
        case Cause.CANDIDATE_LOST | Cause.STACKED:
            transitions.try_alone_later(entry, outcome.message)
        case Cause.OVERTAKEN:
            transitions.overtake(entry, outcome.message)
        case Cause.REFUSED:
            transitions.requeue(entry, outcome.message)
            backoff.after_outage(entry, step, outcome.reason)
