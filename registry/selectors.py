"""Look up repositories and targets, and reach their remotes."""

import hashlib
import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts import clock, encryption
from accounts.actors import Actor
from accounts.errors import Malformed, NotFound, Refusal, did_you_mean
from accounts.models import Role
from registry.models import ForgeLink, Repository, Target
from registry.remotes.credentials import Remote
from registry.remotes.forges.addresses import serves
from registry.remotes.forges.clients import client
from registry.remotes.forges.http import Quota
from registry.remotes.forges.protocol import Forge, Host, PlainGit
from registry.remotes.mirror import Mirror, RemoteUnavailable, is_branch_name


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


def mirror_of(repository: Repository) -> Mirror:
    remote, link = Remote(repository.url), link_of(repository)
    if stored := repository.encrypted_credential:
        credential = _secret(stored, mend=f"factoryops repo set-url {repository} URL")
        remote = Remote(repository.url, credential)
    elif link and serves(link.access, repository.url):
        remote = Remote(repository.url, borrow=forge_of(link).git_credential)
    return Mirror(mirror_folder(repository.name), remote, is_read_only=repository.is_shadow)


def secrets_of(repository: Repository) -> dict[str, str]:
    return {
        one.name: _secret(
            one.encrypted_value, mend=f"factoryops secret set {one} --repo {repository}"
        )
        for one in repository.secrets.order_by("name")
    }


def link_of(repository: Repository) -> ForgeLink | None:
    return getattr(repository, "forge", None)


def host_of(repository: Repository) -> Host:
    link = link_of(repository)
    return forge_of(link) if link else PlainGit()


def forge_of(link: ForgeLink, quota: Quota | None = None) -> Forge:
    """A rate limit that one process meets is obeyed by all."""
    quota = quota or Quota()
    if link.limited_until:
        quota.closed_until = time.monotonic() + (link.limited_until - clock.now()).total_seconds()
    quota.on_limit = lambda seconds: ForgeLink.objects.filter(pk=link.pk).update(
        limited_until=Now() + timedelta(seconds=seconds)
    )
    mend = f"factoryops forge connect {link.repository} {link.kind}"
    return client(link.access, _secret(link.encrypted_secret, mend=mend), quota)


def _secret(stored: str, *, mend: str) -> str:
    try:
        return encryption.decrypt(stored)
    except encryption.Undecryptable:
        raise RemoteUnavailable(
            f"Its credential was stored under another secret key. Restore that, or run `{mend}`."
        ) from None


def mirror_at(name: str, remote: Remote) -> Mirror:
    return Mirror(mirror_folder(name), remote)


def mirror_folder(name: str) -> Path:
    # The digest keeps apart names that differ only in case, as some disks would not.
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return Path(settings.FACTORYOPS_HOME, "mirrors", f"{name}-{digest}.git")
