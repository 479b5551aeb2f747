import os
import uuid
from collections.abc import Iterable
from typing import Any

import pgtrigger
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from queues.states import ENDED, LIVE, State
from registry.connections import link_of
from registry.models import Repository, Target
from workitems.models import WorkItem

ENTRY_STATES = [(state.value, state.value) for state in State]
_IS_LIVE = models.Q(state__in=[state.value for state in LIVE])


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
    forge_policy = models.JSONField(default=dict)
    config_problem = models.TextField(blank=True)
    remote_problem = models.TextField(blank=True)
    # None while there is nothing to watch or tidy.
    look_due_at = models.DateTimeField(null=True)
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


class Pause(models.Model):
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="pauses")
    lane = models.TextField(blank=True, help_text="Empty for the whole queue.")
    reason = models.TextField()
    paused_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "lane"], name="one_pause_per_lane")]

    def __str__(self) -> str:
        return f"Lane {self.lane} of {self.queue}" if self.lane else str(self.queue)

    @property
    def subject(self) -> str:
        return self.queue.subject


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

    # Rises with each request. Once the outcome of that one is told, `told` catches up.
    asked = models.PositiveIntegerField(default=0)
    told = models.PositiveIntegerField(default=0)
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
    def heading(self) -> str:
        return f"{self.title} (#{self.number})"


class EntryQuerySet(models.QuerySet["Entry"]):
    def live(self) -> "EntryQuerySet":
        return self.filter(_IS_LIVE)


class Entry(models.Model):
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="entries")
    branch = models.CharField(max_length=255)
    head_sha = models.CharField("commit", max_length=64, db_index=True)
    submitter = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    submitted_at = models.DateTimeField()
    # When the branch was read, if this was its newest commit then.
    newest_at = models.DateTimeField(null=True)
    priority = models.SmallIntegerField(default=0)
    retry_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="retries")
    waived = ArrayField(models.CharField(max_length=50), default=list)
    is_emergency = models.BooleanField(default=False)
    # Who gave the waiver or declared the emergency, and why.
    override = models.TextField(blank=True)
    is_shadow = models.BooleanField(default=False)
    # The submitter's label for the run that it belongs to.
    run = models.CharField(max_length=100, blank=True)
    work_item = models.ForeignKey(WorkItem, models.PROTECT, null=True, related_name="entries")
    # The item's fence and revision when this was submitted.
    work_fence = models.PositiveIntegerField(default=0)
    work_revision = models.PositiveIntegerField(default=0)
    pull = models.ForeignKey(PullRequest, models.PROTECT, null=True, related_name="entries")
    # Why the forge's rules keep it from landing: code, message and hint.
    forge_wait = models.JSONField(null=True)
    # The pull request's author, who has approved this commit, and whether owners must.
    forge_reviews = models.JSONField(default=dict)

    # Joined by NUL, as bytes: a path need not be valid text.
    changed_paths = models.BinaryField(default=bytes)
    lanes = ArrayField(models.TextField())
    namespaces = ArrayField(models.TextField(), default=list)
    protected_paths = ArrayField(models.TextField(), default=list)
    # The administrator who allowed the protected paths.
    approved_by = models.CharField(max_length=150, blank=True)
    # The owners' approvals that it needs, and how each stands.
    approvals = models.JSONField(default=list)
    review_facts = models.JSONField(default=dict)

    state = models.CharField(max_length=12, choices=ENTRY_STATES, default="queued")
    # code, message and hint.
    reason = models.JSONField(null=True)
    findings = models.JSONField(default=list)
    # On the contract: field, status and detail.
    verdicts = models.JSONField(default=list)
    candidate = models.ForeignKey("Candidate", models.PROTECT, null=True, related_name="+")
    # The candidate that its work stands on, until that has landed.
    beneath = models.ForeignKey("Candidate", models.PROTECT, null=True, related_name="+")
    # The findings of a failure that may yet prove to be another's. Empty if it must be tried again.
    fault = models.JSONField(null=True)
    landed_sha = models.CharField(max_length=64, blank=True)
    first_staged_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    verifications = models.PositiveIntegerField(default=0)

    # Rises with every claim and whenever work is called off. A worker writes only under its own.
    fence = models.PositiveIntegerField(default=0)
    claim_expires_at = models.DateTimeField(null=True)
    nudged_at = models.DateTimeField(null=True)
    placed_at = models.DateTimeField(null=True)
    overtaken = models.PositiveIntegerField(default=0)
    outages = models.PositiveIntegerField(default=0)
    not_before = models.DateTimeField(null=True)
    broken_tip = models.CharField(max_length=64, blank=True)

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "entries"
        constraints = [
            models.UniqueConstraint(
                fields=["queue", "head_sha"], condition=_IS_LIVE, name="one_live_entry_per_commit"
            ),
            models.UniqueConstraint(
                fields=["queue"], condition=models.Q(state="landing"), name="one_landing_at_a_time"
            ),
        ]
        triggers = [
            pgtrigger.Protect(
                name="ended_stays_ended",
                operation=pgtrigger.Update,
                condition=pgtrigger.Q(old__state__in=[state.value for state in ENDED]),
            )
        ]

    def __str__(self) -> str:
        return f"Entry {self.pk}"

    @property
    def subject(self) -> str:
        return f"entry:{self.pk}"

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def is_open(self) -> bool:
        """Whether it can still be changed from outside."""
        return self.is_live and self.state != State.LANDING

    @property
    def source_ref(self) -> str:
        if self.pull and (link := link_of(self.queue.target.repository)):
            return link.forge_class.pull_ref(self.pull.number)
        return f"refs/heads/{self.branch}"

    @property
    def needs_administrator(self) -> bool:
        return bool(self.protected_paths) and not self.approved_by

    @property
    def needs_approval(self) -> bool:
        return self.needs_administrator or not all(one["is_met"] for one in self.approvals)

    @property
    def paths(self) -> list[str]:
        return os.fsdecode(bytes(self.changed_paths)).split("\0")[:-1]

    @paths.setter
    def paths(self, paths: Iterable[str]) -> None:
        self.changed_paths = os.fsencode("".join(f"{path}\0" for path in paths))

    @property
    def allocations(self) -> list[Any]:
        """The numbers that it landed with, or that it is about to."""
        stands = self.is_live or self.state in (State.LANDED, State.WOULD_LAND)
        return list(self.candidate.allocations) if self.candidate and stands else []


class Approval(models.Model):
    """Of an entry's commit, by an owner or by someone in an owner's place."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="given_approvals")
    approver = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    # The areas that had fallen back to them. For any other, they must still be an owner.
    stands_in_for = ArrayField(models.TextField(), default=list)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"Approval {self.pk}"


class Candidate(models.Model):
    """A commit that would land. In `landing`, it is the record of the push that is intended."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="candidates")
    base_sha = models.CharField(max_length=64)
    sha = models.CharField(max_length=64)
    # Once it is carried, `sha` is on the new tip, and this is the commit that was verified.
    tested_sha = models.CharField(max_length=64, blank=True, db_default="")
    # The last commit of the target onto which it was found to carry.
    fits_tip = models.CharField(max_length=64, blank=True, db_default="")
    ref = models.CharField(max_length=200)
    # In shadow mode no ref leads to it, so until its entry ends this holds its objects.
    pack = models.BinaryField(null=True)
    # namespace, old and new.
    allocations = models.JSONField(default=list)
    proofs = models.JSONField(default=list)
    created_at = models.DateTimeField(db_default=Now())
    verified_at = models.DateTimeField(null=True)

    # When it had passed here, and was left to the forge under `forge_policy`.
    sent_at = models.DateTimeField(null=True)
    forge_policy = models.JSONField(default=dict)
    # name, outcome and url.
    checks = models.JSONField(default=list)
    checks_never_came = models.BooleanField(default=False)
    # The commit that the forge is to merge: this one, or the entry's if nothing was settled.
    offered_sha = models.CharField(max_length=64, blank=True)
    merge_attempts = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return self.sha[:10]

    @property
    def staged_sha(self) -> str:
        """The commit that `ref` leads to."""
        return self.tested_sha or self.sha

    @property
    def is_at_forge(self) -> bool:
        return self.sent_at is not None and self.verified_at is None


class Log(models.Model):
    """The output of one command."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="logs")
    step = models.CharField(max_length=10)
    title = models.TextField()
    ending = models.CharField(max_length=100)
    succeeded = models.BooleanField()
    seconds = models.FloatField()
    output = models.TextField()
    at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.title


class LiveLog(models.Model):
    """The end of what an entry's command has printed so far. It holds only under its fence."""

    entry = models.OneToOneField(Entry, models.PROTECT, primary_key=True, related_name="+")
    fence = models.PositiveIntegerField()
    title = models.TextField()
    output = models.TextField()

    def __str__(self) -> str:
        return self.title


class Reservation(models.Model):
    """A number, reserved or given at landing, or an exclusive hold on a namespace."""

    class Type(models.TextChoices):
        NUMBER = "number"
        HOLD = "hold"

    class State(models.TextChoices):
        ACTIVE = "active"
        RELEASED = "released"
        EXPIRED = "expired"
        LANDED = "landed"

    queue = models.ForeignKey(Queue, models.PROTECT, related_name="reservations")
    namespace = models.TextField()
    type = models.CharField(max_length=10, choices=Type)
    state = models.CharField(max_length=10, choices=State, default=State.ACTIVE)
    holder = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    value = models.CharField(max_length=40, blank=True)
    # The value without its padding.
    number = models.DecimalField(max_digits=40, decimal_places=0, null=True)
    final = models.BooleanField(default=False)
    fence = models.PositiveIntegerField(default=0)
    ttl = models.FloatField(default=0)
    entry = models.ForeignKey(Entry, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            # Landing ignores provisional numbers, and may repeat its own after a rewind.
            models.UniqueConstraint(
                fields=["queue", "namespace", "number"],
                condition=~models.Q(state="landed"),
                name="no_number_reserved_twice",
            ),
            models.UniqueConstraint(
                fields=["queue", "namespace"],
                condition=models.Q(type="hold", state="active"),
                name="one_hold_per_namespace",
            ),
        ]
        indexes = [
            models.Index(
                fields=["expires_at"],
                condition=models.Q(state="active"),
                name="active_reservations",
            )
        ]

    def __str__(self) -> str:
        return f"Reservation {self.pk}"

    @property
    def subject(self) -> str:
        return f"reservation:{self.pk}"


class Pulse(models.Model):
    """When beat, or a worker for one sort of task, was last known to be alive."""

    name = models.CharField(max_length=50, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


def queue_for(target: Target) -> Queue:
    return Queue.objects.select_related("target__repository").get_or_create(target=target)[0]
