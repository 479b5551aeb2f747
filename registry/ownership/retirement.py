"""Move a maintainer between active, away, notified, retiring and retired."""

from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import Q

from accounts import audit, tokens
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed
from accounts.models import Role, Token, User
from registry import hooks
from registry.models import Maintainer, OwnerRow
from registry.ownership import codeowners_import, findings, notices, rows
from registry.ownership.changes import Changes, locked
from registry.ownership.maintainer_selectors import (
    Kind,
    People,
    State,
    find_maintainer,
    is_administrator,
    maintainers,
    require_administrator,
    require_everywhere,
)

MOST_DAYS_AWAY = 366
_NO_CASE = {"due_at": None, "reason": "", "successor": None, "asked_by": "", "is_confirmed": False}


def go_away(actor: Actor, maintainer: Maintainer, *, days: float, reason: str = "") -> Maintainer:
    if not 0 < days <= MOST_DAYS_AWAY:
        raise Malformed(f"An absence lasts for more than 0 days and at most {MOST_DAYS_AWAY}.")
    with locked(actor, reason) as changes:
        maintainer = _controlled(actor, maintainer, to="declare an absence")
        if maintainer.is_leaving or maintainer.kind == Kind.TEAM:
            raise _wrong_state(maintainer, "only a person or agent who is staying can be away")
        until = changes.now + timedelta(days=days)
        move(changes, maintainer, State.AWAY, due_at=until, reason=reason)
    return maintainer


def vouch(actor: Actor, maintainer: Maintainer, reason: str = "") -> Maintainer:
    """End an absence, or call off a retirement."""
    with locked(actor, reason) as changes:
        maintainer = _controlled(actor, maintainer, to="vouch for a maintainer")
        if maintainer.is_retired:
            raise _wrong_state(maintainer, "it takes `factoryops maintainer reinstate`")
        if maintainer.state == State.RETIRING and maintainer.asked_by:
            require_administrator(actor, to="call off a retirement that was asked for")
        activate(changes, maintainer)
    return maintainer


def heartbeat(actor: Actor, maintainer: Maintainer) -> Maintainer:
    """Any request shows presence. This one also ends an agent's notice at once."""
    actor.require(Role.AGENT, to="send a heartbeat")
    if maintainer.account != actor.user:
        raise NotAllowed(f"Only {maintainer} can send its heartbeat.")
    if maintainer.kind == Kind.AGENT and is_swept(maintainer):
        with locked(actor, "It sent a heartbeat.") as changes:
            if is_swept(maintainer := maintainers().get(pk=maintainer.pk)):
                activate(changes, maintainer)
    return maintainer


def impact(actor: Actor, maintainer: Maintainer, successor: str | None = None) -> dict[str, Any]:
    """What retiring them now would do. It changes nothing."""
    heir = _heir(actor, maintainer, successor) if successor else maintainer.successor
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
            for row, _heir, outcome in _fates(maintainer, heir, people)
            if actor.reaches(where := row.area.repository.name)
        ],
        "successor": heir.handle if heir and not heir.is_leaving else None,
        "agents": [
            one.handle
            for one in people.everyone
            if one.sponsor_id == maintainer.pk and not one.is_retired
        ],
    }


@transaction.atomic
def retire(
    actor: Actor,
    maintainer: Maintainer,
    *,
    reason: str,
    successor: str | None = None,
    force: bool = False,
) -> Maintainer:
    """Begin the hand-over. It ends at once if there is nothing to hand over, or by force."""
    if not reason.strip():
        raise Malformed("A retirement needs a reason.", "Add `--reason TEXT`.")
    if force or successor:
        require_administrator(actor, to="force a retirement or name a successor")
    _controlled(actor, maintainer, to="retire a maintainer")
    hooks.landing.lock_all()
    with locked(actor, reason) as changes:
        maintainer = lock(maintainer)
        if maintainer.is_retired:
            return maintainer
        require_another_administrator(maintainer)
        terms = {
            "reason": reason,
            "asked_by": actor.name,
            "is_confirmed": maintainer.is_confirmed or is_administrator(actor),
            "successor": _heir(actor, maintainer, successor) if successor else maintainer.successor,
        }
        if maintainer.state == State.RETIRING:
            changes.alter(maintainer, "maintainer.changed", **terms)
        else:
            begin_hand_over(changes, maintainer, **terms)
        if force or (is_allowed(maintainer) and has_handed_over(maintainer)):
            finish(changes, maintainer)
    return maintainer


def reinstate(actor: Actor, maintainer: Maintainer, reason: str = "") -> Maintainer:
    """Their tokens stay revoked, and their rows come back as proposals."""
    require_administrator(actor, to="reinstate a maintainer")
    with locked(actor, reason) as changes:
        maintainer = maintainers().get(pk=maintainer.pk)
        if not maintainer.is_retired:
            raise _wrong_state(maintainer, "only someone retired can be reinstated")
        lost = maintainer.rows.filter(ended_at=maintainer.state_since, area__ended_at=None)
        old_rows = list(lost.select_related("area__repository"))
        activate(changes, maintainer, action="reinstated")
        _switch_account(changes, maintainer, is_active=True)
        for row in old_rows:
            rows.open_row(changes, row.area, maintainer, row.role, OwnerRow.State.PROPOSED)
        # Where the file still names them, that is what counts.
        codeowners_import.rebind(changes, maintainer.names)
        findings.resolve(changes, maintainer.findings.filter(kind="owner_retired"))
    return maintainer


def lock(maintainer: Maintainer) -> Maintainer:
    """Waits for any claim, reservation or submission of theirs that is under way."""
    Maintainer.objects.select_for_update(no_key=True).get(pk=maintainer.pk)
    return maintainers().get(pk=maintainer.pk)


def is_swept(maintainer: Maintainer) -> bool:
    """Whether a retirement is under way that nobody asked for, and that a sign of life ends."""
    return maintainer.state in (State.NOTIFIED, State.RETIRING) and not maintainer.asked_by


def is_allowed(maintainer: Maintainer) -> bool:
    """Whoever can log in is taken for a person, whatever their account is called."""
    can_log_in = maintainer.account is not None and maintainer.account.is_staff
    return maintainer.is_confirmed or (maintainer.kind == Kind.AGENT and not can_log_in)


def has_handed_over(maintainer: Maintainer) -> bool:
    own = maintainer.rows.filter(ended_at=None).select_related("successor")
    are_taken = all(_heir_of(row, maintainer.successor) for row in own)
    return are_taken and not _holdings(maintainer)


def move(
    changes: Changes, maintainer: Maintainer, state: State, action: str = "", **terms: Any
) -> None:
    changes.set(maintainer, reason=terms.pop("reason", maintainer.reason))
    changes.alter(maintainer, f"maintainer.{action or state}", state=state, **terms)
    is_told = state in notices.TOLD_OF
    changes.set(maintainer, state_since=changes.now, is_mail_due=is_told)
    if is_told:
        transaction.on_commit(lambda: notices.send(maintainer), robust=True)


def activate(changes: Changes, maintainer: Maintainer, action: str = "") -> None:
    move(changes, maintainer, State.ACTIVE, action, active_since=changes.now, **_NO_CASE)
    findings.resolve(changes, maintainer.findings.filter(kind="owner_silent"))


def begin_hand_over(changes: Changes, maintainer: Maintainer, **terms: Any) -> None:
    until = changes.now + patience(maintainer, "HANDOVER")
    move(changes, maintainer, State.RETIRING, due_at=until, **terms)


def patience(maintainer: Maintainer, stage: str) -> timedelta:
    """`stage` is QUIET, GRACE or HANDOVER."""
    if maintainer.kind == Kind.AGENT:
        return timedelta(hours=getattr(settings, f"FACTORYOPS_AGENT_{stage}_HOURS"))
    return timedelta(days=getattr(settings, f"FACTORYOPS_PERSON_{stage}_DAYS"))


def finish(changes: Changes, maintainer: Maintainer) -> None:
    """Every queue, the registry and the maintainer must be locked."""
    # Whoever may ask for a retirement need have no right to do each part of it.
    actor = replace(changes.actor, role=Role.ADMIN)
    changes.flush()
    told = impact(actor, maintainer)
    counts = ", ".join(f"{name}: {len(told[name])}" for name in ("tokens", "holdings", "rows"))
    changes.note(maintainer, "maintainer.impact", **told, message=counts.capitalize())
    fates = _fates(maintainer, maintainer.successor, People())
    rows.hand_over(changes, [(row, heir) for row, heir, _outcome in fates if heir])
    for row, heir, outcome in fates:
        where = row.area.repository.name
        ending = outcome if outcome in ("handed_over", "orphaned") else "retired"
        changes.end_row(row, where, ending, successor=heir)
        if outcome == "orphaned":
            changes.note(row.area, "area.orphaned", where, owner=maintainer)
    move(changes, maintainer, State.RETIRED, due_at=None)
    findings.resolve(changes, maintainer.findings.select_related("repository"))
    if account := maintainer.account_id:
        for token_id in _live_tokens(account).values_list("pk", flat=True):
            tokens.revoke_token(actor, token_id, reason=f"{maintainer} is retired.")
        _switch_account(changes, maintainer, is_active=False)
        take_back(actor, maintainer)


def take_back(actor: Actor, maintainer: Maintainer) -> None:
    assert maintainer.account_id is not None
    for holder in hooks.holders:
        holder.take_back(actor, maintainer.account_id, f"{maintainer} is retired.")


def require_another_administrator(maintainer: Maintainer) -> None:
    is_admin = Q(role=Role.ADMIN) | Q(is_superuser=True)
    active = User.objects.filter(is_admin, is_active=True, is_staff=True)
    if list(active) == [maintainer.account]:
        message = f"{maintainer} is the only administrator who can log in."
        raise Conflict(message, "Make another one first.", code="last_administrator")


def _fates(
    maintainer: Maintainer, heir: Maintainer | None, people: People
) -> list[tuple[OwnerRow, Maintainer | None, str]]:
    own = maintainer.rows.filter(ended_at=None)
    others = OwnerRow.objects.filter(area__in=own.values("area"), ended_at=None)
    kept = {
        row.area_id
        for row in others.exclude(maintainer=maintainer)
        if row.approves
        and {*people.living([people.by_id.get(row.maintainer_id or 0)])} - {maintainer}
    }

    def fate(row: OwnerRow) -> str:
        if _heir_of(row, heir):
            return "handed_over"
        if not row.approves:
            return "ended"
        return "left_to_co_owners" if row.area_id in kept else "orphaned"

    ordered = own.select_related("area__repository", "successor").order_by("pk")
    return [(row, _heir_of(row, heir), fate(row)) for row in ordered]


def _heir_of(row: OwnerRow, general: Maintainer | None) -> Maintainer | None:
    """A row that is being reassigned already has a successor of its own."""
    staying = (one for one in (row.successor, general) if one and not one.is_leaving)
    return next(staying, None) if row.state == OwnerRow.State.ACTIVE else None


def _holdings(maintainer: Maintainer) -> list[hooks.Holding]:
    return hooks.held_by([maintainer.account_id] if maintainer.account_id else [])


def _live_tokens(account: int | None) -> Any:
    return Token.objects.filter(user__in=[account] if account else [], revoked_at=None)


def _switch_account(changes: Changes, maintainer: Maintainer, *, is_active: bool) -> None:
    account = User.objects.filter(maintainer=maintainer, is_active=not is_active)
    # A new password ends their sessions, which would otherwise come back with them.
    if account.update(is_active=is_active, password=make_password(None)):
        told = audit.change("is_active", not is_active, is_active)
        subject = f"account:{maintainer.account}"
        audit.record(changes.actor, "account.changed", subject, reason=changes.reason, **told)


def _heir(actor: Actor, maintainer: Maintainer, name: str) -> Maintainer:
    if (heir := find_maintainer(actor, name)) == maintainer:
        raise Malformed("Nobody is their own successor.")
    rows.require_fit(heir)
    return heir


def _controlled(actor: Actor, maintainer: Maintainer, *, to: str) -> Maintainer:
    require_everywhere(actor, Role.AGENT, to=to)
    people = People()
    current = people.by_id[maintainer.pk]
    is_own = current.kind != Kind.TEAM and people.speaks_for(actor, current)
    if not (is_own or is_administrator(actor)):
        raise NotAllowed(f"Only {current}, their sponsor or an administrator may {to}.")
    return current


def _wrong_state(maintainer: Maintainer, why: str) -> Conflict:
    return Conflict(
        f"The {maintainer.kind} {maintainer} is {maintainer.state}: {why}.", code="wrong_state"
    )
