"""One repository's areas and owners, read in a fixed number of queries, and asked in memory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q
from django.db.models.functions import Now

from accounts.models import Role, Token, User
from registry.codeowners.matching import Matcher
from registry.codeowners.rules import Dialect, Rule
from registry.models import Area, Maintainer, OwnerRow, OwnerSource, Repository
from registry.ownership.maintainer_selectors import People, State


@dataclass(frozen=True)
class Approvers:
    """Who may approve for an area. Each wider circle opens only if the last is too small."""

    owners: list[Maintainer]
    stewards: list[Maintainer]
    administrators: bool
    # The handles of those among them who could do so now.
    available: list[str]

    @property
    def fallback(self) -> str | None:
        return "administrators" if self.administrators else "stewards" if self.stewards else None


class Directory:
    """Each part is read when it is first needed."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @cached_property
    def people(self) -> People:
        return People()

    @cached_property
    def source(self) -> OwnerSource:
        return OwnerSource.objects.filter(repository=self.repository).first() or OwnerSource()

    @cached_property
    def areas(self) -> list[Area]:
        return list(self.repository.areas.filter(ended_at=None).order_by("position", "pk"))

    @cached_property
    def rows(self) -> dict[int, list[OwnerRow]]:
        """The open ones, by area."""
        found: dict[int, list[OwnerRow]] = defaultdict(list)
        by_id = {area.pk: area for area in self.areas}
        open_rows = OwnerRow.objects.filter(area__repository=self.repository, ended_at=None)
        for row in open_rows.order_by("pk"):
            # Outside the lock, a row may be newer than the areas and maintainers that were read.
            owner = self.people.by_id.get(row.maintainer_id or 0)
            if row.area_id in by_id and (owner or not row.maintainer_id):
                row.area, row.maintainer = by_id[row.area_id], owner
                found[row.area_id].append(row)
        return found

    @property
    def all_rows(self) -> list[OwnerRow]:
        return [row for rows in self.rows.values() for row in rows]

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.source.dialect)

    @cached_property
    def rules(self) -> list[tuple[Rule, Area]]:
        """The areas of paths, as a file would state them."""
        return [
            (self._rule(area, pattern), area) for area in self.areas for pattern in area.patterns
        ]

    @cached_property
    def stewards(self) -> list[Maintainer]:
        return self.people.living(map(self.people.named, self.source.policy.stewards))

    def deciding(self, path: str) -> list[Area]:
        """The area that has the path, in each section."""
        return [self._area_of[id(rule)] for rule in self._matcher.winning(path)]

    def covering(self, path: str) -> list[Area]:
        """Every area with a pattern that matches, whether or not a later one takes the path."""
        return [self._area_of[id(rule)] for rule in self._matcher.matching(path)]

    def area_of(self, rule: Rule | None) -> Area | None:
        """For one of `rules`."""
        return self._area_of.get(id(rule))

    def of_namespace(self, namespace: str) -> Area | None:
        return next((area for area in self.areas if area.namespace == namespace), None)

    def areas_named(self, name: str) -> list[Area]:
        """By name, else by section, namespace or pattern. Case and outer slashes do not matter."""
        if not name:
            return []
        return self._by_name.get(name) or self._by_other_name.get(_plain(name), [])

    def areas_matching(self, name: str) -> list[Area]:
        """Every area that it could stand for, so that a new area hides none from a policy."""
        return self._by_other_name.get(_plain(name), []) or self.areas_named(name)

    def named_approvers(self, area: Area) -> list[OwnerRow]:
        return [row for row in self.rows[area.pk] if row.approves]

    def living_owners(self, area: Area) -> list[Maintainer]:
        return self.people.living(row.maintainer for row in self.named_approvers(area))

    def forge_handles(self, area: Area | None) -> set[str]:
        """What a forge may call its owners. With no area, the stewards."""
        named = (
            [(row.handle, row.maintainer) for row in self.named_approvers(area)]
            if area
            else [(name, self.people.named(name)) for name in self.source.policy.stewards]
        )
        return {
            name
            for written, known in named
            if not (known and known.is_retired)
            for name in (written, *(known.aliases if known else ()))
            if name.startswith("@") and not name.startswith("@@")
        }

    def approvers(self, area: Area | None, authors: Iterable[int] = ()) -> Approvers:
        """`authors` are accounts. With no area, it is the stewards' to approve."""
        barred, needed = set(authors), area.approvals if area else 1

        def able(circle: list[Maintainer]) -> list[Maintainer]:
            return [
                member
                for member in circle
                if member.account_id not in barred and not member.is_leaving
            ]

        def available(circle: list[Maintainer]) -> list[str]:
            here = (member for member in circle if member.state != State.AWAY)
            return [member.handle for member in here if member.account_id in self._able_accounts]

        def suffice(circle: list[Maintainer]) -> bool:
            return len(available(circle)) >= needed

        owners = able(self.living_owners(area)) if area else []
        if suffice(owners):
            return Approvers(owners, [], False, available(owners))
        stewards = [steward for steward in able(self.stewards) if steward not in owners]
        both = [*owners, *stewards]
        return Approvers(owners, stewards, not suffice(both), available(both))

    def who(self, path: str) -> dict[str, Any]:
        rules = self._matcher.winning(path)
        areas = [self._area_of[id(rule)] for rule in rules]
        circles = [self.approvers(area) for area in areas or [None]]  # type: ignore[list-item]
        fallbacks = {circle.fallback for circle in circles}
        return {
            "path": path,
            "owners": list(dict.fromkeys(owner for rule in rules for owner in rule.owners)),
            "rules": [
                {
                    "pattern": rule.pattern,
                    "file": self.source.path if area.is_in_file else None,
                    "line": area.line,
                    "section": area.section,
                    "area": area.pk,
                }
                for rule, area in zip(rules, areas, strict=True)
            ],
            "approvers": sorted({handle for circle in circles for handle in circle.available}),
            "fallback": next((f for f in ("administrators", "stewards") if f in fallbacks), None),
        }

    def _rule(self, area: Area, pattern: str) -> Rule:
        named = (row.handle for row in self.named_approvers(area))
        return Rule(
            pattern=pattern,
            owners=tuple(area.written if area.is_in_file else named),
            line=area.line or 0,
            section=area.section,
            approvals=area.approvals,
            is_optional=area.is_optional,
            is_exclusion=area.is_exclusion,
        )

    @cached_property
    def _able_accounts(self) -> set[int]:
        """Those with a login or a token that can approve here."""
        reaching = Q(repositories=[]) | Q(repositories__contains=[self.repository.name])
        tokens = Token.objects.filter(reaching, revoked_at=None, expires_at__gt=Now())
        has_token = Q(pk__in=tokens.exclude(role=Role.VIEWER).values("user"))
        has_role = Q(is_superuser=True) | ~Q(role=Role.VIEWER)
        able = User.objects.filter(has_role, has_token | Q(is_staff=True))
        return set(able.values_list("pk", flat=True))

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher([rule for rule, _area in self.rules], self.dialect)

    @cached_property
    def _area_of(self) -> dict[int, Area]:
        return {id(rule): area for rule, area in self.rules}

    @cached_property
    def _by_name(self) -> dict[str, list[Area]]:
        return {area.name: [area] for area in self.areas if not area.is_exclusion}

    @cached_property
    def _by_other_name(self) -> dict[str, list[Area]]:
        found = defaultdict(list)
        for area in (area for area in self.areas if not area.is_exclusion):
            for name in {*map(_plain, (area.name, area.section, area.namespace, *area.patterns))}:
                if name:
                    found[name].append(area)
        return found


def _plain(name: str) -> str:
    return name.strip("/").casefold()
