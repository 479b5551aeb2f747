"""The CODEOWNERS file as the registry would have it: an export, or a patch, that can be queued."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from django.db.models.functions import Now

from accounts.actors import Actor
from accounts.errors import Conflict, TryLater
from accounts.models import Role
from registry.codeowners import files, writing
from registry.codeowners.rules import Dialect, OwnersFile, Rule
from registry.codeowners.text import Text
from registry.models import Finding, OwnerRow, Repository
from registry.ownership.codeowners_import import name_of
from registry.ownership.directory import Directory
from registry.ownership.maintainer_selectors import has_gone
from registry.ownership.rows import PATCH_BRANCH
from registry.queue_backend import TargetSnapshot, queue_backend
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.tree import Tree

BRANCH = PATCH_BRANCH
DEAD_FOR = timedelta(days=14)
_HEADING = "Written from the FactoryOps registry. Change owners there, not here."


@dataclass(frozen=True)
class Proposal:
    path: str
    # As the target has it.
    file: OwnersFile | None
    new: bytes
    # What the file cannot be given.
    notes: Sequence[str] = ()

    @property
    def old(self) -> bytes:
        return self.file.content if self.file else b""

    @property
    def is_empty(self) -> bool:
        return self.old == self.new

    @cached_property
    def diff(self) -> str:
        old, new = ([f"{line}\n" for line in _lines(text)] for text in (self.old, self.new))
        source = f"a/{self.path}" if self.old else "/dev/null"
        return "".join(difflib.unified_diff(old, new, source, f"b/{self.path}"))

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in _lines(self.new))


def look(repository: Repository) -> tuple[TargetSnapshot, Proposal]:
    target = queue_backend().read_target(repository)
    directory = Directory(repository)
    if problem := directory.source.problem:
        raise Conflict(f"The owners of {repository} cannot be read: {problem}", code="unreadable")
    return target, propose(directory, read_file(directory, target), target.approvals.areas)


def read_file(directory: Directory, target: TargetSnapshot) -> OwnersFile | None:
    source = directory.source
    dialect = source.policy.dialect if source.follows_file else source.dialect
    return files.read(Tree(target.mirror.git, target.tip), dialect)


def propose(directory: Directory, file: OwnersFile | None, guarded: Sequence[str] = ()) -> Proposal:
    home = ".gitlab" if directory.dialect is Dialect.GITLAB else ".github"
    path, old = (file.path, file.content) if file else (f"{home}/CODEOWNERS", b"")
    try:
        if not directory.source.follows_file:
            return Proposal(path, file, _export(directory, file))
        return _patch(directory, file, guarded) if file else Proposal(path, file, old)
    except ValueError as error:
        return Proposal(path, file, old, [f"The file cannot be written: {error}"])


def prepare_queueing(actor: Actor, repository: Repository, reason: str = "") -> Callable[[], int]:
    """Push the proposal as a branch, and return the rest of the work, which submits it."""
    actor.require(Role.ADMIN, to="queue a CODEOWNERS patch", repository=repository.name)
    target, proposal = look(repository)
    if proposal.is_empty:
        message = f"{proposal.path} needs no change."
        raise Conflict(message, " ".join(proposal.notes), code="nothing_to_land")
    mirror, base = target.mirror, Tree(target.mirror.git, target.tip)
    try:
        tree = base.edit({proposal.path: base.store(proposal.new)})
        pushed = mirror.fetch_branch(BRANCH)
        is_waiting = pushed and mirror.git.resolve(f"{pushed}^") == target.tip
        if not (pushed and is_waiting and Tree(mirror.git, pushed).id == tree.id):
            message = f"Bring {proposal.path} in line with the registry\n\n{reason}".strip() + "\n"
            commit = mirror.identity.commit(
                mirror.git, tree.id, parents=[target.tip], message=message
            )
            mirror.push({f"refs/heads/{BRANCH}": (pushed or "", commit)})
    except (RemoteUnavailable, GitError) as error:
        raise TryLater(f"The branch {BRANCH} could not be pushed: {error}") from None
    return queue_backend().prepare_submission(actor, repository, BRANCH, reason)


def _patch(directory: Directory, file: OwnersFile, guarded: Sequence[str]) -> Proposal:
    areas = {area.name: area for area in directory.areas if area.is_in_file}
    long_dead = directory.repository.findings.filter(
        kind="dead_pattern", state=Finding.State.OPEN, first_seen_at__lte=Now() - DEAD_FOR
    )
    dead = {evidence.get("rule") for evidence in long_dead.values_list("evidence", flat=True)}
    # A rule may well guard files that do not exist yet.
    dead -= {area.name for name in guarded for area in directory.areas_matching(name)}
    edits: dict[int, Sequence[str] | None] = {}
    notes = []
    for rule in file.rules:
        area = areas.get(name_of(rule))
        wanted = _wanted(directory, rule, directory.rows[area.pk] if area else [])
        if name_of(rule) in dead:
            edits[rule.line] = None
        elif wanted == list(rule.owners):
            continue
        # With no owner on it, the line would tell the forge to ask for no review at all.
        elif wanted := wanted or _stewards(directory):
            edits[rule.line] = wanted
        else:
            notes.append(
                f"Line {rule.line} ({rule.pattern}) would be left with no owner, so it stays. "
                "Reassign its row, or name `stewards` under [owners]."
            )
    return Proposal(file.path, file, writing.rewrite(file, edits), notes)


def _wanted(directory: Directory, rule: Rule, rows: Sequence[OwnerRow]) -> list[str]:
    leaving = {row.maintainer or row.handle.lower() for row in rows if row.is_leaving}
    named = [(name, directory.people.named(name)) for name in rule.owners]
    kept = [
        name
        for name, maintainer in named
        if (maintainer or name.lower()) not in leaving
        and not (maintainer and maintainer.is_retired)
    ]
    return kept + [
        row.maintainer.written
        for row in rows
        if (row.state, row.role) == (OwnerRow.State.PROPOSED, OwnerRow.Role.APPROVER)
        and row.maintainer
        and row.maintainer not in [maintainer for _name, maintainer in named]
    ]


def _export(directory: Directory, file: OwnersFile | None) -> bytes:
    # A file can ask for several approvals only of a whole section.
    counts: dict[str, int] = {}
    for area in (area for area in directory.areas if area.section):
        counts[area.section.lower()] = max(area.approvals, counts.get(area.section.lower(), 1))
    rules = []
    for rule, area in directory.rules:
        is_orphan = not (rule.owners or area.is_unowned_by_design or area.is_exclusion)
        owners = tuple(_stewards(directory)) if is_orphan else rule.owners
        if is_orphan and not owners:
            raise ValueError(f"{area} has no owner. Assign one, or name `stewards` under [owners].")
        rules.append(replace(rule, owners=owners, approvals=counts.get(rule.section.lower(), 1)))
    if _meaning(rules) == _meaning(file.rules if file else ()):
        return file.content if file else b""
    return writing.render(rules, directory.dialect, heading=_HEADING)


def _stewards(directory: Directory) -> list[str]:
    named = map(directory.people.named, directory.source.policy.stewards)
    return list(
        dict.fromkeys(steward.written for steward in named if steward and not has_gone(steward))
    )


def _meaning(rules: Sequence[Rule]) -> dict[str, list[object]]:
    """What a forge would make of them: comments, spacing and letter case aside."""
    sections: dict[str, list[object]] = {}
    for rule in rules:
        owners = tuple(sorted(owner.lower() for owner in rule.owners))
        essence = replace(rule, owners=owners, line=0, section="")
        sections.setdefault(rule.section.lower(), []).append(essence)
    return sections


def _lines(content: bytes) -> list[str]:
    """To be read, and so without the file's own encoding and line endings."""
    lines = (line.rstrip("\r\n") for line in Text.decode(content).lines)
    return [line.encode(errors="replace").decode() for line in lines]
