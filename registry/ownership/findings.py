"""Keep what the rot sweep sees: open it, see it again, snooze it and resolve it."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed
from accounts.models import Role
from registry.models import Finding, Maintainer, OwnerRow, Repository
from registry.models.sweeps import SEVERITY_OF
from registry.ownership.changes import Changes, locked
from registry.ownership.maintainer_selectors import require_administrator

State = Finding.State

OF_ONE_ROW = ("owner_inactive", "unconfirmed")
OF_ROWS = (
    *(*OF_ONE_ROW, "owner_retired", "owner_unknown", "owner_silent", "sponsor_gone"),
    *("empty_team", "dead_pattern", "shadowed_rule"),
)
DEFAULT_SNOOZE_DAYS = 30
MOST_SNOOZE_DAYS = 365


@dataclass(frozen=True)
class ObservedRot:
    kind: str
    # Tells it from other rot of its kind, and stays the same from sweep to sweep.
    about: object
    message: str
    hint: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)
    maintainer: Maintainer | None = None
    rows: Sequence[OwnerRow] = ()


def visible_findings(actor: Actor) -> QuerySet[Finding]:
    rows = Finding.objects.select_related("repository", "maintainer")
    return actor.visible(rows, "repository__name")


def fingerprint(repository: Repository | None, kind: str, about: object) -> str:
    return hashlib.sha256(repr((repository and repository.pk, kind, about)).encode()).hexdigest()


def record(
    changes: Changes,
    repository: Repository | None,
    seen: Iterable[ObservedRot],
    *,
    is_complete: bool = True,
) -> dict[str, int]:
    """The rot in a repository, or with None in the maintainers. What is not seen is resolved."""
    where, now = repository.name if repository else "", changes.now
    unresolved = Finding.objects.filter(repository=repository, resolved_at=None)
    known = {
        finding.fingerprint: finding
        for finding in unresolved.select_related("repository", "maintainer")
    }
    current, opened = [], 0
    for key, rot in {fingerprint(repository, r.kind, r.about): r for r in seen}.items():
        if (finding := known.pop(key, None)) is None:
            finding = Finding(repository=repository, kind=rot.kind, fingerprint=key)
            finding.severity, finding.first_seen_at = SEVERITY_OF[rot.kind], now
            changes.add(finding, "finding.opened", where, kind=rot.kind, message=rot.message)
            opened += 1
        elif finding.snoozed_until and finding.snoozed_until <= now:
            changes.alter(finding, "finding.woke", where, state=State.OPEN, snoozed_until=None)
        changes.set(finding, message=rot.message, hint=rot.hint, maintainer=rot.maintainer)
        changes.set(finding, evidence=audit.plain(rot.evidence), last_seen_at=now)
        current.append((finding, rot.rows))
    mended = list(known.values()) if is_complete else []
    resolve(changes, mended)
    changes.flush()
    link = Finding.rows.through
    link.objects.filter(finding__in=[finding.pk for finding, _rows in current]).delete()
    link.objects.bulk_create(
        link(finding_id=finding.pk, ownerrow_id=row_id)
        for finding, rows in current
        for row_id in {row.pk for row in rows}
    )
    return {"findings": len(current), "opened": opened, "resolved": len(mended)}


def resolve(changes: Changes, findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.resolved_at is None:
            changes.alter(finding, "finding.resolved", _where(finding), state=State.RESOLVED)
            changes.set(finding, resolved_at=changes.now, snoozed_until=None)


def snooze(
    actor: Actor, finding: Finding, *, days: float = DEFAULT_SNOOZE_DAYS, reason: str = ""
) -> Finding:
    """0 days wakes it."""
    if finding.repository:
        actor.require(Role.ADMIN, to="snooze findings", repository=finding.repository.name)
    else:
        require_administrator(actor, to="snooze findings about maintainers")
    if not 0 <= days <= MOST_SNOOZE_DAYS:
        raise Malformed(f"A snooze lasts from 0 to {MOST_SNOOZE_DAYS} days.")
    with locked(actor, reason) as changes:
        finding = Finding.objects.get(pk=finding.pk)
        if finding.resolved_at:
            raise Conflict(f"{finding} is resolved.", code="already_ended")
        until = changes.now + timedelta(days=days) if days else None
        state, action = (State.SNOOZED, "snoozed") if days else (State.OPEN, "woke")
        changes.alter(
            finding, f"finding.{action}", _where(finding), state=state, snoozed_until=until
        )
    return finding


def _where(finding: Finding) -> str:
    return finding.repository.name if finding.repository else ""
