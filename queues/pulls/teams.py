"""Which of a pull request's approvers the forge counts in the teams that own what it changes."""

from collections.abc import Collection, Iterable

from queues.models import Entry
from registry.models import Maintainer
from registry.ownership.directory import Directory
from registry.remotes.forges.protocol import Forge


def approvers_by_team(entry: Entry, forge: Forge, logins: Collection[str]) -> dict[str, list[str]]:
    if not (logins and entry.approvals):
        return {}
    directory = Directory(entry.queue.target.repository)
    found = {}
    for team in named(directory, {status["area"] for status in entry.approvals}):
        members = {member.casefold() for member in forge.members_of(team) or ()}
        if own := sorted(login for login in logins if login.casefold() in members):
            found[team] = own
    return found


def named(directory: Directory, area_ids: Collection[int | None]) -> list[str]:
    """The handles that may be teams, of those areas' owners and of the stewards."""
    areas = (area for area in directory.areas if area.pk in area_ids)
    owners = (handle for area in areas for handle in directory.forge_handles(area))
    return _teams(directory, {*owners, *directory.forge_handles(None)})


def _teams(directory: Directory, handles: Iterable[str]) -> list[str]:
    known = ((handle, directory.people.named(handle)) for handle in handles)
    return sorted(handle for handle, who in known if not who or who.kind == Maintainer.Kind.TEAM)
