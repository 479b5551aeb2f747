"""Run `doctor` for the pages, and keep what it last found."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts import clock
from accounts.actors import SERVICE, Actor
from accounts.models import Role
from queues import doctor
from queues.engine.findings import printable
from queues.landing import task_queues, transitions
from queues.models import Examination, Queue
from registry.diagnosis import Check, Starting


@transaction.atomic
def ask_for(actor: Actor, queue: Queue, reason: str = "") -> Queue:
    """A worker does it, since it can take minutes."""
    actor.require(Role.ADMIN, to="examine a repository", repository=queue.repository_name)
    _replace_last(queue, activity="")
    transitions.note_queue(queue, "doctor_asked", actor, reason=reason)
    task_queues.enqueue_examination(queue.pk)
    return queue


def carry_out(queue_id: int) -> None:
    asked = Examination.objects.filter(queue=queue_id, activity="", ended_at=None)
    if (found := asked.select_related("queue__target__repository").first()) is None:
        return
    own = _only(found)
    if own.filter(activity="").update(activity="Starting"):
        for _step in _kept(own, doctor.examine(SERVICE, found.queue)):
            pass


def examine(actor: Actor, queue: Queue) -> Iterator[Check | Starting]:
    """For a caller who reads each step as it comes."""
    steps = doctor.examine(actor, queue)
    return _kept(_only(_replace_last(queue, activity="Starting")), steps)


def _replace_last(queue: Queue, *, activity: str) -> Examination:
    fresh = {"asked_at": clock.now(), "activity": activity, "ended_at": None, "checks": []}
    return Examination.objects.update_or_create(queue=queue, defaults=fresh)[0]


def _only(examination: Examination) -> QuerySet[Examination]:
    return Examination.objects.filter(pk=examination.pk, asked_at=examination.asked_at)


def _kept(
    own: QuerySet[Examination], steps: Iterable[Check | Starting]
) -> Iterator[Check | Starting]:
    checks = []
    try:
        for step in steps:
            if isinstance(step, Check):
                checks.append(asdict(step))
                own.update(checks=checks)
            else:
                own.update(activity=printable(step.activity))
            yield step
    except BaseException:
        # Also where the caller has stopped reading. What was not checked must not look passed.
        checks.append(asdict(Check("doctor", "error", "It was cut short.", "Run it again.")))
        raise
    finally:
        own.update(checks=checks, ended_at=Now())
