from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from django.db import models
from django.db.models.functions import Now

from queues.models.queues import Queue

WEEK = timedelta(weeks=1)


def earliest(moment: datetime) -> datetime:
    """When clocks change, a reading has two meanings. A pause takes the one that lengthens it."""
    return min(moment.replace(fold=fold).astimezone(UTC) for fold in (0, 1))


def latest(moment: datetime) -> datetime:
    return max(moment.replace(fold=fold).astimezone(UTC) for fold in (0, 1))


def start_of_week(moment: datetime) -> datetime:
    monday = moment - timedelta(days=moment.weekday())
    return monday.replace(hour=0, minute=0, second=0, microsecond=0)


class Pause(models.Model):
    """A lane has at most one that is not timed, and beside it any that are."""

    queue = models.ForeignKey(Queue, models.CASCADE, related_name="pauses")
    lane = models.TextField(blank=True, help_text="Empty for the whole queue.")
    reason = models.TextField()
    paused_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(db_default=Now())
    # None unless it is timed. For a weekly one, these are of the present or the next time.
    starts_at = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    time_zone = models.CharField(max_length=64, default="UTC", db_default="UTC")
    # By the zone's clocks: how long after Monday 00:00 it begins each week, and how long it lasts.
    weekly_start = models.DurationField(null=True)
    weekly_length = models.DurationField(null=True)
    # Whether its start has been recorded, which beat does within seconds.
    has_begun = models.BooleanField(default=True, db_default=True)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["queue", "lane"],
                condition=models.Q(starts_at=None),
                name="one_untimed_pause_per_lane",
            )
        ]

    def __str__(self) -> str:
        return f"Lane {self.lane} of {self.queue}" if self.lane else str(self.queue)

    @property
    def subject(self) -> str:
        return self.queue.subject

    @property
    def is_weekly(self) -> bool:
        return self.weekly_start is not None

    @property
    def when(self) -> str:
        """Such as "until Mon 4 Jan 2027 08:00 Europe/Berlin". Empty if nothing is to come."""
        times = {"from": None if self.has_begun else self.starts_at, "until": self.until}
        local = {word: at.astimezone(ZoneInfo(self.time_zone)) for word, at in times.items() if at}
        parts = [f"{word} {at:%a} {at.day} {at:%b %Y %H:%M}" for word, at in local.items()]
        repeat = ", and every week" if self.is_weekly else ""
        return f"{' '.join(parts)} {self.time_zone}{repeat}" if parts else ""

    def is_in_force(self, now: datetime) -> bool:
        """By the clock alone, so that nothing lands while beat is late."""
        start, end = self.starts_at, self.until
        if self.is_weekly and end and end <= now:
            start, end = self.next_time(ending_after=now)
        return (start is None or start <= now) and (end is None or now < end)

    def next_time(self, *, ending_after: datetime) -> tuple[datetime, datetime]:
        """The start and end of a weekly pause."""
        assert self.weekly_start is not None
        assert self.weekly_length is not None
        # Python adds to a zoned time by the clock on the wall.
        start = start_of_week(ending_after.astimezone(ZoneInfo(self.time_zone))) - WEEK
        start += self.weekly_start
        while latest(start + self.weekly_length) <= ending_after:
            start += WEEK
        return earliest(start), latest(start + self.weekly_length)
