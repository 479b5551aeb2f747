from datetime import datetime

import pgtrigger
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower, Now

HANDLE_PATTERN = r"[\w.@+-]{1,160}"


def never_deleted() -> pgtrigger.Trigger:
    return pgtrigger.Protect(name="never_deleted", operation=pgtrigger.Delete)


class Maintainer(models.Model):
    """Someone who can answer for an area. An agent is a lasting role, whose runs come and go."""

    class Kind(models.TextChoices):
        PERSON = "person"
        AGENT = "agent"
        TEAM = "team"

    class State(models.TextChoices):
        ACTIVE = "active"
        AWAY = "away"
        NOTIFIED = "notified"
        RETIRING = "retiring"
        RETIRED = "retired"

    handle = models.CharField(max_length=160)
    kind = models.CharField(max_length=10, choices=Kind)
    account = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="maintainer"
    )
    # Forge handles with their @, and email addresses. No two maintainers share one.
    aliases = ArrayField(models.CharField(max_length=255), default=list)
    sponsor = models.ForeignKey("self", models.PROTECT, null=True, related_name="agents")
    members = models.ManyToManyField("self", symmetrical=False, related_name="teams")
    is_exempt = models.BooleanField("exempt from retirement", default=False)
    created_at = models.DateTimeField(db_default=Now())
    last_activity_at = models.DateTimeField("last activity", null=True)
    # When they were added, came back or were vouched for. No clock runs from before it.
    active_since = models.DateTimeField(db_default=Now())

    state = models.CharField(max_length=10, choices=State, default=State.ACTIVE)
    state_since = models.DateTimeField(db_default=Now())
    # The end of the absence, of the grace or of the hand-over.
    due_at = models.DateTimeField("until", null=True)
    reason = models.TextField(blank=True)
    successor = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    # Empty where the sweep began the retirement.
    asked_by = models.CharField(max_length=150, blank=True)
    is_confirmed = models.BooleanField("confirmed by an administrator", default=False)
    is_mail_due = models.BooleanField(default=False)

    # Set by `people.maintainers`: the last use of any of their tokens.
    last_seen_at: datetime | None

    class Meta:
        constraints = [models.UniqueConstraint(Lower("handle"), name="one_maintainer_per_handle")]
        triggers = [
            never_deleted(),
            pgtrigger.ReadOnly(name="handle_never_changes", fields=["handle"]),
        ]

    def __str__(self) -> str:
        return self.handle

    @property
    def subject(self) -> str:
        return f"maintainer:{self.handle}"

    @property
    def is_retired(self) -> bool:
        return self.state == self.State.RETIRED

    @property
    def is_leaving(self) -> bool:
        return self.state in (self.State.RETIRING, self.State.RETIRED)

    @property
    def written(self) -> str:
        """As a CODEOWNERS file should name them."""
        own = self.handle if "@" in self.handle else f"@{self.handle}"
        return next((alias for alias in self.aliases if alias.startswith("@")), own)

    @property
    def names(self) -> list[str]:
        """All that a file may call them."""
        return [
            f"@{self.handle}",
            *[self.handle] * ("@" in self.handle),
            *self.aliases,
            *self.emails,
        ]

    @property
    def emails(self) -> list[str]:
        known = [self.account.email if self.account else "", *self.aliases]
        return [address for address in known if "@" in address[1:]]
