"""Look up repositories and targets."""

from django.db import connection
from django.db.models import QuerySet

from accounts.actors import Actor
from accounts.errors import Malformed, NotFound, Refusal, did_you_mean
from accounts.models import Role
from registry.models import Repository, Target
from registry.remotes.mirror import is_branch_name


def visible_repositories(actor: Actor) -> QuerySet[Repository]:
    return actor.visible(Repository.objects.present(), "name")


def find_repository(actor: Actor, name: str) -> Repository:
    actor.require(Role.VIEWER, to="read", repository=name)
    repositories = visible_repositories(actor)
    if repository := repositories.filter(name=name).first():
        return repository
    raise NotFound(
        f"There is no repository {name!r}."
        + did_you_mean(name, repositories.values_list("name", flat=True)),
        "See `factoryops repo list`, or add it with `factoryops repo add NAME URL`.",
        code="unknown_repository",
    )


def repository_id_of(actor: Actor, name: str) -> int:
    """Agents ask for work all day, so this skips the ORM."""
    with connection.cursor() as cursor:
        query = "SELECT id FROM registry_repository WHERE name = %s AND removed_at IS NULL"
        cursor.execute(query, [name])
        row = cursor.fetchone()
    return int(row[0]) if row and actor.reaches(name) else find_repository(actor, name).pk


def find_target(repository: Repository, branch: str | None) -> Target:
    targets = repository.targets.all()
    if target := (
        targets.filter(branch=branch) if branch else targets.filter(is_default=True)
    ).first():
        return target
    registered = ", ".join(targets.values_list("branch", flat=True))
    raise Refusal(
        f"{branch!r} is not a target of {repository}. Its targets are: {registered}.",
        f"An administrator adds one with `factoryops repo add-target {repository} BRANCH`.",
        code="unknown_target",
    )


def require_branch_name(name: str) -> None:
    if not is_branch_name(name):
        raise Malformed(
            f"{name!r} is not a valid branch name.",
            "Give it as `git branch` shows it. It may not begin with a hyphen.",
            code="invalid_branch",
        )
