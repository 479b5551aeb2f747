from functools import cached_property
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from registry.models.maintainers import Maintainer, never_deleted
from registry.models.repositories import Repository
from registry.policy import OwnersPolicy


class OwnerSource(models.Model):
    """What a repository's default target last said about ownership."""

    repository = models.OneToOneField(Repository, models.PROTECT, related_name="owner_source")
    # The `[owners]` table.
    table = models.JSONField(default=dict)
    dialect = models.CharField(max_length=10, default="github")
    path = models.CharField("file", max_length=100, blank=True)
    namespaces = ArrayField(models.TextField(), default=list)
    # Of all that an import depends on.
    digest = models.CharField(max_length=64, blank=True)
    commit = models.CharField("imported from", max_length=64, blank=True)
    # Why the last import failed, and so changed nothing.
    problem = models.TextField(blank=True)
    # What is wrong with single lines, which an import reads past.
    skipped = ArrayField(models.TextField(), default=list, db_default=[])

    class Meta:
        verbose_name = "CODEOWNERS file"

    def __str__(self) -> str:
        return f"CODEOWNERS of {self.repository}"

    @property
    def subject(self) -> str:
        return self.repository.subject

    @cached_property
    def policy(self) -> OwnersPolicy:
        return OwnersPolicy.model_validate(self.table)

    @property
    def follows_file(self) -> bool:
        return self.policy.source == "file"


class Area(models.Model):
    """Some paths, a namespace, or with neither, a name that contracts give as `semantic_owner`."""

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="areas")
    name = models.TextField()
    patterns = ArrayField(models.TextField(), default=list)
    namespace = models.TextField(blank=True)
    section = models.CharField(max_length=200, blank=True)
    # Within a section, the last area that matches a path has it.
    position = models.PositiveIntegerField(default=0)
    approvals = models.PositiveIntegerField(default=1)
    is_optional = models.BooleanField("optional", default=False)
    is_exclusion = models.BooleanField("exclusion", default=False)
    is_unowned_by_design = models.BooleanField("unowned by design", default=False)
    # The line of the file that it follows, and the owners written there.
    line = models.PositiveIntegerField(null=True)
    written = ArrayField(models.CharField(max_length=255), default=list)
    created_at = models.DateTimeField(db_default=Now())
    ended_at = models.DateTimeField(null=True)

    class Meta:
        triggers = [never_deleted()]

    def __str__(self) -> str:
        return self.name

    @property
    def subject(self) -> str:
        return f"area:{self.pk}"

    @property
    def is_in_file(self) -> bool:
        return self.line is not None


class OwnerRow(models.Model):
    """One maintainer's responsibility for one area. Ended rows are the history."""

    class Role(models.TextChoices):
        APPROVER = "approver"
        REVIEWER = "reviewer"
        WATCHER = "watcher"

    class State(models.TextChoices):
        PROPOSED = "proposed"
        ACTIVE = "active"
        ENDED = "ended"

    area = models.ForeignKey(Area, models.PROTECT, related_name="rows")
    # None while the handle stands for nobody.
    maintainer = models.ForeignKey(Maintainer, models.PROTECT, null=True, related_name="rows")
    handle = models.CharField("written as", max_length=255)
    role = models.CharField(max_length=10, choices=Role, default=Role.APPROVER)
    state = models.CharField(max_length=10, choices=State, default=State.ACTIVE)
    # It holds until the patch that takes it out of the file has landed.
    is_leaving = models.BooleanField("leaving", default=False)
    created_at = models.DateTimeField(db_default=Now())
    # None until a sweep has asked git when the row's line was written.
    confirmed_at = models.DateTimeField("last confirmed", null=True)
    last_activity_at = models.DateTimeField("last activity", null=True)
    ended_at = models.DateTimeField(null=True)
    ending = models.CharField(max_length=20, blank=True)
    successor = models.ForeignKey(Maintainer, models.PROTECT, null=True, related_name="+")

    # Set by `rows.visible_rows`: its unresolved findings.
    rot: list[Any]

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["area", "maintainer"],
                condition=models.Q(ended_at=None),
                name="one_open_row_per_owner",
            )
        ]
        triggers = [never_deleted()]

    def __str__(self) -> str:
        return f"{self.owner} on {self.area}"

    @property
    def subject(self) -> str:
        return f"owner-row:{self.pk}"

    @property
    def owner(self) -> str:
        return self.maintainer.handle if self.maintainer else self.handle

    @property
    def under_way(self) -> str:
        """What is about to become of an open row."""
        if self.state == self.State.PROPOSED:
            is_patched = self.area.is_in_file and self.role == self.Role.APPROVER
            return f"joins once {'the patch lands' if is_patched else 'it is confirmed'}"
        if self.is_leaving:
            goes = f"goes to {self.successor}" if self.successor else "ends"
            return f"{goes} once the patch lands"
        owner = self.maintainer
        if owner and owner.state == Maintainer.State.RETIRING and not self.ended_at:
            return f"{f'goes to {owner.successor}' if owner.successor else 'ends'} on retirement"
        return ""

    @property
    def approves(self) -> bool:
        return self.state == self.State.ACTIVE and self.role == self.Role.APPROVER


class StaleOwnerRow(OwnerRow):
    """Gives the rows that have a finding a page of their own."""

    class Meta:
        proxy = True
