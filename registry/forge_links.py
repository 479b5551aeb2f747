"""Connect a repository to its forge. The forge is asked first, outside any transaction."""

import re
import secrets
from dataclasses import asdict, dataclass, field

from django.db import transaction
from django.db.models.functions import Now

from accounts import audit, encryption
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed, NotFound, Refusal
from accounts.models import Role
from registry import signals
from registry.models import ForgeLink, Repository
from registry.remotes.credentials import InvalidRemote
from registry.remotes.forges.addresses import access_to
from registry.remotes.forges.kinds import FORGES, client
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Access, ForgeError

DEFAULT_LABEL = "land"
DEFAULT_POLL_SECONDS = 30


@dataclass(frozen=True)
class VerifiedForge:
    """A forge that has just accepted the secret."""

    access: Access
    secret: str = field(repr=False)
    login: str
    label: str | None
    poll_seconds: float | None
    renews_webhook_secret: bool
    email: str = ""

    @property
    def forge(self) -> Forge:
        return client(self.access, self.secret)


def verify_access(
    actor: Actor,
    url: str,
    *,
    kind: str,
    secret: str,
    api_url: str = "",
    project: str = "",
    app_id: str = "",
    label: str | None = None,
    poll_seconds: float | None = None,
    new_webhook_secret: bool = False,
) -> VerifiedForge:
    actor.require(Role.ADMIN, to="connect a forge")
    if actor.repositories:
        raise NotAllowed("A token limited to some repositories cannot say where a forge is.")
    if app_id and not FORGES[kind].has_apps:
        raise Malformed(
            f"{FORGES[kind].title} has no Apps. Leave out `--app-id`, and give a token."
        )
    secret = secret.lstrip("\ufeff").strip()
    if not (app_id or re.fullmatch(r"[!-~]+", secret)):
        raise Malformed("A token is one word.", "With an App's private key, add `--app-id`.")
    try:
        access = access_to(kind, url, api_url=api_url, project=project, app_id=app_id)
        forge = client(access, secret)
        login, identity = forge.login(), forge.identity()
        forge.pulls()
    except InvalidRemote as error:
        raise Malformed(str(error), code="invalid_url") from None
    except (ForgeError, KeyError, TypeError) as error:
        why = error if isinstance(error, ForgeError) else f"it does not answer as {kind} does"
        hint = "Check the secret, and name `--api-url` and `--project` if they are not the usual."
        message = f"{access.project} cannot be read at {access.api_url}: {why}"
        raise Refusal(message, hint, code="unreachable_forge") from None
    email = identity.email if identity else ""
    return VerifiedForge(access, secret, login, label, poll_seconds, new_webhook_secret, email)


@transaction.atomic
def connect(
    actor: Actor, repository: Repository, verified_forge: VerifiedForge
) -> tuple[ForgeLink, str | None]:
    """The link, and its webhook secret if that is new. It is never shown again."""
    Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    link = ForgeLink.objects.filter(repository=repository).first()
    link = link or ForgeLink(
        repository=repository, label=DEFAULT_LABEL, poll_seconds=DEFAULT_POLL_SECONDS
    )
    is_new = not link.encrypted_webhook_secret or verified_forge.renews_webhook_secret
    webhook_secret = secrets.token_hex(32) if is_new else None
    if webhook_secret:
        link.encrypted_webhook_secret = encryption.encrypt(webhook_secret)
    for name, value in asdict(verified_forge.access).items():
        setattr(link, name, value)
    link.encrypted_secret, link.login = (
        encryption.encrypt(verified_forge.secret),
        verified_forge.login,
    )
    link.email = verified_forge.email
    link.label = verified_forge.label or link.label
    link.poll_seconds = verified_forge.poll_seconds or link.poll_seconds
    link.limited_until, link.failures, link.problem = None, 0, ""
    link.poll_due_at = link.rests_until = Now()
    link.save()
    details = {**asdict(verified_forge.access), "login": link.login, "label": link.label}
    audit.record(actor, "forge.connected", link.subject, repository=repository.name, **details)
    return ForgeLink.objects.get(pk=link.pk), webhook_secret


@transaction.atomic
def disconnect(actor: Actor, repository: Repository, reason: str = "") -> None:
    actor.require(Role.ADMIN, to="disconnect a forge", repository=repository.name)
    signals.forge_disconnected.send(None, actor=actor, repository=repository)
    if not ForgeLink.objects.filter(repository=repository).delete()[0]:
        raise Conflict(f"{repository} is connected to no forge.", code="no_forge")
    details = {"repository": repository.name, "reason": reason}
    audit.record(actor, "forge.disconnected", repository.subject, **details)


def bot_name(login: str) -> str:
    return login.lower().removeprefix("@").removesuffix("[bot]")


@transaction.atomic
def allow_bot(actor: Actor, repository: Repository, bot: str) -> None:
    link, name = _link_to_change(actor, repository), bot_name(bot)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", name):
        raise Malformed(
            f"{bot!r} is no App's name.", "Give it as the forge shows it: `coder[bot]`."
        )
    if name not in link.allowed_bots:
        link.allowed_bots = sorted([*link.allowed_bots, name])
        link.save(update_fields=["allowed_bots"])
        audit.record(actor, "forge.bot_allowed", link.subject, repository=repository.name, bot=name)


@transaction.atomic
def disallow_bot(actor: Actor, repository: Repository, bot: str) -> None:
    link, name = _link_to_change(actor, repository), bot_name(bot)
    if name not in link.allowed_bots:
        raise NotFound(f"{bot!r} is not allowed.", f"See `factoryops forge show {repository}`.")
    link.allowed_bots.remove(name)
    link.save(update_fields=["allowed_bots"])
    audit.record(actor, "forge.bot_disallowed", link.subject, repository=repository.name, bot=name)


def _link_to_change(actor: Actor, repository: Repository) -> ForgeLink:
    actor.require(Role.ADMIN, to="say which Apps may queue", repository=repository.name)
    Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    if (link := ForgeLink.objects.filter(repository=repository).first()) is None:
        raise Conflict(f"{repository} is connected to no forge.", code="no_forge")
    return link


def poll_soon(repository_id: int) -> None:
    ForgeLink.objects.filter(repository=repository_id).update(poll_due_at=Now())
