"""Issue, recognise and revoke API tokens."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import QuerySet

from accounts import audit, clock, signals
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed, NotFound
from accounts.models import Role, Token, User

DEFAULT_DAYS = 90
MOST_DAYS = 3650
_PREFIX = "fo_"
_USE_RECORDED_EVERY = timedelta(minutes=1)
# In the model's own order. Every request runs this, and through the ORM it cost a third of each.
_TOKEN_COLUMNS = (
    "id",
    "user_id",
    "role",
    "repositories",
    "expires_at",
    "revoked_at",
    "last_used_at",
)
_USER_COLUMNS = ("id", "is_superuser", "username", "is_active", "role")
_BY_DIGEST = f"""
    SELECT clock_timestamp(),
        token.{", token.".join(_TOKEN_COLUMNS)}, account.{", account.".join(_USER_COLUMNS)}
    FROM accounts_token token JOIN accounts_user account ON account.id = user_id WHERE digest = %s
"""


class BadToken(Exception):
    """Says why a token is of no use."""


@transaction.atomic
def create_token(
    actor: Actor,
    *,
    name: str,
    role: Role,
    repositories: Collection[str] = (),
    days: float = DEFAULT_DAYS,
    kind: str = User.Kind.AGENT,
    sponsor: str | None = None,
    email: str = "",
) -> tuple[Token, str]:
    """The token, and its secret, which is never shown again. A new name makes an account."""
    actor.require(Role.ADMIN, to="create tokens")
    if not _is_within_scope(actor, repositories):
        raise NotAllowed("A token cannot create one that reaches more repositories than itself.")
    if not 0 < days <= MOST_DAYS:
        raise Malformed(f"A token must last for more than 0 days and at most {MOST_DAYS}.")
    if any(len(repository) > 100 for repository in repositories):
        raise Malformed("A repository's name has at most 100 characters.")
    user = _account(actor, name, sponsor, kind=kind, role=role, email=email)
    _make_room_for(actor, user, Role(role))
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = Token.objects.create(
        user=user,
        digest=_digest(secret),
        ending=secret[-4:],
        role=role,
        repositories=sorted(set(repositories)),
        expires_at=clock.now() + timedelta(days=days),
    )
    scope = token.repositories
    audit.record(actor, "token.created", token.subject, account=name, role=role, scope=scope)
    return token, secret


@transaction.atomic
def revoke_token(actor: Actor, token_id: int, reason: str = "") -> Token:
    actor.require(Role.ADMIN, to="revoke tokens")
    token = visible_tokens(actor).select_for_update(of=["self"]).filter(pk=token_id).first()
    if token is None:
        raise NotFound(f"There is no token {token_id}.", "Run `factoryops token list`.")
    if token.revoked_at is None:
        token.revoked_at = clock.now()
        token.save(update_fields=["revoked_at"])
        details = {"account": token.user.username, "reason": reason}
        details |= audit.change("revoked_at", None, token.revoked_at)
        audit.record(actor, "token.revoked", token.subject, **details)
    return token


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user")
    if actor.repositories:
        within = tokens.filter(repositories__contained_by=sorted(actor.repositories))
        tokens = within.exclude(repositories=[])
    return tokens if actor.has(Role.ADMIN) else tokens.filter(user=actor.account)


def authenticate(secret: str) -> Token:
    with connection.cursor() as cursor:
        cursor.execute(_BY_DIGEST, [_digest(secret)])
        if (row := cursor.fetchone()) is None:
            raise BadToken("This token is not known here.")
    now, *values = row
    token = Token.from_db("default", _TOKEN_COLUMNS, values[: len(_TOKEN_COLUMNS)])
    token.user = User.from_db("default", _USER_COLUMNS, values[len(_TOKEN_COLUMNS) :])
    if token.revoked_at is not None:
        raise BadToken("This token has been revoked.")
    if token.expires_at <= now:
        raise BadToken(f"This token expired on {token.expires_at:%Y-%m-%d}.")
    if not token.user.is_active:
        raise BadToken("This token's account has been deactivated.")
    if token.last_used_at is None or now - token.last_used_at > _USE_RECORDED_EVERY:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _account(actor: Actor, name: str, sponsor: str | None, **if_new: str) -> User:
    try:
        User(username=name).clean_fields(exclude=["password"])
    except ValidationError:
        raise Malformed("A name has 1 to 150 letters, digits and @ . + - _ characters.") from None
    defaults = {**if_new, "password": make_password(None)}
    user, is_new = User.objects.get_or_create(username=name, defaults=defaults)
    if is_new:
        audit.record(actor, "account.created", user.subject, **if_new)
        signals.account_enrolled.send(None, actor=actor, account=user, sponsor=sponsor)
    elif sponsor:
        hint = f"To change its sponsor, run `factoryops maintainer edit {name} --sponsor NAME`."
        raise Conflict(f"The account {name} is not new.", hint, code="already_exists")
    elif if_new["email"].lower() not in ("", user.email.lower()):
        hint = f"To add an address, run `factoryops maintainer edit {name} --alias ADDRESS`."
        raise Conflict(f"The account {name} is not new.", hint, code="already_exists")
    elif actor.repositories and user != actor.user:
        own = visible_tokens(actor).filter(user=user)
        if user.is_staff or user.tokens.exclude(pk__in=own).exists():
            raise NotAllowed(f"The account {name} reaches further than this token does.")
    if not user.is_active:
        hint = f"If it was retired, run `factoryops maintainer reinstate {name}`."
        raise Conflict(f"The account {name} has been deactivated.", hint, code="account_inactive")
    return user


def _make_room_for(actor: Actor, user: User, role: Role) -> None:
    """Raise the account's role to its new token's, where that gives nothing else more rights."""
    if user.role_now.includes(role):
        return
    live = user.tokens.filter(revoked_at=None, expires_at__gt=clock.now())
    if user.is_staff or any(token.role_now != token.role for token in live):
        message = f"{user} has the role {user.role}, and no token exceeds its account's."
        raise Conflict(message, "Raise that first, on the account's page.", code="role_too_low")
    change = audit.change("role", user.role, role)
    user.role = role
    user.save(update_fields=["role"])
    audit.record(actor, "account.changed", user.subject, reason="For a new token.", **change)


def _is_within_scope(actor: Actor, repositories: Collection[str]) -> bool:
    return not actor.repositories or (bool(repositories) and actor.repositories >= {*repositories})


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
