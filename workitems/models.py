import pgtrigger
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from registry.models import Repository

WORK_ROLE = "factoryops_work"


def _written_only_by_the_store() -> pgtrigger.Trigger:
    """It binds the tables' owner and a superuser too, as grants cannot."""
    return pgtrigger.Trigger(
        name="work_role_only",
        when=pgtrigger.Before,
        operation=pgtrigger.Insert | pgtrigger.Update | pgtrigger.Delete,
        func=f"""
            IF current_user = '{WORK_ROLE}' THEN RETURN NEW; END IF;
            RAISE insufficient_privilege USING
                MESSAGE = TG_TABLE_NAME || ' is written only by the role {WORK_ROLE}';
        """,
    )


class ItemState(models.TextChoices):
    DRAFT = "draft"
    READY = "ready"
    LEASED = "leased"
    SUBMITTED = "submitted"
    LANDED = "landed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


FINISHED = (ItemState.LANDED, ItemState.CANCELLED)


class WorkItem(models.Model):
    """A task. Its row is the lock under which its intents, leases and callbacks change."""

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="work_items")
    task_id = models.CharField(max_length=200)
    revision = models.PositiveIntegerField()
    # As it was given, unknown fields included.
    contract = models.JSONField()
    # What could be said of each field at import: field, status and detail.
    assessment = models.JSONField(default=list)
    prerequisites = ArrayField(models.CharField(max_length=200), default=list)
    semantic_owner = models.CharField(max_length=200, blank=True)
    canonical_state = ArrayField(models.CharField(max_length=200), default=list)

    state = models.CharField(max_length=10, choices=ItemState, default=ItemState.DRAFT)
    # Why it is blocked or cancelled, or was last sent back: code, message and hint.
    reason = models.JSONField(null=True)
    rejection = models.JSONField(null=True)
    failed_attempts = models.PositiveIntegerField(default=0)
    # After a rejection it is ready for its author alone, until that time.
    kept_for = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    kept_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repository", "task_id"], name="one_item_per_task")
        ]
        indexes = [
            models.Index(
                fields=["repository", "id"], condition=models.Q(state="ready"), name="ready_items"
            ),
            GinIndex(fields=["prerequisites"], name="items_by_prerequisite"),
            GinIndex(fields=["canonical_state"], name="items_by_canonical_state"),
        ]

    def __str__(self) -> str:
        return self.task_id

    @property
    def subject(self) -> str:
        return f"work-item:{self.pk}"

    @property
    def is_kept(self) -> bool:
        return self.kept_until is not None and self.kept_until > timezone.now()


class Intent(models.Model):
    """The decision to have an item worked on. It is live until the item lands or is cancelled."""

    item = models.ForeignKey(WorkItem, models.PROTECT, related_name="intents")
    dispatcher = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    key = models.CharField(max_length=255)
    payload = models.JSONField()
    created_at = models.DateTimeField(db_default=Now())
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dispatcher", "key"], name="one_intent_per_key"),
            models.UniqueConstraint(
                fields=["item"], condition=models.Q(ended_at=None), name="one_live_intent"
            ),
        ]
        triggers = [_written_only_by_the_store()]

    def __str__(self) -> str:
        return f"Intent {self.pk}"


class Lease(models.Model):
    """One holder's turn at an item. None is ever deleted, so the highest fence is always known."""

    item = models.ForeignKey(WorkItem, models.PROTECT, related_name="leases", db_index=False)
    fence = models.PositiveIntegerField()
    holder = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    ttl = models.FloatField()
    claimed_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    # released, expired, submitted, blocked, cancelled, revised, revoked or retired.
    ending = models.CharField(max_length=10, db_default="")
    # Where the holder has left its work.
    branch = models.CharField(max_length=255, db_default="")
    commit = models.CharField(max_length=64, db_default="")
    # Those that were rejected, and then mended under the same fence.
    earlier_commits = ArrayField(models.CharField(max_length=64), db_default=[])
    # The sequence number of its last callback.
    callback_head = models.PositiveIntegerField(db_default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["item", "fence"], name="one_lease_per_fence"),
            models.UniqueConstraint(
                fields=["item"], condition=models.Q(ended_at=None), name="one_live_lease"
            ),
        ]
        indexes = [
            models.Index(fields=["branch"], condition=~models.Q(branch=""), name="leases_by_branch")
        ]
        triggers = [_written_only_by_the_store()]

    def __str__(self) -> str:
        return f"Lease {self.fence}"


class Callback(models.Model):
    lease = models.ForeignKey(Lease, models.PROTECT, related_name="callbacks", db_index=False)
    sequence = models.PositiveIntegerField()
    kind = models.CharField(max_length=100)
    payload = models.JSONField()
    at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["lease", "sequence"], name="one_callback_per_number")
        ]
        triggers = [_written_only_by_the_store()]

    def __str__(self) -> str:
        return f"Callback {self.sequence}"
