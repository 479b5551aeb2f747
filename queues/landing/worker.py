"""Take one step of one entry, and say whose fault it is if that fails."""

import logging
from contextlib import suppress

from queues.engine.findings import CommandFailed, Finding, Rejected, TargetBroken, Unavailable
from queues.engine.pipeline import races
from queues.engine.sandbox.process import Stopped
from queues.landing import claims, slots, steps, task_queues, tracking, transitions
from queues.landing.job import ForgeGate, Job
from queues.landing.layouts import TargetLayout
from queues.landing.stacking import CandidateGone
from queues.states import Step
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable

logger = logging.getLogger(__name__)

_STEPS = {Step.STAGE: steps.stage, Step.VERIFY: steps.verify, Step.LAND: steps.land}
_RETRIES = "The entry tries again by itself."


def take_step(entry_id: int, step: Step, gate: ForgeGate) -> bool:
    """False if that step was not due."""
    if claim := claims.claim(entry_id, step):
        with claim.renewed(), suppress(claims.ClaimLost):
            _attempt(Job(claim, gate))
    return claim is not None


def verify_next(gate: ForgeGate) -> None:
    if any(take_step(entry_id, Step.VERIFY, gate) for entry_id in slots.waiting_in_turn()):
        # Another may have been kept back by its repository's cap.
        task_queues.enqueue_verification()


def _attempt(job: Job) -> None:
    try:
        _STEPS[job.claim.step](job)
    except Stopped:
        # Handed back at once, so that the next worker need not wait for the claim to lapse.
        with job.claim.writing() as entry:
            transitions.release(entry)
            entry.save()
    except CandidateGone:
        with job.claim.writing() as entry:
            why = Finding("stacked", "A candidate that it needs is gone from the remote.")
            if entry.beneath_id and not entry.candidate:
                return transitions.try_alone_later(entry, why)
            transitions.requeue(entry, why.message)
    except (Rejected, CommandFailed) as fault:
        _reject(job, fault.findings)
    except TargetBroken as fault:
        with job.claim.writing() as entry:
            if entry.beneath_id:
                return transitions.try_alone_later(entry, fault.finding)
            entry.broken_tip = job.base
            transitions.wait(entry, fault.finding)
    except Exception as error:
        with job.claim.writing() as entry:
            transitions.back_off(entry, _outage(error))


def _reject(job: Job, findings: list[Finding]) -> None:
    if job.entry.work_item_id and job.base:
        with suppress(Rejected, RemoteUnavailable, GitError):
            layout = TargetLayout.at(job.mirror.git, job.base).layout
            findings = races.mark_lost_race(findings, job.change(), layout)
    # The target may have moved, or taken this very commit, while the step ran.
    tip, obstacle = job.base, None
    with suppress(RemoteUnavailable, GitError):
        seen = tracking.refresh(job.queue, job.mirror)
        if job.entry.candidate is None:
            obstacle = job.obstacle(job.entry.paths, seen)
        tip = seen
    with job.claim.writing() as entry:
        if entry.candidate:
            transitions.fail(entry, findings)
        elif entry.beneath_id:
            transitions.try_alone_later(entry, findings[0])
        elif obstacle:
            transitions.overtake(entry, obstacle)
        elif tip == job.base != entry.queue.tip:
            transitions.requeue(entry, "The target has moved.")
        else:
            transitions.reject(entry, findings)


def _outage(error: Exception) -> Finding:
    if isinstance(error, Unavailable):
        return error.finding
    if isinstance(error, RemoteUnavailable):
        hint = f"Check the remote, and its URL in `factoryops repo list`. {_RETRIES}"
        return Finding("unavailable", f"The remote failed: {error}", hint)
    logger.error("A step failed", exc_info=error)
    message = f"The worker met a fault of its own ({type(error).__name__}: {error})."
    return Finding("unavailable", message, f"Run `factoryops doctor` on its machine. {_RETRIES}")
