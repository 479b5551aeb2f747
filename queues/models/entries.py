import os
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pgtrigger
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from queues.models.queues import Queue
from queues.states import ENDED, LIVE, State
from registry.connections import link_of
from workitems.models import WorkItem

if TYPE_CHECKING:
    from queues.models.candidates import Verification
    from queues.models.pulls import PullRequest

ENTRY_STATES = [(state.value, state.value) for state in State]
_IS_LIVE = models.Q(state__in=[state.value for state in LIVE])


class EntryQuerySet(models.QuerySet["Entry"]):
    def live(self) -> "EntryQuerySet":
        return self.filter(_IS_LIVE)

    def landed(self) -> "EntryQuerySet":
        """Those that have landed, and that no rewind has taken off the target since."""
        return self.filter(state=State.LANDED, outcome__rewound_at=None)

    def with_candidate(self) -> "EntryQuerySet":
        rows = self.select_related("claim", "forge_state", "candidate__verification")
        return rows.defer("candidate__pack")

    def for_display(self) -> "EntryQuerySet":
        """With all that a page or an answer shows of each, and without its paths."""
        related: tuple[str, ...] = (
            "queue__target__repository",
            "submitter",
            "outcome",
            "forge_state__pull",
        )
        related += ("last_verification",)
        later = Entry.objects.filter(previous_attempt=models.OuterRef("pk")).order_by("-pk")
        undoing = Entry.objects.filter(reverts=models.OuterRef("pk"))
        undoing = (undoing.live() | undoing.landed()).order_by("-pk")
        rows = self.with_candidate().select_related(*related, "revert").defer("changed_paths")
        return rows.annotate(
            next_attempt=models.Subquery(later.values("pk")[:1]),
            revert_entry=models.Subquery(undoing.values("pk")[:1]),
        )


class Entry(models.Model):
    """One submitted commit. Its other parts are `claim`, `outcome` and `forge_state`."""

    queue = models.ForeignKey(Queue, models.PROTECT, related_name="entries")
    branch = models.CharField(max_length=255)
    head_sha = models.CharField("commit", max_length=64, db_index=True)
    # False while a worker has yet to download it, and so its paths and lanes are not known.
    is_fetched = models.BooleanField(default=True, db_default=True)
    submitter = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    submitted_at = models.DateTimeField()
    # Queued by a label or a comment, which does not make its submitter an author.
    is_from_forge = models.BooleanField(default=False, db_default=False)
    # When the branch was read, if this was its newest commit then.
    newest_at = models.DateTimeField(null=True)
    priority = models.SmallIntegerField(default=0)
    retry_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="retries")
    # The entry that did not land, and that this one retries, mends or replaces.
    previous_attempt = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="next_attempts"
    )
    # The landed entry that this one undoes.
    reverts = models.ForeignKey("self", models.PROTECT, null=True, related_name="reverted_by")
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

    # Joined by NUL, as bytes: a path need not be valid text.
    changed_paths = models.BinaryField(default=bytes)
    lanes = ArrayField(models.TextField())
    namespaces = ArrayField(models.TextField(), default=list)
    scopes = ArrayField(models.TextField(), default=list, db_default=[])
    # The lanes of entries that change the same files, in which it stands as well.
    borrowed_lanes = ArrayField(models.TextField(), default=list, db_default=[])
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
    stacked_on = models.ForeignKey("Candidate", models.PROTECT, null=True, related_name="+")
    # The findings of a failure that may yet prove to be another's. Empty if it must be tried again.
    pending_failure = models.JSONField(null=True)
    first_staged_at = models.DateTimeField(null=True)
    verifications = models.PositiveIntegerField(default=0)
    # When it took its place in its lanes. It loses that by waiting.
    placed_at = models.DateTimeField(null=True)
    # How often a carry was refused.
    overtaken = models.PositiveIntegerField(default=0)
    left_train_at = models.DateTimeField(null=True)
    # The latest that had its candidate in the batch. It may be another entry's.
    last_verification = models.ForeignKey(
        "Verification", models.PROTECT, null=True, related_name="+"
    )
    # The last entry of its batch, whose push lands them all.
    lands_with = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "entries"
        constraints = [
            models.UniqueConstraint(
                fields=["queue", "head_sha"], condition=_IS_LIVE, name="one_live_entry_per_commit"
            ),
            models.UniqueConstraint(
                fields=["queue"],
                condition=models.Q(state="landing", lands_with=None),
                name="one_push_at_a_time",
            ),
        ]
        indexes = [models.Index(fields=["queue", "branch"], name="entries_by_branch")]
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
    def verification(self) -> "Verification | None":
        return self.candidate.verification if self.candidate else None

    @property
    def batch(self) -> "Verification | None":
        """Its latest verification, unless that was of it alone from the start."""
        run = self.last_verification
        return run if run and (len(run.batch) > 1 or run.bisects_id) else None

    @property
    def checks(self) -> list[dict[str, str]]:
        run = self.verification or self.last_verification
        return list(run.checks) if run else []

    @property
    def is_in_train(self) -> bool:
        return self.candidate is not None and self.candidate.train_place is not None

    @property
    def awaits_verdict(self) -> bool:
        """It has failed on what is now the target, so no later landing bears on it."""
        run = self.verification
        return bool(self.pending_failure and run and run.failure and not run.stands_on)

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
        return self.needs_administrator or not all(status["is_met"] for status in self.approvals)

    @property
    def paths(self) -> list[str]:
        return os.fsdecode(bytes(self.changed_paths)).split("\0")[:-1]

    @paths.setter
    def paths(self, paths: Iterable[str]) -> None:
        self.changed_paths = os.fsencode("".join(f"{path}\0" for path in paths))

    @property
    def allocations(self) -> list[Any]:
        """The numbers that it landed with, or that it is about to."""
        if not self.is_live:
            return list(self.outcome.allocations)
        return list(self.candidate.allocations) if self.candidate else []

    @property
    def ended_at(self) -> datetime | None:
        return None if self.is_live else self.outcome.ended_at

    @property
    def landed_sha(self) -> str:
        return self.outcome.landed_sha if self.state == State.LANDED else ""

    @property
    def rewound_at(self) -> datetime | None:
        return self.outcome.rewound_at if self.state == State.LANDED else None

    @property
    def pull(self) -> "PullRequest | None":
        return self.forge_state.pull if hasattr(self, "forge_state") else None

    @property
    def forge_wait(self) -> dict[str, Any] | None:
        return self.forge_state.wait if hasattr(self, "forge_state") else None

    @property
    def forge_reviews(self) -> dict[str, Any]:
        return dict(self.forge_state.reviews) if hasattr(self, "forge_state") else {}


class EntryClaim(models.Model):
    """Which worker may take an entry's next step, and when that may be tried."""

    entry = models.OneToOneField(Entry, models.PROTECT, primary_key=True, related_name="claim")
    # Rises with every claim and whenever work is called off. A worker writes only under its own.
    fence = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField(null=True)
    # When the workers were last told that a step is due.
    enqueued_at = models.DateTimeField(null=True)

    not_before = models.DateTimeField(null=True)
    # The commit of the target that was found to be broken.
    broken_tip = models.CharField(max_length=64, blank=True)
    # How often `failed_step` has met an outage, or an error of ours, since it last succeeded.
    failed_step = models.CharField(max_length=10, blank=True)
    outages = models.PositiveIntegerField(default=0)
    internal_errors = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return f"Claim {self.fence} on entry {self.pk}"


class EntryOutcome(models.Model):
    """What came of an entry that has ended."""

    entry = models.OneToOneField(Entry, models.PROTECT, primary_key=True, related_name="outcome")
    ended_at = models.DateTimeField()
    landed_sha = models.CharField(max_length=64, blank=True)
    # namespace, old and new.
    allocations = models.JSONField(default=list)
    # When `landed_sha` was found to be gone from the target. None again if it comes back.
    rewound_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["rewound_at"],
                condition=models.Q(rewound_at__isnull=False),
                name="rewound_landings",
            )
        ]
        triggers = [
            pgtrigger.ReadOnly(
                name="outcome_stands", fields=["ended_at", "landed_sha", "allocations"]
            )
        ]

    def __str__(self) -> str:
        return f"Outcome of entry {self.pk}"


class Approval(models.Model):
    """Of an entry's commit, by an owner or by someone in an owner's place."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="given_approvals")
    approver = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    # The areas that had fallen back to them. For any other, they must still be an owner.
    stands_in_for = ArrayField(models.TextField(), default=list)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"Approval {self.pk}"
