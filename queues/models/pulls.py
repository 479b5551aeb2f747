from django.db import models

from queues.models.entries import Entry, EntryQuerySet
from registry.models import Repository


class PullRequest(models.Model):
    """One that has asked to land: which requests were taken, and what it has been told."""

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="pull_requests")
    number = models.PositiveIntegerField()
    title = models.TextField(blank=True)
    url = models.TextField(blank=True)
    # Its commit, when its live entry last saw it.
    head_sha = models.CharField(max_length=64, blank=True)

    # The forge's ids of the last labelling and the last command that were acted on.
    last_labelling = models.BigIntegerField(default=0)
    last_command = models.BigIntegerField(default=0)
    # Whether taking the label off withdraws its live entry.
    is_held_by_label = models.BooleanField(default=False)
    # Who has cancelled it by a comment. That holds until it is asked to land again.
    cancelled_by = models.CharField(max_length=255, blank=True)
    # Why the last request made no entry: code, message and hint.
    refusal = models.JSONField(null=True)

    # Rises with each request. Once the outcome of that one is posted, `answer_count` catches up.
    request_count = models.PositiveIntegerField(default=0)
    answer_count = models.PositiveIntegerField(default=0)
    comment_id = models.BigIntegerField(null=True)
    comment = models.TextField(blank=True)
    commented_at = models.DateTimeField(null=True)
    status = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repository", "number"], name="one_row_per_pull")
        ]

    def __str__(self) -> str:
        return f"#{self.number}"

    @property
    def entries(self) -> EntryQuerySet:
        return Entry.objects.filter(forge_state__pull=self)

    @property
    def heading(self) -> str:
        return f"{self.title} (#{self.number})"


class EntryForgeState(models.Model):
    """What the forge says of an entry. Only an entry of a repository with a forge has one."""

    entry = models.OneToOneField(
        Entry, models.PROTECT, primary_key=True, related_name="forge_state"
    )
    pull = models.ForeignKey(PullRequest, models.PROTECT, null=True, related_name="+")
    # Why the forge's rules keep it from landing: code, message and hint.
    wait = models.JSONField(null=True)
    # The pull request's author, who has approved this commit, and whether owners must.
    reviews = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"The forge on entry {self.pk}"
