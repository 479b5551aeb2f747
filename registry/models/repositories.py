import pgtrigger
from django.db import models
from django.db.models.functions import Now

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


class RepositoryQuerySet(models.QuerySet["Repository"]):
    def present(self) -> "RepositoryQuerySet":
        return self.filter(removed_at=None)


class Repository(models.Model):
    name = models.CharField(max_length=100, unique=True)
    # Without any user name or password that it was given with.
    url = models.CharField("URL", max_length=2000)
    encrypted_credential = models.TextField(blank=True)
    created_at = models.DateTimeField(db_default=Now())
    is_shadow = models.BooleanField("shadow mode", default=False)
    object_format = models.CharField(max_length=10, default="sha1", db_default="sha1")
    # Who FactoryOps commits as. If empty, its account on the forge, or else a name of its own.
    committer_name = models.CharField(max_length=255, blank=True, db_default="", default="")
    committer_email = models.CharField(max_length=255, blank=True, db_default="", default="")
    # The path of an SSH key or the id of a GnuPG key, and never the key itself.
    signing_key = models.CharField(max_length=1000, blank=True, db_default="", default="")
    # The row stays, since entries and work items that have ended refer to it.
    removed_at = models.DateTimeField(null=True)

    objects = RepositoryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "repositories"
        # Tokens and the audit trail know a repository by its name.
        triggers = [pgtrigger.ReadOnly(name="name_never_changes", fields=["name"])]

    def __str__(self) -> str:
        return self.name

    @property
    def subject(self) -> str:
        return f"repository:{self.name}"


class Target(models.Model):
    """A branch that an administrator has registered for landing on."""

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="targets")
    branch = models.CharField(max_length=255)
    is_default = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repository", "branch"], name="one_target_per_branch"),
            models.UniqueConstraint(
                fields=["repository"],
                condition=models.Q(is_default=True),
                name="one_default_target",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.repository} {self.branch}"

    @property
    def subject(self) -> str:
        return self.repository.subject

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"


class Secret(models.Model):
    """A variable that only the repository's `setup` is given, or else only its resolver."""

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="secrets")
    name = models.CharField(max_length=100)
    encrypted_value = models.TextField()
    is_for_resolver = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repository", "name"], name="one_secret_per_name")
        ]

    def __str__(self) -> str:
        return self.name
