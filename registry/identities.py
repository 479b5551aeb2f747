"""Say who FactoryOps commits as in a repository, and with which key it signs."""

import re

from django.db import transaction

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Malformed, NotAllowed, Refusal
from accounts.models import Role
from registry.models import Repository
from registry.remotes.identity import CannotSign, Identity

_CONTACT = re.compile(r"([^<>]*\w[^<>]*?)\s*<\s*([^<>\s@]+@[^<>\s@]+)\s*>")


def verify_identity(
    actor: Actor,
    repository: Repository,
    committer: str | None = None,
    signing_key: str | None = None,
) -> dict[str, str]:
    """The fields to change. None leaves one as it is, and "" clears it."""
    actor.require(Role.ADMIN, to="say who FactoryOps commits as", repository=repository.name)
    fields: dict[str, str] = {}
    if committer is not None:
        found = _CONTACT.fullmatch(committer) if committer.isprintable() else None
        if committer and not found:
            raise Malformed("Write it as git does: Merge Queue <queue@example.com>.")
        name, email = found.groups() if found else ("", "")
        fields |= {"committer_name": name.strip(), "committer_email": email}
    if signing_key is not None:
        if actor.repositories:
            raise NotAllowed("A token limited to some repositories cannot use the server's keys.")
        if not signing_key.isprintable() or signing_key.startswith(("ssh-", "-----")):
            raise Malformed("Give the full path of an SSH key or a GnuPG key's id, not the key.")
        try:
            Identity(signing_key=signing_key).try_signing()
        except CannotSign as error:
            raise Refusal(str(error), error.hint, code="cannot_sign") from None
        fields["signing_key"] = signing_key
    return fields


@transaction.atomic
def set_identity(actor: Actor, repository: Repository, **fields: str) -> None:
    """It takes what `verify_identity` gave."""
    if fields and Repository.objects.filter(pk=repository.pk).exclude(**fields).update(**fields):
        details = {"repository": repository.name, **fields}
        audit.record(actor, "repository.identity_changed", repository.subject, **details)
