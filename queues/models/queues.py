import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models

from registry.models import Target


class Queue(models.Model):
    """The entries for one target. Its row is the lock under which they all change."""

    target = models.OneToOneField(Target, models.PROTECT, related_name="queue")
    # Keeps its refs apart from those of any other queue on the same remote.
    key = models.UUIDField(default=uuid.uuid4, editable=False)
    tip = models.CharField(max_length=64, blank=True)
    tip_seen_at = models.DateTimeField(null=True)
    lanes = ArrayField(models.TextField(), default=list)
    # Of the config and namespaces at `tip`. When it changes, entries' lanes are worked out again.
    layout_digest = models.CharField(max_length=64, blank=True)
    namespaces = ArrayField(models.TextField(), default=list)
    # The `[approvals]` table. While the config is broken, the last sound one stands.
    approval_policy = models.JSONField(null=True)
    # From the config. None until that has been read.
    window = models.PositiveSmallIntegerField(null=True)
    # 0 where there are no commands and no checks, and so no train.
    batch = models.PositiveSmallIntegerField(default=0, db_default=0)
    carries_untested = models.BooleanField(default=False, db_default=False)
    # How often the batch and the window have been cut after failures, less the passes since.
    shrinkage = models.PositiveSmallIntegerField(default=0, db_default=0)
    # When a verification last passed, and when the latest began that has.
    passed_at = models.DateTimeField(null=True)
    sound_at = models.DateTimeField(null=True)
    # The entries that were carried untested, until the target has been verified with them.
    carried = ArrayField(models.BigIntegerField(), default=list, db_default=[])
    target_due_at = models.DateTimeField(null=True)
    # What that verification found, if it failed.
    target_problem = models.TextField(blank=True, db_default="")
    forge_policy = models.JSONField(default=dict)
    config_problem = models.TextField(blank=True)
    remote_problem = models.TextField(blank=True)
    # Whether that problem is that the target cannot be read. Nothing is staged or pushed meanwhile.
    is_remote_down = models.BooleanField(default=False)
    # None while there is nothing to watch or tidy.
    check_due_at = models.DateTimeField(null=True)
    # Since when entries have stood in line while none has ended.
    stalled_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.target)

    @property
    def subject(self) -> str:
        return self.target.subject

    @property
    def repository_name(self) -> str:
        return self.target.repository.name

    @property
    def ref_prefix(self) -> str:
        return f"refs/factoryops/{self.key.hex[:12]}/"

    def candidate_ref(self, entry_id: int, fence: int) -> str:
        return f"{self.ref_prefix}{entry_id}-{fence}"

    @property
    def staging_prefix(self) -> str:
        """Of the branches on which the forge's CI sees candidates."""
        return f"factoryops/staging/{self.key.hex[:12]}/"


def queue_for(target: Target) -> Queue:
    return Queue.objects.select_related("target__repository").get_or_create(target=target)[0]
