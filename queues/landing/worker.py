"""Take one step of one entry, and say whose fault it is if that fails."""

import logging
from contextlib import suppress

from queues.engine.findings import CommandFailed, Finding, Rejected, TargetBroken, Unavailable
from queues.engine.process import Stopped
from queues.landing import claims, steps, transitions, watching
from queues.landing.job import CandidateGone, Job
from queues.landing.states import State, Step
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable

logger = logging.getLogger(__name__)

_STEPS = {Step.STAGE: steps.stage, Step.VERIFY: steps.verify, Step.LAND: steps.land}
_RETRIES = "The entry tries again by itself."


def take_step(entry_id: int, step: Step) -> None:
    if claim := claims.claim(entry_id, step):
        with claim.renewed(), suppress(claims.ClaimLost):
            _attempt(Job(claim))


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
            transitions.requeue(entry, "Its candidate was deleted from the remote.")
    except (Rejected, CommandFailed) as fault:
        _reject(job, fault.findings)
    except TargetBroken as fault:
        with job.claim.writing() as entry:
            entry.broken_tip = job.base
            transitions.wait(entry, fault.finding)
    except Exception as error:
        with job.claim.writing() as entry:
            transitions.back_off(entry, _outage(error))


def _reject(job: Job, findings: list[Finding]) -> None:
    # The target may have moved, or taken this very commit, while the step ran.
    with suppress(RemoteUnavailable, GitError):
        watching.look(job.queue, job.mirror)
    with job.claim.writing() as entry:
        if entry.queue.tip != job.base:
            transitions.overtake(entry)
        else:
            entry.findings = entry.findings if entry.candidate else []
            steps.add_findings(entry, findings)
            transitions.end(entry, State.REJECTED, findings[0])


def _outage(error: Exception) -> Finding:
    if isinstance(error, Unavailable):
        return error.finding
    if isinstance(error, RemoteUnavailable):
        hint = f"Check the remote, and its URL in `factoryops repo list`. {_RETRIES}"
        return Finding("unavailable", f"The remote failed: {error}", hint)
    logger.error("A step failed", exc_info=error)
    message = f"The worker met a fault of its own ({type(error).__name__}: {error})."
    return Finding("unavailable", message, f"Run `factoryops doctor` on its machine. {_RETRIES}")
