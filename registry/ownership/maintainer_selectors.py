"""Read maintainers: who a name stands for, and who can act for whom."""

import re
from collections import defaultdict
from collections.abc import Iterable

from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery

from accounts.actors import Actor
from accounts.errors import Conflict, NotAllowed, NotFound, did_you_mean
from accounts.models import Role, Token
from registry.models import Maintainer, OwnerRow

Kind = Maintainer.Kind
State = Maintainer.State

_FORGE_ADDRESS = re.compile(r"(?:\d+[+-])?([^@]+)@users\.noreply\.(?:github|gitlab)\.com", re.I)


def maintainers() -> QuerySet[Maintainer]:
    uses = Token.objects.filter(user=OuterRef("account"), last_used_at__isnull=False)
    last_use = Subquery(uses.order_by("-last_used_at").values("last_used_at")[:1])
    rows = Maintainer.objects.select_related("account", "sponsor", "successor")
    return rows.annotate(last_seen_at=last_use)  # type: ignore[no-redef]


def visible_maintainers(actor: Actor) -> QuerySet[Maintainer]:
    if not actor.repositories:
        return maintainers()
    rows = OwnerRow.objects.filter(area__repository__name__in=actor.repositories)
    return maintainers().filter(Q(pk__in=rows.values("maintainer")) | Q(account=actor.account))


def find_maintainer(actor: Actor, name: str) -> Maintainer:
    people = People(visible_maintainers(actor))
    if found := people.named(name):
        return found
    nearest = did_you_mean(name, (known.handle for known in people.everyone))
    hint = "See `factoryops maintainer list`, or add them with `factoryops maintainer add`."
    raise NotFound(f"There is no maintainer {name!r}.{nearest}", hint, code="unknown_maintainer")


def require_unscoped(actor: Actor, role: Role, *, to: str) -> None:
    """Maintainers and sweeps belong to no one repository."""
    actor.require(role, to=to)
    if actor.repositories:
        raise NotAllowed(f"A token that is limited to some repositories cannot {to}.")


def require_administrator(actor: Actor, *, to: str) -> None:
    require_unscoped(actor, Role.ADMIN, to=to)


def is_administrator(actor: Actor) -> bool:
    return actor.has(Role.ADMIN) and not actor.repositories


def has_retired(account: int) -> bool:
    return Maintainer.objects.filter(account=account, state=State.RETIRED).exists()


def require_fit_for_work(actor: Actor, *, is_new: bool = True) -> None:
    """Keeps the maintainer from being retired until the caller's transaction has ended."""
    with connection.cursor() as cursor:
        query = "SELECT state FROM registry_maintainer WHERE account_id = %s FOR SHARE"
        cursor.execute(query, [actor.account.pk])
        (state,) = cursor.fetchone() or (State.ACTIVE,)
    if state == State.RETIRED or (is_new and state == State.RETIRING):
        hint = f"An administrator can undo that. See `factoryops maintainer show {actor.name}`."
        raise Conflict(f"{actor.name} is {state}, and takes no new work.", hint, code=state)


class People:
    """Everyone, read in two queries."""

    def __init__(self, rows: Iterable[Maintainer] | None = None) -> None:
        self.everyone = list(maintainers().order_by("pk") if rows is None else rows)
        self.by_id = {member.pk: member for member in self.everyone}
        self.by_account = {
            member.account_id: member for member in self.everyone if member.account_id
        }
        self._by_handle = {member.handle.lower(): member for member in self.everyone}
        # What an administrator has said comes last, and so wins over what only looks alike.
        self._by_name = {f"@{handle}": member for handle, member in self._by_handle.items()}
        self._by_name |= {
            email.lower(): member for member in self.everyone for email in member.emails
        }
        self._by_name |= {
            alias.lower(): member for member in self.everyone for alias in member.aliases
        }
        self._members: dict[int, list[Maintainer]] = defaultdict(list)
        pairs = Maintainer.members.through.objects.values_list("from_maintainer", "to_maintainer")
        for team, member in pairs:
            if member in self.by_id:
                self._members[team].append(self.by_id[member])

    def named(self, name: str) -> Maintainer | None:
        """By handle, forge handle or email address, in any letter case."""
        lowered = name.lower()
        return self._by_name.get(lowered) or self._by_handle.get(lowered)

    def with_address(self, email: str) -> Maintainer | None:
        forge = _FORGE_ADDRESS.fullmatch(email)
        found = self.named(email) if "@" in email[1:] else None
        return found or (self.named(f"@{forge[1]}") if forge else None)

    def likely_author(self, name: str, email: str) -> Maintainer | None:
        """Generous, since missed activity would count against someone."""
        guesses = (self.named(f"@{guess}") for guess in (name, email.partition("@")[0]))
        return self.with_address(email) or next(filter(None, guesses), None)

    def sponsor_of(self, maintainer: Maintainer) -> Maintainer | None:
        return self.by_id.get(maintainer.sponsor_id or 0)

    def individuals(self, maintainer: Maintainer) -> list[Maintainer]:
        return self._members[maintainer.pk] if maintainer.kind == Kind.TEAM else [maintainer]

    def living(self, owners: Iterable[Maintainer | None]) -> list[Maintainer]:
        """The people and agents behind these owners, without those who have gone."""
        behind = (
            individual
            for owner in owners
            if owner and not owner.is_retired
            for individual in self.individuals(owner)
        )
        return list(
            {
                individual.pk: individual for individual in behind if not has_gone(individual)
            }.values()
        )

    def is_or_is_in(self, actor: Actor, maintainer: Maintainer | None) -> bool:
        own = self.by_account.get(actor.user.pk) if actor.user else None
        return own is not None and own in self.living([maintainer])

    def speaks_for(self, actor: Actor, maintainer: Maintainer) -> bool:
        """For themselves, for their team, and for an agent that they sponsor."""
        sponsor = self.sponsor_of(maintainer)
        return self.is_or_is_in(actor, maintainer) or self.is_or_is_in(actor, sponsor)


def spoken_for(actor: Actor) -> list[int]:
    people = People()
    return [member.pk for member in people.everyone if people.speaks_for(actor, member)]


def has_gone(maintainer: Maintainer) -> bool:
    account = maintainer.account
    return maintainer.is_retired or (account is not None and not account.is_active)
