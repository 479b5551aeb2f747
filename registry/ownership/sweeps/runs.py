"""One run of each sweep at a time, and the record of it."""

from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from registry import advisory_locks
from registry.models import SweepRun

Kind, Outcome = SweepRun.Kind, SweepRun.Outcome

KEPT_FOR = timedelta(days=90)
_LOCK = 0x53574550


def interval(kind: str) -> timedelta:
    return timedelta(minutes=getattr(settings, f"FACTORYOPS_{kind.upper()}_SWEEP_MINUTES"))


def longest_normal_gap(kind: str) -> timedelta:
    """A longer time between two runs means that the service was down."""
    return max(3 * interval(kind), timedelta(minutes=2))


def visible_runs(actor: Actor) -> QuerySet[SweepRun]:
    return SweepRun.objects.none() if actor.repositories else SweepRun.objects.all()


def real_runs(kind: str) -> QuerySet[SweepRun]:
    return SweepRun.objects.filter(kind=kind, is_preview=False).order_by("-pk")


def is_due(kind: str) -> bool:
    last = real_runs(kind).filter(is_scheduled=True).first()
    return last is None or clock.now() - last.started_at >= interval(kind)


def overdue() -> list[str]:
    """A sentence for each sweep that beat has not started in time."""
    sentences = []
    for kind in Kind.values:
        last = real_runs(kind).filter(is_scheduled=True).first()
        if last is None:
            sentences.append(f"Beat has never started the {kind} sweep.")
        elif clock.now() - last.started_at > longest_normal_gap(kind):
            when = f"{last.started_at:%Y-%m-%d %H:%M} UTC"
            sentences.append(f"Beat is silent: it last started the {kind} sweep on {when}.")
    return sentences


def on_schedule(kind: str, is_wanted: Callable[[], bool], work: Callable[[SweepRun], None]) -> None:
    with advisory_locks.session_lock(_LOCK, Kind.values.index(kind), wait=False) as is_ours:
        if is_ours and is_wanted():
            _run(SERVICE, SweepRun(kind=kind, is_scheduled=True), work)
            SweepRun.objects.filter(started_at__lt=Now() - KEPT_FOR).delete()


def on_demand(
    actor: Actor, kind: str, work: Callable[[SweepRun], None], *, is_preview: bool = False
) -> SweepRun:
    with advisory_locks.session_lock(_LOCK, Kind.values.index(kind), wait=True):
        return _run(actor, SweepRun(kind=kind, is_preview=is_preview), work)


def _run(actor: Actor, run: SweepRun, work: Callable[[SweepRun], None]) -> SweepRun:
    # This one has the turn, so whichever still looks as if it were running has died.
    dead = SweepRun.objects.filter(kind=run.kind, outcome=Outcome.RUNNING)
    dead.update(outcome=Outcome.INTERRUPTED)
    run.started_by = actor.name
    run.save()
    run.outcome = Outcome.OK
    try:
        work(run)
    except Exception as error:
        run.outcome = Outcome.INTERRUPTED
        run.notes.append(f"It met a fault of its own ({type(error).__name__}). See the log.")
        raise
    finally:
        with transaction.atomic():
            run.ended_at = clock.now()
            run.save()
            if not run.is_scheduled:
                audit.record(
                    actor,
                    "sweep.ran",
                    run.subject,
                    kind=run.kind,
                    preview=run.is_preview,
                    outcome=run.outcome,
                    counts=run.counts,
                    message=" ".join(run.notes),
                )
    return run
