from django.db import models

from queues.models.queues import Queue


class Examination(models.Model):
    """The last time that `doctor` looked at a queue's target."""

    queue = models.OneToOneField(Queue, models.PROTECT, related_name="examination")
    # It also tells one examination from the next, so that an earlier one writes no more.
    asked_at = models.DateTimeField()
    # What it is doing. Empty until it has begun.
    activity = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True)
    # name, status, detail and hint.
    checks = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Examination of {self.queue}"

    @property
    def has_errors(self) -> bool:
        return any(check["status"] == "error" for check in self.checks)
