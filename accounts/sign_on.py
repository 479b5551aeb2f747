"""Which account, and which role, an OpenID provider's word about someone gives them."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import connection, transaction

from accounts import administrators, audit, signals
from accounts.actors import SERVICE
from accounts.errors import Conflict, NotAllowed
from accounts.models import OpenIdentity, Role, User
from accounts.receivers import note_failure

Claims = Mapping[str, Any]

_LOCK = 0x4F494443
_EVERYONE = "*"


def admit(claims: Claims) -> User:
    """`claims` have been verified. The account's role follows them even where it is refused."""
    role = _role_of(claims)
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [_LOCK])
        known = OpenIdentity.objects.filter(issuer=settings.FACTORYOPS_OIDC["issuer"])
        identity = known.filter(sub=claims["sub"]).first()
        user = identity.user if identity else role and _first_time(claims, role)
        if user:
            _set_role(user, role or Role.VIEWER)
    if not (user and role):
        claim = settings.FACTORYOPS_OIDC["groups_claim"]
        if claim in claims:
            why = "None of your groups has a role here."
        else:
            why = f"The provider sent no {claim!r} claim, which gives the role."
    elif not (user.is_active and user.is_staff):
        why = f"The account {user} may not log in."
    else:
        return user
    if user:
        note_failure(user, f"By single sign-on. {why}")
    raise NotAllowed(why, "Ask an administrator.")


def _role_of(claims: Claims) -> Role | None:
    told = claims.get(settings.FACTORYOPS_OIDC["groups_claim"])
    groups = [_EVERYONE, *(told if isinstance(told, list) else [told])]
    given = {role for group, role in settings.FACTORYOPS_OIDC["roles"] if group in groups}
    return next((role for role in reversed(list(Role)) if role in given), None)


def _first_time(claims: Claims, role: Role) -> User:
    email, issuer = claims.get("email"), settings.FACTORYOPS_OIDC["issuer"]
    # Some providers write it as text, and some leave it out.
    verified = str(claims.get("email_verified", settings.FACTORYOPS_OIDC["trusts_email"])).lower()
    # An address can own paths, even where no account has it yet.
    if not email or not isinstance(email, str) or verified != "true":
        hint = "If it never says so, an administrator can set FACTORYOPS_OIDC_TRUST_EMAIL."
        raise NotAllowed("The provider gave no verified email address for you.", hint)
    people = User.objects.filter(email__iexact=email, kind=User.Kind.PERSON)
    free = list(people.exclude(identities__issuer=issuer))
    if people and not len(people) == len(free) == 1:
        message = f"An account has the address {email}, and it is not certain that it is yours."
        raise Conflict(message, "Log in with its password, or ask an administrator.")
    user = free[0] if free else _new_account(claims, email, role)
    OpenIdentity.objects.create(user=user, issuer=issuer, sub=claims["sub"])
    audit.record(
        SERVICE, "account.linked", user.subject, message=f"To {issuer}.", sub=claims["sub"]
    )
    return user


def _new_account(claims: Claims, email: str, role: Role) -> User:
    claim = settings.FACTORYOPS_OIDC["name_claim"]
    user = User(username=claims.get(claim) or "", email=email, role=role, is_staff=True)
    user.password = make_password(None)
    try:
        user.clean_fields()
    except ValidationError:
        message = f"No account can be made of your {claim!r} and your email address."
        raise NotAllowed(message, "A name has only letters, digits and @ . + - _.") from None
    if User.objects.filter(username__iexact=user.username).exists():
        hint = f"If it is yours, have an administrator give it the address {email}."
        raise Conflict(f"There is an account {user} already.", hint)
    user.save()
    facts = {"kind": user.kind, "role": role, "email": email, "reason": "By single sign-on."}
    audit.record(SERVICE, "account.created", user.subject, **facts)
    signals.account_enrolled.send(None, actor=SERVICE, account=user, sponsor=None)
    return user


def _set_role(user: User, role: Role) -> None:
    if user.role_now == role:
        return
    try:
        administrators.require_another(user)
    except Conflict:
        # A mistake in the groups must not leave the installation with no administrator.
        return
    change = audit.change("role", user.role_now, role)
    user.role, user.is_superuser = role, False
    user.save(update_fields=["role", "is_superuser"])
    audit.record(SERVICE, "account.changed", user.subject, reason="By their groups.", **change)
