"""The secrets for a repository's private packages, and for its resolver. None is ever shown."""

import re

from django.db import transaction

from accounts import audit, encryption
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotFound, Refusal
from accounts.models import Role
from registry import signals
from registry.models import Repository

MOST_SECRETS = 50
# Anything shorter would be found, and masked, all over the output of an install.
SHORTEST_VALUE = 8
_NAME = re.compile(r"(?!(PATH|HOME|TMPDIR|ENV|BASH_ENV)$|LD_|GCONV_)[A-Za-z_][A-Za-z0-9_]*")


@transaction.atomic
def set_secret(
    actor: Actor, repository: Repository, *, name: str, value: str, resolver: bool = False
) -> None:
    actor.require(Role.ADMIN, to="set secrets", repository=repository.name)
    if not _NAME.fullmatch(name):
        raise Malformed("A secret is named like NPM_TOKEN, and not like a variable of the system.")
    if max(map(len, value.splitlines()), default=0) < SHORTEST_VALUE:
        hint = "What is no secret, such as a user name, goes into `env` in .factoryops.toml."
        raise Malformed(f"A secret has at least {SHORTEST_VALUE} characters.", hint)
    # A forgotten flag would otherwise hand the resolver's key to every install.
    if repository.secrets.filter(name=name, is_for_resolver=not resolver).exists():
        holder, hint = ("`setup`", "Leave out") if resolver else ("the resolver", "Add")
        hint += " `--resolver`, or remove the secret first."
        raise Conflict(f"{name} is a secret of {holder}.", hint, code="secret_in_use")
    # More paths need approval once there is a secret, and an entry may be waiting for this one.
    signals.secret_set.send(None, actor=actor, repository=repository, name=name)
    repository.secrets.update_or_create(
        name=name,
        defaults={"encrypted_value": encryption.encrypt(value), "is_for_resolver": resolver},
    )
    if repository.secrets.count() > MOST_SECRETS:
        raise Refusal(f"A repository may have {MOST_SECRETS} secrets.", code="too_many_secrets")
    audit.record(
        actor,
        "secret.set",
        repository.subject,
        repository=repository.name,
        name=name,
        resolver=resolver,
    )


@transaction.atomic
def remove_secret(actor: Actor, repository: Repository, *, name: str) -> None:
    actor.require(Role.ADMIN, to="remove secrets", repository=repository.name)
    if not repository.secrets.filter(name=name).delete()[0]:
        raise NotFound(f"{repository} has no secret {name!r}.", "Run `factoryops secret list`.")
    audit.record(actor, "secret.removed", repository.subject, repository=repository.name, name=name)
