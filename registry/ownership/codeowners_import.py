"""Import a target's CODEOWNERS file. `read` uses git, and `follow` then only writes."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet
from django.db.models.functions import Lower

from accounts.actors import SERVICE
from registry.codeowners import files
from registry.codeowners.rules import Dialect, OwnersFile, Rule
from registry.models import Area, OwnerRow, OwnerSource, Repository
from registry.ownership.changes import Changes, locked
from registry.ownership.directory import Directory
from registry.policy import OwnersPolicy
from registry.remotes.tree import Tree

_MOST_SKIPPED = 100


@dataclass(frozen=True)
class FileReading:
    commit: str
    policy: OwnersPolicy
    namespaces: Sequence[str] = ()
    file: OwnersFile | None = None
    problem: str = ""

    @property
    def skipped(self) -> list[str]:
        problems = self.file.problems[:_MOST_SKIPPED] if self.file else ()
        return [f"{problem.message} {problem.hint}".strip() for problem in problems]

    @property
    def digest(self) -> str:
        file = self.file and (self.file.path, self.file.dialect.value, self.file.content)
        facts = repr((self.policy.model_dump(), self.namespaces, file))
        return hashlib.sha256(facts.encode()).hexdigest()


def read(tree: Tree, policy: OwnersPolicy, namespaces: Sequence[str]) -> FileReading:
    try:
        return FileReading(tree.revision, policy, namespaces, files.read(tree, policy.dialect))
    except files.Unreadable as error:
        return FileReading(tree.revision, policy, problem=str(error))


def follow(repository: Repository, reading: FileReading) -> None:
    digest, stored = reading.digest, OwnerSource.objects.filter(repository=repository)
    same = {} if reading.problem else {"digest": digest, "skipped": reading.skipped}
    if stored.filter(problem=reading.problem, **same):
        return
    with locked(SERVICE) as changes:
        source, _is_new = OwnerSource.objects.get_or_create(repository=repository)
        if reading.problem:
            changes.alter(source, "owners.import_failed", repository.name, problem=reading.problem)
            return
        file, policy = reading.file, reading.policy
        # A registry that is the source of truth starts from the file, once.
        is_first = not repository.areas.exclude(patterns=[]).exists()
        is_imported = policy.source == "file" or is_first
        if is_imported or policy.dialect:
            changes.set(source, dialect=policy.dialect or (file.dialect if file else "github"))
        changes.set(source, digest=digest, commit=reading.commit, skipped=reading.skipped)
        changes.set(source, namespaces=list(reading.namespaces))
        values = {"table": policy.model_dump(exclude_defaults=True), "problem": ""}
        path = file.path if file else ""
        changes.alter(source, "owners.configured", repository.name, path=path, **values)
        changes.reason = f"{path or 'No CODEOWNERS file'} at {reading.commit[:10]}"
        changes.flush()
        if is_imported:
            _import_areas(changes, repository, file.rules if file else ())
        changes.flush()
        reconcile(changes, Directory(repository))
        if policy.source == "registry":
            changes.flush()
            _leave_file(changes, Directory(repository))


def rematch_names(changes: Changes, names: Collection[str]) -> None:
    """Work out again who is meant, wherever one of these names is written."""
    changes.flush()
    for repository in repositories_naming(names):
        reconcile(changes, Directory(repository))


def repositories_naming(names: Collection[str]) -> QuerySet[Repository]:
    """The repositories in which one of these names is, or may be, an owner's."""
    rows = OwnerRow.objects.alias(lowered=Lower("handle")).filter(
        lowered__in=[name.lower() for name in names], area__ended_at=None
    )
    found = Q(pk__in=rows.values("area__repository"))
    for name in names:
        written = Area.objects.filter(ended_at=None, written__icontains=name)
        found |= Q(pk__in=written.values("repository"))
    return Repository.objects.filter(found)


def reconcile(changes: Changes, directory: Directory) -> None:
    """Give each written name its maintainer, and each area in the file the rows that it states."""
    for area in directory.areas:
        _bind(changes, directory, area)
        if area.is_in_file:
            _match_line(changes, directory, area)


def name_of(rule: Rule) -> str:
    section = f"[{rule.section}] " if rule.section else ""
    return f"{section}{rule.written}"


def _import_areas(changes: Changes, repository: Repository, rules: Sequence[Rule]) -> None:
    directory, where = Directory(repository), repository.name
    known = {area.name: area for area in directory.areas if area.patterns}
    # Of two lines with one pattern, only the later one ever decides.
    for name, (position, rule) in {name_of(r): (n, r) for n, r in enumerate(rules)}.items():
        terms = {
            "patterns": [rule.pattern],
            "section": rule.section,
            "approvals": rule.approvals,
            "is_optional": rule.is_optional,
            "is_exclusion": rule.is_exclusion,
            # To GitLab, a line with no owner is a mistake.
            "is_unowned_by_design": not rule.owners and directory.dialect is Dialect.GITHUB,
            "written": list(rule.owners),
        }
        if area := known.pop(name, None):
            changes.alter(area, "area.changed", where, **terms)
        else:
            area = Area(repository=repository, name=name, **terms)
            changes.add(area, "area.added", where, name=name, owners=rule.owners)
        changes.set(area, position=position, line=rule.line)
    for area in known.values():
        end_area(changes, directory, area)


def end_area(changes: Changes, directory: Directory, area: Area) -> None:
    changes.alter(area, "area.ended", directory.repository.name, ended_at=changes.now)
    for row in directory.rows[area.pk]:
        changes.end_row(row, directory.repository.name, "area_ended")


def _leave_file(changes: Changes, directory: Directory) -> None:
    """What was waiting for a patch no longer needs one."""
    where = directory.repository.name
    for area in (area for area in directory.areas if area.is_in_file):
        changes.set(area, line=None, written=[])
        for row in directory.rows[area.pk]:
            if row.is_leaving:
                changes.end_row(row, where, "reassigned" if row.successor_id else "removed")
            elif row.state == OwnerRow.State.PROPOSED:
                changes.alter(row, "owner_row.accepted", where, state=OwnerRow.State.ACTIVE)


def _bind(changes: Changes, directory: Directory, area: Area) -> None:
    rows, where = directory.rows[area.pk], directory.repository.name
    for row in [row for row in rows if row.maintainer is None]:
        if (found := directory.people.named(row.handle)) is None:
            continue
        if found.is_retired or any(other.maintainer == found for other in rows):
            changes.end_row(row, where, "retired" if found.is_retired else "duplicate")
            rows.remove(row)
        changes.alter(row, "owner_row.identified", where, maintainer=found)


def _match_line(changes: Changes, directory: Directory, area: Area) -> None:
    where = directory.repository.name
    found = ((name, directory.people.named(name)) for name in reversed(area.written))
    stated = {maintainer or name.lower(): (name, maintainer) for name, maintainer in found}
    for row in directory.rows[area.pk]:
        if named := stated.pop(row.maintainer or row.handle.lower(), None):
            terms = {"state": OwnerRow.State.ACTIVE, "role": OwnerRow.Role.APPROVER}
            changes.alter(row, "owner_row.accepted", where, **terms)
            changes.set(row, handle=named[0])
        elif row.approves:
            changes.end_row(row, where, "reassigned" if row.successor_id else "removed")
    for name, maintainer in reversed(stated.values()):
        if not (maintainer and maintainer.is_retired):
            row = OwnerRow(area=area, maintainer=maintainer, handle=name)
            changes.add(row, "owner_row.added", where, owner=name, area=area.name)
