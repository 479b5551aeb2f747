"""Who has been at work in which area: from commits, landings and approvals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache

from registry.models import Area, Maintainer, OwnerRow
from registry.ownership.directory import Directory
from registry.ownership.maintainer_selectors import Kind, has_gone
from registry.queue_backend import TargetSnapshot, queue_backend
from registry.remotes import history
from registry.remotes.git import SERVICE, Person

MOST_SUGGESTED = 3


class Activity:
    def __init__(self, directory: Directory, target: TargetSnapshot, since: datetime) -> None:
        self._directory, self._target = directory, target
        self._deciding = cache(directory.deciding)
        self._of_namespaces = [area for area in directory.areas if area.namespace]
        # By maintainer, and by area and maintainer.
        self.latest: dict[int, datetime] = {}
        self._latest_in: dict[tuple[int, int], datetime] = {}
        self._changes: dict[int, list[datetime]] = defaultdict(list)
        self._changers: dict[int, Counter[Maintainer | Person]] = defaultdict(Counter)

        people, tip = directory.people, target.tip
        window = ("--no-merges", f"--since-as-filter={since.isoformat()}", tip)
        commits = history.commits(target.mirror.git, tip, *window)
        # Before this, nothing was read, so nothing can be said.
        self.is_truncated = history.is_truncated(target.mirror.git, *window)
        oldest = min((commit.at for commit in commits), default=datetime.now(UTC))
        self.known_since = oldest if self.is_truncated else since
        for commit in commits:
            who = {
                people.likely_author(author.name, author.email) or author
                for author in commit.authors
            }
            areas = self._areas(commit.paths)
            self._note(commit.at, who, areas)
            self._count_change(commit.at, who, areas)
        for contribution in queue_backend().contributions(directory.repository, since):
            named = directory.areas_named(contribution.semantic_owner)
            doer = set(filter(None, [people.by_account.get(contribution.account)]))
            self._note(contribution.at, doer, {*self._areas(contribution.paths), *named})
            if contribution.is_change:
                # Where there are paths, the landing's commits have been counted.
                pathless = {area for area in named if not (area.patterns or area.namespace)}
                self._count_change(contribution.at, doer, pathless)

    def of_row(self, row: OwnerRow) -> datetime | None:
        """A team is as active as the most active of its members."""
        own = (
            [row.maintainer, *self._directory.people.individuals(row.maintainer)]
            if row.maintainer
            else []
        )
        seen = (self._latest_in.get((row.area_id, member.pk)) for member in own)
        return max(filter(None, [row.last_activity_at, *seen]), default=None)

    def changes_in(self, area: Area, since: datetime) -> int:
        return sum(at > since for at in self._changes[area.pk])

    def is_recognizable(self, maintainer: Maintainer) -> bool:
        """Whether work of theirs would be recognised at all."""
        return any(
            member.emails
            or member.last_activity_at
            or member.pk in self.latest
            or member.kind == Kind.AGENT
            for member in self._directory.people.individuals(maintainer)
        )

    def successors(self, area: Area) -> list[dict[str, object]]:
        """Those who change it most, and do not own it."""
        owners = self._directory.living_owners(area)
        suggested = [
            {"maintainer": author.handle, "changes": changes}
            if isinstance(author, Maintainer)
            else {"author": f"{author.name} <{author.email}>", "changes": changes}
            for author, changes in self._changers[area.pk].most_common()
            if _could_take_over(author)
            and author not in (*owners, self._target.mirror.identity.person)
        ]
        return suggested[:MOST_SUGGESTED]

    def _areas(self, paths: Sequence[str]) -> set[Area]:
        touched = self._target.namespaces_of(paths) if self._of_namespaces else ()
        areas = {area for path in paths for area in self._deciding(path)}
        return areas | {area for area in self._of_namespaces if area.namespace in touched}

    def _note(self, at: datetime, who: Iterable[Maintainer | Person], areas: set[Area]) -> None:
        for author in (author for author in who if isinstance(author, Maintainer)):
            self.latest[author.pk] = max(at, self.latest.get(author.pk, at))
            for key in ((area.pk, author.pk) for area in areas):
                self._latest_in[key] = max(at, self._latest_in.get(key, at))

    def _count_change(
        self, at: datetime, who: Iterable[Maintainer | Person], areas: set[Area]
    ) -> None:
        for area in areas:
            self._changes[area.pk].append(at)
            self._changers[area.pk].update(who)


def _could_take_over(author: Maintainer | Person) -> bool:
    if isinstance(author, Maintainer):
        return not (author.is_leaving or has_gone(author))
    return (
        not author.name.endswith("[bot]")
        and author != SERVICE
        and author.name.isprintable()
        and author.email.isprintable()
    )
