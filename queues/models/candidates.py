from datetime import datetime
from typing import Any

from django.db import models
from django.db.models.functions import Now

from queues.models.entries import Entry


class Verification(models.Model):
    """A commit that passed here, or that was handed to the forge for the rest.

    It covers every candidate that points to it: that commit's own, and any that it is built on.
    """

    sha = models.CharField(max_length=64)
    passed_at = models.DateTimeField(null=True)
    # When it was left to the forge, under `forge_policy`.
    sent_at = models.DateTimeField(null=True)
    forge_policy = models.JSONField(default=dict)
    # name, outcome and url.
    checks = models.JSONField(default=list)
    checks_never_came = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Verification of {self.sha[:10]}"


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
        return self.tested_sha or self.sha

    @property
    def verified_at(self) -> datetime | None:
        return self.verification.passed_at if self.verification else None

    @property
    def is_at_forge(self) -> bool:
        return self.verification is not None and self.verification.passed_at is None

    @property
    def forge_policy(self) -> dict[str, Any]:
        return dict(self.verification.forge_policy) if self.verification else {}

    @property
    def checks(self) -> list[dict[str, str]]:
        return list(self.verification.checks) if self.verification else []

    def verify_by(self, **fields: Any) -> None:
        """Give it a new verification, of its own commit."""
        self.verification = Verification.objects.create(sha=self.sha, **fields)
        self.save(update_fields=["verification"])


def own_heads(queue_id: int, head: str) -> set[str]:
    """A submitted commit, and those that FactoryOps has pushed on top of that."""
    offers = Candidate.objects.filter(entry__queue=queue_id, entry__head_sha=head)
    return {head, *offers.exclude(offered_sha="").values_list("offered_sha", flat=True)}
