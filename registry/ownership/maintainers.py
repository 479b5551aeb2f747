"""Add maintainers, and change who they are."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from django.db.models import Q

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed, Refusal
from accounts.models import Role, User
from registry.models import HANDLE_PATTERN, Maintainer, OwnerRow, Repository
from registry.ownership import codeowners_import
from registry.ownership.changes import Changes, locked
from registry.ownership.maintainer_selectors import (
    Kind,
    People,
    find_maintainer,
    has_gone,
    maintainers,
    require_administrator,
)

_ALIAS = re.compile(r"@@?[\w.+-]+(/[\w.+-]+)*|[\w.%+'-]+@[\w-]+(\.[\w-]+)*")


def enrol(actor: Actor, account: User, sponsor: str | None = None) -> Maintainer:
    """Give an account its maintainer: a namesake who has no account yet, or a new one."""
    with locked(actor) as changes:
        if known := Maintainer.objects.filter(account=account).first():
            sponsored = {} if account.kind == Kind.AGENT else {"sponsor": None}
            changes.alter(known, "maintainer.changed", kind=account.kind, **sponsored)
            return known
        namesake = maintainers().filter(handle__iexact=account.username).first()
        if namesake and namesake.account is None and namesake.kind != Kind.TEAM:
            return _link(changes, namesake, account)
        maintainer = Maintainer(handle=_free_handle(account.username), kind=account.kind)
        maintainer.account = account
        elsewhere = codeowners_import.repositories_naming(maintainer.names).exclude(
            name__in=actor.repositories
        )
        if actor.repositories and elsewhere.exists():
            raise NotAllowed(f"The name {maintainer} reaches further than this token does.")
        if sponsor or account.kind == Kind.AGENT:
            maintainer.sponsor = _sponsor(actor, maintainer, sponsor)
        return _add(changes, maintainer)


def add(
    actor: Actor,
    *,
    handle: str,
    kind: str | None = None,
    aliases: Sequence[str] = (),
    sponsor: str | None = None,
    members: Sequence[str] = (),
    is_exempt: bool = False,
    reason: str = "",
) -> Maintainer:
    """`handle` may be a forge's, such as @org/team."""
    require_administrator(actor, to="add maintainers")
    with locked(actor, reason) as changes:
        maintainer = _from_name(handle, kind or (Kind.TEAM if members else None))
        if Maintainer.objects.filter(handle__iexact=maintainer.handle).exists():
            message = f"There is, or has been, a maintainer {maintainer}. No handle is used twice."
            hint = f"Run `factoryops maintainer show {maintainer}`."
            raise Conflict(message, hint, code="already_exists")
        maintainer.aliases = _checked_aliases(maintainer, [*maintainer.aliases, *aliases])
        maintainer.is_exempt = is_exempt
        if sponsor or maintainer.kind == Kind.AGENT:
            maintainer.sponsor = _sponsor(actor, maintainer, sponsor)
        _add(changes, maintainer)
        _set_members(changes, maintainer, members)
    return maintainer


def unknown_owners(repository: Repository) -> dict[str, str]:
    """Each name, and the kind that its form suggests. Nothing in a name tells an agent."""
    rows = OwnerRow.objects.filter(area__repository=repository, maintainer=None, ended_at=None)
    names = {name.lower(): name for name in rows.values_list("handle", flat=True)}
    return {
        name: _from_name(name, None).kind
        for name in sorted(filter(_ALIAS.fullmatch, names.values()))
    }


def add_unknown(
    actor: Actor, repository: Repository, kinds: Mapping[str, str] | None = None
) -> list[Maintainer]:
    """Add the owners there who are not known. `kinds` corrects, by name, what each is taken for."""
    require_administrator(actor, to="add maintainers")
    with locked(actor, f"Named in the CODEOWNERS file of {repository}") as changes:
        names, added = unknown_owners(repository), []
        told = {name.lower().lstrip("@"): kind for name, kind in (kinds or {}).items()}
        for stranger in told.keys() - {name.lower().lstrip("@") for name in names}:
            message = f"{stranger[:100]!r} is not among the unknown owners of {repository}."
            raise Conflict(message, f"They are: {', '.join(names) or 'none'}.")
        for name in names:
            maintainer = _from_name(name, told.get(name.lower().lstrip("@")))
            maintainer.handle, maintainer.aliases = _free_handle(maintainer.handle), [name]
            if maintainer.kind == Kind.AGENT:
                maintainer.sponsor = _default_sponsor(actor)
            added.append(changes.add(maintainer, "maintainer.added", kind=maintainer.kind))
            changes.flush()
        codeowners_import.rematch_names(changes, names)
    return added


def edit(
    actor: Actor,
    maintainer: Maintainer,
    *,
    aliases: Sequence[str] | None = None,
    sponsor: str | None = None,
    members: Sequence[str] | None = None,
    is_exempt: bool | None = None,
    reason: str = "",
) -> Maintainer:
    """What is None stays as it is. An empty `sponsor` leaves it with none."""
    require_administrator(actor, to="change maintainers")
    with locked(actor, reason) as changes:
        maintainer = maintainers().get(pk=maintainer.pk)
        old_aliases, values = maintainer.aliases, dict[str, object]()
        if aliases is not None:
            values["aliases"] = _checked_aliases(maintainer, aliases)
        if sponsor == "":
            values["sponsor"] = None
        elif sponsor and sponsor != str(maintainer.sponsor):
            values["sponsor"] = _sponsor(actor, maintainer, sponsor)
        if is_exempt is not None:
            values["is_exempt"] = is_exempt
        changes.alter(maintainer, "maintainer.changed", **values)
        if members is not None:
            _set_members(changes, maintainer, members)
        if maintainer.aliases != old_aliases:
            for row in maintainer.rows.filter(ended_at=None, area__line=None):
                changes.set(row, handle=maintainer.written)
            codeowners_import.rematch_names(changes, [*old_aliases, *maintainer.aliases])
    return maintainer


def _add(changes: Changes, maintainer: Maintainer) -> Maintainer:
    facts = {name: getattr(maintainer, name) for name in ("kind", "aliases", "sponsor")}
    changes.add(maintainer, "maintainer.added", after=facts)
    codeowners_import.rematch_names(changes, maintainer.names)
    return maintainer


def _link(changes: Changes, maintainer: Maintainer, account: User) -> Maintainer:
    if maintainer.is_retired:
        hint = f"Choose another name, or run `factoryops maintainer reinstate {maintainer}`."
        raise Conflict(f"{maintainer} is retired.", hint, code="retired")
    require_administrator(changes.actor, to=f"give the maintainer {maintainer} an account")
    changes.alter(maintainer, "maintainer.changed", account=account)
    account.kind = maintainer.kind
    account.save(update_fields=["kind"])
    return maintainer


def _from_name(name: str, kind: str | None) -> Maintainer:
    handle = name.lstrip("@").replace("/", ".")
    if not (re.fullmatch(HANDLE_PATTERN, handle) and handle.strip(".")):
        if not _ALIAS.fullmatch(name):
            raise Malformed("A handle has 1 to 160 letters, digits and @ . + - _ characters.")
        handle = re.sub(r"[^\w.@+-]", "-", handle)[:150]
    is_team = "/" in name or name.startswith("@@")
    aliases = [name if name.startswith("@") else f"@{name}"] if is_team else []
    aliases += [name] if "@" in name[1:] and not is_team else []
    guess = Kind.TEAM if is_team else Kind.PERSON
    return Maintainer(handle=handle, kind=kind or guess, aliases=aliases)


def _free_handle(name: str) -> str:
    """Accounts can differ in letter case alone, and handles cannot."""
    choices = (name if number == 1 else f"{name[:150]}-{number}" for number in count(1))
    return next(c for c in choices if not Maintainer.objects.filter(handle__iexact=c).exists())


def _checked_aliases(maintainer: Maintainer, aliases: Sequence[str]) -> list[str]:
    others = Maintainer.objects.exclude(pk=maintainer.pk).exclude(aliases=[])
    taken = {alias.lower(): other for other in others for alias in other.aliases}
    unique: dict[str, str] = {}
    for alias in aliases:
        if len(alias) > 255 or not _ALIAS.fullmatch(alias):
            message = f"{alias[:100]!r} is no alias. Give @handle, @org/team or an email address."
            raise Malformed(message)
        if other := taken.get(alias.lower()):
            raise Conflict(f"{alias} is an alias of {other}.", code="already_exists")
        unique.setdefault(alias.lower(), alias)
    return list(unique.values())


def _sponsor(actor: Actor, agent: Maintainer, name: str | None) -> Maintainer | None:
    if agent.kind != Kind.AGENT:
        raise Malformed(f"Only an agent has a sponsor, and {agent} is a {agent.kind}.")
    if name is None:
        return _default_sponsor(actor)
    sponsor = find_maintainer(actor, name)
    if sponsor.kind == Kind.AGENT or has_gone(sponsor):
        message = f"{sponsor} cannot be a sponsor: that takes a person or team that is still here."
        raise Refusal(message, code="unfit_sponsor")
    return sponsor


def _default_sponsor(actor: Actor) -> Maintainer | None:
    """Whoever brings the agent in answers for it, or else the first administrator."""
    own = maintainers().filter(account=actor.user).first() if actor.user else None
    creator = own and (own.sponsor if own.kind == Kind.AGENT else own)
    if creator and not has_gone(creator):
        return creator
    is_administrator = Q(account__role=Role.ADMIN) | Q(account__is_superuser=True)
    can_log_in = Q(account__is_active=True, account__is_staff=True)
    people = Maintainer.objects.filter(is_administrator, can_log_in, kind=Kind.PERSON)
    return people.order_by("pk").first()


def _set_members(changes: Changes, team: Maintainer, names: Sequence[str]) -> None:
    if names and team.kind != Kind.TEAM:
        raise Malformed(f"Only a team has members, and {team} is none.")
    people = People()
    members = {people.named(name) or find_maintainer(changes.actor, name) for name in names}
    for member in (member for member in members if member.kind == Kind.TEAM):
        raise Malformed(f"{member} is a team, and teams do not nest.")
    before, after = (sorted(map(str, each)) for each in (team.members.all(), members))
    if before != after:
        team.members.set(members)
        changes.note(team, "maintainer.changed", **audit.change("members", before, after))
