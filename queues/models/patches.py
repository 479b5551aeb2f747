from django.contrib.postgres.fields import ArrayField
from django.db import models

from workitems.models import WorkItem


class CancelledCommit(models.Model):
    """What a commit of cancelled work changed. It outlasts the commit, which git may prune."""

    item = models.ForeignKey(WorkItem, models.CASCADE, related_name="+")
    # As it was reported, so perhaps shortened.
    commit = models.CharField(max_length=64)
    # Empty if the commit could not be found.
    patch_ids = ArrayField(models.CharField(max_length=64))

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["item", "commit"], name="one_row_a_cancelled_commit")
        ]

    def __str__(self) -> str:
        return f"Commit {self.commit[:10]} of item {self.item_id}"
