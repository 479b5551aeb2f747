"""What a retirement takes away and hands over: tokens, work and owner rows."""

from dataclasses import asdict, replace
from typing import Any

from accounts import tokens
from accounts.actors import Actor
from accounts.errors import Malformed
from accounts.models import Role, Token
from registry import signals
from registry.models import Maintainer, OwnerRow
from registry.ownership import findings, maintainer_states, rows
from registry.ownership.changes import Changes
from registry.ownership.maintainer_selectors import (
    People,
    State,
    find_maintainer,
)
from registry.queue_backend import Holding, queue_backend


def impact(actor: Actor, maintainer: Maintainer, successor: str | None = None) -> dict[str, Any]:
    """What retiring them now would do. It changes nothing."""
    new_owner = find_successor(actor, maintainer, successor) if successor else maintainer.successor
    account, people = maintainer.account_id, People()
    return {
        "maintainer": maintainer.handle,
        "tokens": list(_live_tokens(account).order_by("pk").values_list("pk", flat=True)),
        "holdings": [
            {key: value for key, value in asdict(holding).items() if key != "account"}
            for holding in _holdings(maintainer)
            if actor.reaches(holding.repository)
        ],
        "rows": [
            {"row": row.pk, "repository": where, "area": row.area.name, "outcome": outcome}
            for row, _new_owner, outcome in _row_outcomes(maintainer, new_owner, people)
            if actor.reaches(where := row.area.repository.name)
        ],
        "successor": new_owner.handle if new_owner and not new_owner.is_leaving else None,
        "agents": [
            agent.handle
            for agent in people.everyone
            if agent.sponsor_id == maintainer.pk and not agent.is_retired
        ],
    }


def has_handed_over(maintainer: Maintainer) -> bool:
    own = maintainer.rows.filter(ended_at=None).select_related("successor")
    are_taken = all(_successor_for(row, maintainer.successor) for row in own)
    return are_taken and not _holdings(maintainer)


def finish(changes: Changes, maintainer: Maintainer) -> None:
    """Their queues, the registry and the maintainer must be locked."""
    # Whoever may ask for a retirement need have no right to do each part of it.
    actor = replace(changes.actor, role=Role.ADMIN)
    changes.flush()
    report = impact(actor, maintainer)
    counts = ", ".join(f"{name}: {len(report[name])}" for name in ("tokens", "holdings", "rows"))
    changes.note(maintainer, "maintainer.impact", **report, message=counts.capitalize())
    outcomes = _row_outcomes(maintainer, maintainer.successor, People())
    rows.hand_over(
        changes, [(row, new_owner) for row, new_owner, _outcome in outcomes if new_owner]
    )
    for row, new_owner, outcome in outcomes:
        where = row.area.repository.name
        ending = outcome if outcome in ("handed_over", "orphaned") else "retired"
        changes.end_row(row, where, ending, successor=new_owner)
        if outcome == "orphaned":
            changes.note(row.area, "area.orphaned", where, owner=maintainer)
    maintainer_states.move(changes, maintainer, State.RETIRED, due_at=None)
    findings.resolve(changes, maintainer.findings.select_related("repository"))
    if account := maintainer.account_id:
        for token_id in _live_tokens(account).values_list("pk", flat=True):
            tokens.revoke_token(actor, token_id, reason=f"{maintainer} is retired.")
        maintainer_states.set_account_active(changes, maintainer, is_active=False)
        take_back(actor, maintainer)


def lock_queues(maintainer: Maintainer) -> None:
    """Those in which they hold anything. Call it before the registry is locked."""
    if maintainer.account_id:
        signals.account_retiring.send(None, account_id=maintainer.account_id)


def take_back(actor: Actor, maintainer: Maintainer) -> None:
    assert maintainer.account_id is not None
    why = f"{maintainer} is retired."
    signals.account_retired.send(None, actor=actor, account_id=maintainer.account_id, why=why)


def find_successor(actor: Actor, maintainer: Maintainer, name: str) -> Maintainer:
    if (new_owner := find_maintainer(actor, name)) == maintainer:
        raise Malformed("Nobody is their own successor.")
    rows.require_able_to_own(new_owner)
    return new_owner


def _row_outcomes(
    maintainer: Maintainer, new_owner: Maintainer | None, people: People
) -> list[tuple[OwnerRow, Maintainer | None, str]]:
    own = maintainer.rows.filter(ended_at=None)
    others = OwnerRow.objects.filter(area__in=own.values("area"), ended_at=None)
    kept = {
        row.area_id
        for row in others.exclude(maintainer=maintainer)
        if row.approves
        and {*people.living([people.by_id.get(row.maintainer_id or 0)])} - {maintainer}
    }

    def outcome_of(row: OwnerRow) -> str:
        if _successor_for(row, new_owner):
            return "handed_over"
        if not row.approves:
            return "ended"
        return "left_to_co_owners" if row.area_id in kept else "orphaned"

    ordered = own.select_related("area__repository", "successor").order_by("pk")
    return [(row, _successor_for(row, new_owner), outcome_of(row)) for row in ordered]


def _successor_for(row: OwnerRow, general: Maintainer | None) -> Maintainer | None:
    """A row that is being reassigned already has a successor of its own."""
    staying = (
        candidate
        for candidate in (row.successor, general)
        if candidate and not candidate.is_leaving
    )
    return next(staying, None) if row.state == OwnerRow.State.ACTIVE else None


def _holdings(maintainer: Maintainer) -> list[Holding]:
    return queue_backend().held_by([maintainer.account_id] if maintainer.account_id else [])


def _live_tokens(account: int | None) -> Any:
    return Token.objects.filter(user__in=[account] if account else [], revoked_at=None)
