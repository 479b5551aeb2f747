"""What happens to entries in the train, and to their verifications. The queue must be locked."""

from collections.abc import Collection, Sequence
from dataclasses import asdict

from django.db.models import Max

from accounts import clock
from queues.engine.findings import CommandFailed, Finding
from queues.engine.pipeline.suite import commands_reached
from queues.landing import backoff, shrinking, transitions
from queues.landing.snapshots import Batch
from queues.models import Candidate, Entry, Queue, Verification
from queues.states import State, Step


def join(queue: Queue, entry_ids: Sequence[int]) -> None:
    last = queue.entries.live().aggregate(last=Max("candidate__train_place"))["last"] or 0
    for place, entry_id in enumerate(entry_ids, last + 1):
        current = queue.entries.filter(pk=entry_id).values("candidate")
        Candidate.objects.filter(pk__in=current).update(train_place=place)


def begin(top: Entry, batch: Batch, bisects: int | None) -> None:
    assert top.candidate is not None
    top.candidate.verification = top.queue.verifications.create(
        batch=list(batch.entries),
        stands_on=list(batch.stands_on),
        bisects_id=bisects,
        started_at=clock.now(),
    )
    top.candidate.save(update_fields=["verification"])
    top.last_verification = top.candidate.verification
    top.queue.entries.filter(pk__in=batch.entries).update(last_verification=top.last_verification)


def members(top: Entry) -> list[Entry]:
    """The live entries of its batch, itself last."""
    others = [key for key in verification_of(top).batch if key != top.pk]
    rows = top.queue.entries.live().with_candidate().in_bulk(others)
    return [*(rows[key] for key in others if key in rows), top]


def note_all(top: Entry, what: str) -> None:
    """An entry that is verified alone has other events that say as much."""
    run = verification_of(top)
    if len(run.batch) > 1 or run.bisects_id:
        for entry in members(top):
            transitions.note(entry, what, batch=run.batch, commit=run.sha)


def succeed(top: Entry) -> None:
    backoff.after_success(top, Step.VERIFY)
    transitions.pass_verification(top)
    if not top.is_in_train:
        return
    queue, run = top.queue, verification_of(top)
    for entry in members(top)[:-1]:
        transitions.note(entry, "verified", commit=run.sha, batch=run.batch)
    queue.passed_at = run.passed_at
    queue.sound_at = max(filter(None, (queue.sound_at, run.started_at)), default=None)
    queue.shrinkage -= bool(queue.shrinkage and not run.bisects_id)
    queue.save(update_fields=["passed_at", "sound_at", "shrinkage"])


def fail(top: Entry, failure: CommandFailed | Finding) -> None:
    """A plain finding is the forge's, which has already been asked about the target."""
    run = verification_of(top)
    if isinstance(failure, Finding):
        run.failure = {"finding": failure.as_dict()}
    else:
        since = (run.bisects.suspected_at if run.bisects else None) or clock.now()
        run.failure = {
            "finding": failure.finding.as_dict(),
            "commands": list(commands_reached(failure)),
            "obstacle": asdict(failure.obstacle) if failure.obstacle else None,
            "since": since.isoformat(),
        }
    run.save(update_fields=["failure"])
    transitions.release(top)
    note_all(top, "batch_failed")


def suspect(entry: Entry) -> None:
    """Those behind it go round it, and it is judged once all beneath it has landed."""
    failure = verification_of(entry).failure or {}
    transitions.fail(entry, [Finding.from_dict(failure["finding"])])
    shrink(entry.queue)


def shrink(queue: Queue) -> None:
    queue.shrinkage = shrinking.after_failure(queue.batch, queue.shrinkage)
    queue.save(update_fields=["shrinkage"])


def drop_verification(entry: Entry) -> None:
    """It stays in the train. A worker that has it stops."""
    Candidate.objects.filter(pk=entry.candidate_id or 0).update(verification=None)
    entry.queue.entries.live().filter(last_verification=entry.verification).update(
        last_verification=None
    )
    transitions.release(entry)


def drop_outdated(queue: Queue, scopes: Collection[str]) -> None:
    """After a push from outside. With no scopes named, it concerns every verification.

    The push may have mended what an entry has failed on, so a failure goes too.
    """
    in_train = queue.entries.filter(state=State.VERIFYING, candidate__train_place__isnull=False)
    for entry in in_train.exclude(candidate__verification=None).with_candidate():
        run = verification_of(entry)
        is_apart = scopes and run.fingerprints and run.fingerprints.keys().isdisjoint(scopes)
        if is_apart:
            continue
        if entry.pending_failure is None:
            drop_verification(entry)
            message = f"The target has moved to {queue.tip[:10]}."
            transitions.note(entry, "unverified", message=message)
        else:
            transitions.overtake(entry)


def verification_of(entry: Entry) -> Verification:
    assert entry.verification is not None
    return entry.verification
