"""Reach a repository's remote and its forge, with the credentials that are stored for it."""

import hashlib
import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models.functions import Now

from accounts import clock, encryption
from registry.models import ForgeLink, Repository
from registry.remotes.credentials import Remote
from registry.remotes.forges.addresses import serves
from registry.remotes.forges.http import Quota
from registry.remotes.forges.kinds import client
from registry.remotes.forges.protocol import Forge, Host, PlainGit
from registry.remotes.git import SERVICE, Person
from registry.remotes.identity import Identity
from registry.remotes.mirror import OBJECT_FORMATS, Mirror, RemoteUnavailable


def mirror_of(repository: Repository) -> Mirror:
    remote, link = Remote(repository.url), link_of(repository)
    if stored := repository.encrypted_credential:
        credential = _secret(stored, fix=f"factoryops repo set-url {repository} URL")
        remote = Remote(repository.url, credential)
    elif link and serves(link.access, repository.url):
        remote = Remote(repository.url, borrow=forge_of(link).git_credential)
    return Mirror(
        mirror_folder(repository.name, repository.object_format),
        remote,
        is_read_only=repository.is_shadow,
        object_format=repository.object_format,
        identity=identity_of(repository),
    )


def identity_of(repository: Repository) -> Identity:
    person, link = SERVICE, link_of(repository)
    if repository.committer_email:
        person = Person(repository.committer_name, repository.committer_email)
    elif link and link.email:
        person = Person(link.login, link.email)
    return Identity(person, repository.signing_key)


def secrets_of(repository: Repository, *, for_resolver: bool = False) -> dict[str, str]:
    options = f"--repo {repository}{' --resolver' * for_resolver}"
    return {
        secret.name: _secret(
            secret.encrypted_value, fix=f"factoryops secret set {secret} {options}"
        )
        for secret in repository.secrets.filter(is_for_resolver=for_resolver).order_by("name")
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
    fix = f"factoryops forge connect {link.repository} {link.kind}"
    return client(link.access, _secret(link.encrypted_secret, fix=fix), quota)


def _secret(stored: str, *, fix: str) -> str:
    try:
        return encryption.decrypt(stored)
    except encryption.Undecryptable:
        raise RemoteUnavailable(
            f"Its credential was stored under another secret key. Restore that, or run `{fix}`."
        ) from None


def mirror_at(name: str, remote: Remote, object_format: str = "sha1") -> Mirror:
    """One of either format can list a remote's refs."""
    return Mirror(mirror_folder(name, object_format), remote, object_format=object_format)


def mirror_folders(name: str) -> list[Path]:
    return [mirror_folder(name, one) for one in OBJECT_FORMATS.values()]


def mirror_folder(name: str, object_format: str = "sha1") -> Path:
    # The digest keeps apart names that differ only in case, as some disks would not.
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    suffix = "git" if object_format == "sha1" else f"{object_format}.git"
    return Path(settings.FACTORYOPS_HOME, "mirrors", f"{name}-{digest}.{suffix}")
