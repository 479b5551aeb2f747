from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from registry.models.repositories import Repository
from registry.remotes.forges.kinds import FORGES
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Access

FORGE_KINDS = [(kind, kind) for kind in FORGES]


class ForgeLink(models.Model):
    """How to reach the forge on which a repository lives, and how that has gone."""

    repository = models.OneToOneField(Repository, models.PROTECT, related_name="forge")
    kind = models.CharField(max_length=10, choices=FORGE_KINDS)
    api_url = models.CharField("API", max_length=2000)
    project = models.CharField(max_length=255)
    app_id = models.CharField("App", max_length=100, blank=True)
    # A token, or the App's private key.
    encrypted_secret = models.TextField()
    encrypted_webhook_secret = models.TextField()
    login = models.CharField("acts as", max_length=255)
    # The address by which the forge knows that account's commits.
    email = models.CharField(max_length=400, blank=True, db_default="", default="")
    label = models.CharField(max_length=50)
    # The Apps whose labels and comments count, in lower case and without "[bot]".
    allowed_bots = ArrayField(models.CharField(max_length=100), default=list, db_default=[])
    poll_seconds = models.FloatField()
    connected_at = models.DateTimeField(db_default=Now())

    poll_due_at = models.DateTimeField(db_default=Now())
    # Nothing brings a poll before this, so that a busy forge is not asked too often.
    rests_until = models.DateTimeField(db_default=Now())
    # The forge has asked for no request until then.
    limited_until = models.DateTimeField(null=True)
    # By the forge's clock.
    comments_read_to = models.DateTimeField(db_default=Now())
    failures = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.project} on {self.kind}"

    @property
    def subject(self) -> str:
        return self.repository.subject

    @property
    def forge_class(self) -> type[Forge]:
        return FORGES[self.kind]

    @property
    def access(self) -> Access:
        return Access(self.kind, self.api_url, self.project, self.app_id)

    @property
    def webhook_path(self) -> str:
        return f"/hooks/{self.repository.name}/"


class Delivery(models.Model):
    """A webhook that bore the right signature. Nothing in its body is believed, or kept."""

    link = models.ForeignKey(ForgeLink, models.CASCADE, related_name="deliveries")
    # Of the body: the forge's id for it is not signed.
    digest = models.CharField(max_length=64)
    forge_id = models.CharField(max_length=100)
    event = models.CharField(max_length=100)
    received_at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["link", "digest"], name="delivered_once")]

    def __str__(self) -> str:
        return f"Delivery {self.forge_id}"
