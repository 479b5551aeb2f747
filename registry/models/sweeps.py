from django.db import models
from django.db.models.functions import Now

from registry.codeowners.rules import LINT_SEVERITIES
from registry.models.areas import OwnerRow
from registry.models.maintainers import Maintainer, never_deleted
from registry.models.repositories import Repository

SEVERITY_OF = {
    "owner_retired": "error",
    "owner_unknown": "error",
    "owner_silent": "warning",
    "owner_inactive": "warning",
    "unconfirmed": "info",
    "sponsor_gone": "error",
    "empty_team": "error",
    "orphaned_area": "error",
    "quorum_unreachable": "error",
    "single_owner": "info",
    **LINT_SEVERITIES,
    "file_drift": "error",
    "stale_holding": "error",
}
ROT_KINDS = [(kind, kind) for kind in SEVERITY_OF]
SEVERITIES = [(severity, severity) for severity in ("error", "warning", "info")]


class Finding(models.Model):
    """One piece of rot, from the sweep that first saw it to the one that no longer did."""

    class State(models.TextChoices):
        OPEN = "open"
        SNOOZED = "snoozed"
        RESOLVED = "resolved"

    # None for what is wrong with a maintainer everywhere.
    repository = models.ForeignKey(Repository, models.PROTECT, null=True, related_name="findings")
    kind = models.CharField(max_length=20, choices=ROT_KINDS)
    severity = models.CharField(max_length=10, choices=SEVERITIES)
    fingerprint = models.CharField(max_length=64)
    message = models.TextField()
    hint = models.TextField(blank=True)
    evidence = models.JSONField(default=dict)
    maintainer = models.ForeignKey(Maintainer, models.PROTECT, null=True, related_name="findings")
    # The rows that it makes stale.
    rows = models.ManyToManyField(OwnerRow, related_name="findings")
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    first_seen_at = models.DateTimeField("first seen")
    last_seen_at = models.DateTimeField("last seen")
    snoozed_until = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["fingerprint"],
                condition=models.Q(resolved_at=None),
                name="one_unresolved_finding",
            )
        ]
        triggers = [never_deleted()]

    def __str__(self) -> str:
        return f"Finding {self.pk}"

    @property
    def subject(self) -> str:
        return f"finding:{self.pk}"


class SweepRun(models.Model):
    class Kind(models.TextChoices):
        ROT = "rot"
        RETIREMENT = "retirement"

    class Outcome(models.TextChoices):
        RUNNING = "running"
        OK = "ok"
        # Some of what it needed was missing, or all of it. It left alone whatever that concerns.
        PARTIAL = "partial"
        UNKNOWN = "unknown"
        HALTED = "halted"
        INTERRUPTED = "interrupted"

    kind = models.CharField(max_length=10, choices=Kind)
    started_by = models.CharField(max_length=150)
    is_scheduled = models.BooleanField("scheduled", default=False)
    is_preview = models.BooleanField("preview", default=False)
    started_at = models.DateTimeField(db_default=Now())
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=12, choices=Outcome, default=Outcome.RUNNING)
    counts = models.JSONField(default=dict)
    notes = models.JSONField(default=list)
    # Rot: by repository, the commit that was examined.
    commits = models.JSONField(default=dict)
    # Retirement: maintainer, from, to, why and impact.
    steps = models.JSONField(default=list)
    # Retirement: since when the service has been listening without a break.
    awake_since = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["kind", "id"])]

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} sweep {self.pk}"

    @property
    def subject(self) -> str:
        return f"sweep:{self.pk}"
