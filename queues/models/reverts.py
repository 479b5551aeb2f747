from django.db import models

from queues.engine.findings import listing
from queues.models.entries import Entry


class RevertDetails(models.Model):
    """Of an entry that undoes another: why, and what it leaves."""

    entry = models.OneToOneField(Entry, models.PROTECT, primary_key=True, related_name="revert")
    reason = models.TextField()
    # The migrations and their sources, which stay.
    kept_paths = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Revert in entry {self.pk}"

    @property
    def note(self) -> str:
        return describe_kept(self.kept_paths)


def describe_kept(paths: list[str]) -> str:
    if not paths:
        return ""
    return (
        f"A landed migration is never removed, so these stay: {listing(paths, most=12)}. "
        "To undo them, land a new migration."
    )
