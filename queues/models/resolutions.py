from django.db import models

from queues.models.entries import Entry


class Resolution(models.Model):
    """What the resolver made of one file. Another entry asks afresh, as this may have failed."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="resolutions")
    # A digest of the command, the path and the hunks.
    key = models.CharField(max_length=64)
    marked = models.BinaryField()
    result = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["entry", "key"], name="one_resolution_a_key")
        ]

    def __str__(self) -> str:
        return f"Resolution {self.key[:10]} of entry {self.entry_id}"
