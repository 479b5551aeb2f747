import json

import pgtrigger
from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now


class Role(models.TextChoices):
    """In rising order: each may do all that the one before it may."""

    VIEWER = "viewer"
    AGENT = "agent"
    DISPATCHER = "dispatcher"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class User(AbstractUser):
    class Kind(models.TextChoices):
        PERSON = "person"
        AGENT = "agent"

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.PERSON)
    role = models.CharField(
        max_length=10,
        choices=Role,
        default=Role.VIEWER,
        help_text="The most that this account may do, on these pages or with any token.",
    )

    class Meta:
        verbose_name = "account"

    @property
    def subject(self) -> str:
        return f"account:{self.username}"

    @property
    def role_now(self) -> Role:
        return Role.ADMIN if self.is_superuser else Role(self.role)


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens", verbose_name="account")
    # Only a hash is kept. The secret is random and long, so a fast hash is enough.
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField("ends in", max_length=4)
    role = models.CharField(max_length=10, choices=Role)
    # Empty for all of them.
    repositories = ArrayField(models.CharField(max_length=100), blank=True, default=list)
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Token {self.pk} of {self.user}"

    @property
    def subject(self) -> str:
        return f"token:{self.pk}"

    @property
    def role_now(self) -> Role:
        """Never more than its account has."""
        own, most = Role(self.role), self.user.role_now
        return own if most.includes(own) else most


class OpenIdentity(models.Model):
    """Who an account is to an OpenID provider. Unlike a name or an address, it never changes."""

    user = models.ForeignKey(User, models.PROTECT, related_name="identities")
    issuer = models.TextField()
    sub = models.CharField(max_length=255)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "sub"], name="one_account_per_identity"),
            models.UniqueConstraint(fields=["issuer", "user"], name="one_identity_per_account"),
        ]

    def __str__(self) -> str:
        return f"{self.user} at {self.issuer}"


class Event(models.Model):
    """One line of the audit trail. It holds names, not keys, so it outlives what it tells of."""

    at = models.DateTimeField(db_default=Now(), db_index=True)
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=50)
    repository = models.CharField(max_length=100, blank=True)
    # Such as entry:12.
    subject = models.CharField(max_length=200)
    data = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["subject", "id"]),
            models.Index(fields=["repository", "id"]),
        ]
        triggers = [
            pgtrigger.Protect(name="append_only", operation=pgtrigger.Update | pgtrigger.Delete)
        ]

    def __str__(self) -> str:
        return f"{self.action} ({self.subject})"

    @property
    def payload(self) -> str:
        """A callback's, as JSON."""
        payload = self.data.get("payload", {})
        return "" if payload == {} else json.dumps(payload, ensure_ascii=False)

    @property
    def changes(self) -> list[tuple[str, str, str]]:
        """Each value's name, and the value before and after. What is new has no before."""
        before, after = (self.data.get(side) or {} for side in ("before", "after"))
        return [
            (name, _shown(before[name]) if name in before else "", _shown(value))
            for name, value in after.items()
            if value or name in before
        ]


class Subscription(models.Model):
    """An address that is told when something needs a person."""

    # Many such addresses hold a secret of their own, so only the host is shown.
    encrypted_url = models.TextField()
    host = models.CharField(max_length=255)
    encrypted_secret = models.TextField()
    created_at = models.DateTimeField(db_default=Now())
    # The last event that has been dealt with.
    cursor = models.BigIntegerField()
    due_at = models.DateTimeField(db_default=Now())
    failures = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Subscription {self.pk}"

    @property
    def subject(self) -> str:
        return f"subscription:{self.pk}"


class Answer(models.Model):
    """The first answer to a request that had an Idempotency-Key."""

    user = models.ForeignKey(User, models.CASCADE)
    key = models.CharField(max_length=255)
    request_digest = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(default=0)
    # Encrypted, since it may hold a new token.
    body = models.TextField()
    created_at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_answer_per_key")]

    def __str__(self) -> str:
        return f"Answer {self.pk}"


def _shown(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else value
    return "(none)" if text in (None, "") else str(text)
