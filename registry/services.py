"""Register repositories and their targets. The remote is asked first, outside any transaction."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction

from accounts import audit, encryption
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed, Refusal
from accounts.models import Role
from registry.connections import forge_of, mirror_at, mirror_of
from registry.forge_links import VerifiedForge, verify_access
from registry.models import NAME_PATTERN, ForgeLink, Repository, Target
from registry.remotes.credentials import InvalidRemote, Remote
from registry.remotes.forges.addresses import serves
from registry.remotes.mirror import OBJECT_FORMATS, Mirror, NotAtomic, RemoteUnavailable
from registry.selectors import find_target, require_branch_name


class Unreachable(Refusal):
    code = "unreachable_remote"
    retryable = True

    def __init__(self, error: RemoteUnavailable) -> None:
        hint = "Check the URL with `git ls-remote URL`, as the user that FactoryOps runs as."
        super().__init__(f"The remote cannot be read: {error}", hint)


@dataclass(frozen=True)
class VerifiedRemote:
    """A remote that has just been seen to hold `branch`."""

    name: str
    remote: Remote
    branch: str
    forge: VerifiedForge | None = None
    is_shadow: bool = False
    object_format: str = "sha1"


def verify_remote(
    actor: Actor,
    *,
    name: str,
    url: str,
    target: str | None = None,
    forge: Mapping[str, Any] | None = None,
    shadow: bool = False,
) -> VerifiedRemote:
    actor.require(Role.ADMIN, to="register repositories", repository=name)
    if actor.repositories:
        raise NotAllowed("A token limited to some repositories cannot say where a name leads.")
    if not re.fullmatch(NAME_PATTERN, name):
        raise Malformed("A name has up to 100 letters, digits and . _ - and begins with no sign.")
    try:
        remote = Remote.parse(url)
    except InvalidRemote as error:
        raise Malformed(str(error), code="invalid_url") from None
    verified_forge = verify_access(actor, remote.url, **forge) if forge else None
    link = ForgeLink.objects.filter(repository__name=name).first()
    if verified_forge and not remote.credential and serves(verified_forge.access, remote.url):
        remote = replace(remote, borrow=verified_forge.forge.git_credential)
    elif link and not remote.credential and serves(link.access, remote.url):
        remote = replace(remote, borrow=lambda: forge_of(link).git_credential())
    branch, tip = _existing_branch(mirror_at(name, remote), target)
    object_format = OBJECT_FORMATS[len(tip)]
    if not shadow:
        _require_atomic_pushes(mirror_at(name, remote, object_format))
    return VerifiedRemote(name, remote, branch, verified_forge, shadow, object_format)


def verify_new_url(actor: Actor, repository: Repository, url: str) -> VerifiedRemote:
    target = find_target(repository, None).branch
    return verify_remote(
        actor, name=repository.name, url=url, target=target, shadow=repository.is_shadow
    )


def verify_for_landing(actor: Actor, repository: Repository) -> None:
    """Before shadow mode ends."""
    actor.require(Role.ADMIN, to="change the mode", repository=repository.name)
    try:
        _require_atomic_pushes(mirror_of(repository))
    except RemoteUnavailable as error:
        raise Unreachable(error) from None


def verify_branch(actor: Actor, repository: Repository, branch: str) -> VerifiedRemote:
    actor.require(Role.ADMIN, to="register targets", repository=repository.name)
    try:
        mirror = mirror_of(repository)
    except RemoteUnavailable as error:
        raise Unreachable(error) from None
    return VerifiedRemote(repository.name, mirror.remote, _existing_branch(mirror, branch)[0])


@transaction.atomic
def add_repository(actor: Actor, verified: VerifiedRemote) -> Repository:
    values = {**_stored(verified), "is_shadow": verified.is_shadow, "removed_at": None}
    # The name stands for the same repository for ever, so one that was removed comes back.
    removed = Repository.objects.filter(name=verified.name, removed_at__isnull=False)
    is_back = bool(removed.update(**values))
    repository, is_new = Repository.objects.get_or_create(name=verified.name, defaults=values)
    if not (is_new or is_back):
        raise Conflict(
            f"There is already a repository named {repository}.",
            f"To change its URL or credential, run `factoryops repo set-url {repository} URL`.",
            code="already_exists",
        )
    _record(actor, "repository.added", repository, url=repository.url, shadow=verified.is_shadow)
    add_target(actor, verified)
    repository.targets.exclude(branch=verified.branch).update(is_default=False)
    repository.targets.filter(branch=verified.branch).update(is_default=True)
    return repository


@transaction.atomic
def add_target(actor: Actor, verified: VerifiedRemote) -> Repository:
    repository = Repository.objects.select_for_update(no_key=True).get(name=verified.name)
    defaults = {"is_default": not repository.targets.exists()}
    _target, is_new = Target.objects.get_or_create(
        repository=repository, branch=verified.branch, defaults=defaults
    )
    if is_new:
        _record(actor, "target.added", repository, branch=verified.branch)
    return repository


@transaction.atomic
def set_url(actor: Actor, verified: VerifiedRemote) -> Repository:
    named = Repository.objects.filter(name=verified.name)
    old_url = named.select_for_update(no_key=True).get().url
    named.update(**_stored(verified))
    repository = named.get()
    details = audit.change("url", old_url, repository.url)
    _record(actor, "repository.url_changed", repository, url=repository.url, **details)
    return repository


def _existing_branch(mirror: Mirror, branch: str | None) -> tuple[str, str]:
    """Its name, and its commit."""
    try:
        if not (branch := branch or mirror.default_branch()):
            message = "The remote has no default branch: it is empty, or its HEAD leads nowhere."
            raise Refusal(message, "Push a commit, or name a `--target`.", code="unknown_branch")
        require_branch_name(branch)
        if not (tip := mirror.list_refs(ref := f"refs/heads/{branch}").get(ref)):
            raise Refusal(f"The remote has no branch {branch!r}.", code="unknown_branch")
    except RemoteUnavailable as error:
        raise Unreachable(error) from None
    return branch, tip


def _require_atomic_pushes(mirror: Mirror) -> None:
    try:
        mirror.try_push()
    except NotAtomic as error:
        raise Refusal(str(error), error.hint, code="no_atomic_push") from None
    except RemoteUnavailable:
        # The right to push may be given later, and `doctor` asks for it.
        return


def _stored(verified: VerifiedRemote) -> dict[str, str]:
    remote = verified.remote
    credential = encryption.encrypt(remote.credential) if remote.credential else ""
    return {
        "url": remote.url,
        "encrypted_credential": credential,
        "object_format": verified.object_format,
    }


def _record(actor: Actor, action: str, repository: Repository, **data: Any) -> None:
    audit.record(actor, action, repository.subject, repository=repository.name, **data)
