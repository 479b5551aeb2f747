"""Stop a queue or one of its lanes, now or at set times, and let it go on."""

import logging
from datetime import datetime, timedelta

from django.db.models import Q

from accounts import clock
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotFound, Refusal
from accounts.models import Role
from accounts.time_zones import read_zone
from queues.landing import pausing, scheduling
from queues.landing.planner import WHOLE_QUEUE
from queues.models import Pause, Queue
from queues.models.pauses import WEEK, earliest, latest, start_of_week
from queues.services.typed_times import read_time

logger = logging.getLogger(__name__)

MOST_TIMED_PAUSES = 50
_FURTHEST = timedelta(days=731)
_SAME_PAUSE = ("lane", "reason", "until", "time_zone", "weekly_start", "weekly_length")


def pause(
    actor: Actor,
    queue: Queue,
    *,
    reason: str,
    lane: str = WHOLE_QUEUE,
    starts_at: str = "",
    until: str = "",
    weekly: bool = False,
    time_zone: str = "",
) -> Pause:
    """A push that has already begun finishes. Everything else stops and waits.

    The times are as typed, and are read in `time_zone` unless they give an offset.
    """
    actor.require(Role.ADMIN, to="pause a queue", repository=queue.repository_name)
    if not reason.strip():
        raise Malformed("A pause needs a reason.", "Add `--reason TEXT`.")
    with scheduling.changing(queue.pk) as queue:
        if lane not in (WHOLE_QUEUE, *queue.lanes):
            lanes = ", ".join(queue.lanes) or "not known until something is submitted"
            raise Refusal(f"There is no lane {lane!r}. The lanes are {lanes}.", code="unknown_lane")
        if not (starts_at or until or weekly):
            if not queue.pauses.filter(lane=lane, starts_at=None, reason=reason).exists():
                pausing.pause(queue, lane, reason, actor)
            return queue.pauses.get(lane=lane, starts_at=None)
        now = clock.now()
        timed = Pause(queue=queue, lane=lane, reason=reason, paused_by=actor.name, has_begun=False)
        _set_times(timed, starts_at or "now", until, time_zone or "UTC", weekly=weekly, now=now)
        return _add(actor, timed, now)


def resume(
    actor: Actor,
    queue: Queue,
    *,
    lane: str | None = None,
    pause: int | None = None,
    remove: bool = False,
    reason: str = "",
) -> None:
    """End one pause, one lane's, or all that are in force. Those to come stay, unless removed."""
    actor.require(Role.ADMIN, to="resume a queue", repository=queue.repository_name)
    if remove and pause is None:
        raise Malformed("Say which pause to remove.", "Add `--pause ID`. `status` lists them.")
    with scheduling.changing(queue.pk) as queue:
        pausing.keep_time(queue, now := clock.now())
        chosen = queue.pauses.all() if lane is None else queue.pauses.filter(lane=lane)
        if pause is not None and not (chosen := chosen.filter(pk=pause)):
            raise NotFound(f"{queue} has no pause {pause}.", "Run `factoryops status`.")
        in_force = list(chosen.filter(has_begun=True))
        if not (in_force or remove) and pause is not None:
            hint = "To call it off, add `--remove`."
            raise Conflict(f"The pause {pause} has not begun.", hint, code="not_paused")
        if not (in_force or remove) and lane:
            raise Conflict(f"The lane {lane!r} has no pause of its own.", code="not_paused")
        for ended in in_force:
            pausing.end(ended, now, actor, reason=reason)
        for removed in chosen.all() if remove else ():
            pausing.note(removed, "pause_removed", actor, reason=reason)
            removed.delete()


def keep_time() -> None:
    """Begin and end the pauses whose time has come."""
    now = clock.now()
    due = Pause.objects.filter(Q(has_begun=False, starts_at__lte=now) | Q(until__lte=now))
    for queue_id in set(due.values_list("queue", flat=True)):
        try:
            with scheduling.changing(queue_id) as queue:
                pausing.keep_time(queue, clock.now())
        except Exception:  # one queue's trouble must not stall the others
            logger.exception("The pauses of queue %s could not be begun or ended", queue_id)


def _set_times(
    pause: Pause, starts_at: str, until: str, time_zone: str, *, weekly: bool, now: datetime
) -> None:
    zone = read_zone(time_zone)
    # A weekly pause from Friday that is set on Saturday has begun.
    since = now - WEEK if weekly else now
    start = read_time(starts_at, zone, now=now, after=now, weekdays_after=since)
    _require_near(starts_at, start, now)
    pause.time_zone, pause.starts_at = zone.key, earliest(start)
    if not until:
        if weekly:
            raise _invalid("A weekly pause needs an end.", "Add `--until TIME`.")
        return
    end = read_time(until, zone, now=now, after=start, weekdays_after=start)
    _require_near(until, end, now)
    pause.until = latest(end)
    if pause.until <= now and not weekly:
        raise _invalid(f"That pause would be over already: {pause.when}.")
    if pause.until <= pause.starts_at:
        raise _invalid(f"That pause would end before it begins: {pause.when}.")
    if weekly:
        start, end = start.astimezone(zone), end.astimezone(zone)
        if not timedelta() < end - start < WEEK:
            raise _invalid(f"A weekly pause must last less than a week. That one is {pause.when}.")
        pause.weekly_start, pause.weekly_length = start - start_of_week(start), end - start
        if pause.until <= now:
            pause.starts_at, pause.until = pause.next_time(ending_after=now)


def _add(actor: Actor, new: Pause, now: datetime) -> Pause:
    timed = new.queue.pauses.exclude(starts_at=None)
    is_due = new.is_in_force(now)
    same = timed.filter(**{field: getattr(new, field) for field in _SAME_PAUSE})
    if twin := same.filter(Q(has_begun=True) if is_due else Q(starts_at=new.starts_at)).first():
        return twin
    if timed.count() >= MOST_TIMED_PAUSES:
        message = f"{new.queue} has {MOST_TIMED_PAUSES} timed pauses, which is the most."
        raise Conflict(message, "Remove one with `factoryops resume --pause ID --remove`.")
    if is_due:
        pausing.begin(new, actor)
    else:
        new.save()
        pausing.note(new, "pause_scheduled", actor)
    return new


def _require_near(text: str, moment: datetime, now: datetime) -> None:
    if not now - _FURTHEST < moment < now + _FURTHEST:
        raise _invalid(f"{text[:100]!r} is more than two years from now.")


def _invalid(message: str, hint: str = "") -> Malformed:
    return Malformed(message, hint, code="invalid_time")
