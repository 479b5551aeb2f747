from datetime import datetime
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from queues.engine.findings import listing
from queues.models.entries import Entry
from queues.models.queues import Queue


class Verification(models.Model):
    """One run of the `verify` commands and the forge's checks, on one commit.

    It belongs to the candidate at the top of its batch, and from the push on to all of them.
    """

    queue = models.ForeignKey(Queue, models.PROTECT, null=True, related_name="verifications")
    # Empty until the commit has been put together.
    sha = models.CharField(max_length=64)
    # The entries that it answers for, in order.
    batch = ArrayField(models.BigIntegerField(), default=list, db_default=[])
    # The candidates beneath the top one that have yet to land, in order.
    stands_on = ArrayField(models.BigIntegerField(), default=list, db_default=[])
    # The failed verification whose culprit it seeks.
    bisects = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    # For each scope that it covers, a digest of the scope's files and of the config.
    fingerprints = models.JSONField(default=dict, db_default={})
    started_at = models.DateTimeField(null=True)
    # finding and, unless the forge reported it, commands, obstacle and since.
    failure = models.JSONField(null=True)
    passed_at = models.DateTimeField(null=True)
    # When it was left to the forge, under `forge_policy`.
    sent_at = models.DateTimeField(null=True)
    forge_policy = models.JSONField(default=dict)
    # name, outcome and url.
    checks = models.JSONField(default=list)
    checks_never_came = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Verification of {self.sha[:10]}"

    @property
    def is_bisection(self) -> bool:
        return self.bisects_id is not None

    @property
    def outcome(self) -> str:
        return "passed" if self.passed_at else "failed" if self.failure else "running"

    @property
    def summary(self) -> str:
        """For an entry of its batch."""
        numbers = listing(map(str, self.batch), most=16)
        whom = f"entries {numbers}" if len(self.batch) > 1 else "this entry alone"
        what = "A part of a failed batch" if self.bisects_id else "Its batch"
        told = {"passed": "has passed", "running": "is being verified", "failed": "has failed"}
        is_bisected = self.failure is not None and len(self.batch) > 1
        return f"{what}, {whom}, {told[self.outcome]}{' and is being bisected' * is_bisected}."

    @property
    def suspected_at(self) -> datetime | None:
        """When a run first failed here that had its last entry in the batch."""
        since = (self.failure or {}).get("since")
        return datetime.fromisoformat(since) if since else None


class Candidate(models.Model):
    """A commit that would land. In `landing`, it is the record of the push that is intended."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="candidates")
    base_sha = models.CharField(max_length=64)
    sha = models.CharField(max_length=64)
    # Once it has been put on another base, this is the commit as it was staged.
    original_sha = models.CharField(max_length=64, blank=True, db_default="")
    # The last commit of the target onto which it was found to carry.
    fits_tip = models.CharField(max_length=64, blank=True, db_default="")
    ref = models.CharField(max_length=200)
    # In shadow mode no ref leads to it, so until its entry ends this holds its objects.
    pack = models.BinaryField(null=True)
    # namespace, old and new.
    allocations = models.JSONField(default=list)
    proofs = models.JSONField(default=list)
    # Its proofs have passed, and `verify` commands or checks are still to come.
    is_proven = models.BooleanField(default=False, db_default=False)
    # Rises with each candidate that joins the queue's train.
    train_place = models.PositiveIntegerField(null=True)
    created_at = models.DateTimeField(db_default=Now())
    verification = models.ForeignKey(
        Verification, models.PROTECT, null=True, related_name="candidates"
    )

    # The commit that the forge is to merge: this one, or the entry's if nothing was settled.
    offered_sha = models.CharField(max_length=64, blank=True)
    merge_attempts = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return self.sha[:10]

    @property
    def staged_sha(self) -> str:
        """The commit that `ref` leads to."""
        return self.original_sha or self.sha

    @property
    def verified_at(self) -> datetime | None:
        return self.verification.passed_at if self.verification else None

    @property
    def is_at_forge(self) -> bool:
        run = self.verification
        return run is not None and run.sent_at is not None and not (run.passed_at or run.failure)

    @property
    def forge_policy(self) -> dict[str, Any]:
        return dict(self.verification.forge_policy) if self.verification else {}


def own_heads(queue_id: int, head: str) -> set[str]:
    """A submitted commit, and those that FactoryOps has pushed on top of that."""
    offers = Candidate.objects.filter(entry__queue=queue_id, entry__head_sha=head)
    return {head, *offers.exclude(offered_sha="").values_list("offered_sha", flat=True)}
