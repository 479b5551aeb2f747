"""What people ask for: an absence, a retirement, or a return from either."""

from datetime import timedelta

from django.db import transaction

from accounts import administrators
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed
from accounts.models import Role
from registry.models import Maintainer, OwnerRow
from registry.ownership import codeowners_import, findings, maintainer_states, offboarding, rows
from registry.ownership.changes import locked
from registry.ownership.maintainer_selectors import (
    Kind,
    People,
    State,
    is_administrator,
    maintainers,
    require_administrator,
    require_unscoped,
)

MOST_DAYS_AWAY = 366


def go_away(actor: Actor, maintainer: Maintainer, *, days: float, reason: str = "") -> Maintainer:
    if not 0 < days <= MOST_DAYS_AWAY:
        raise Malformed(f"An absence lasts for more than 0 days and at most {MOST_DAYS_AWAY}.")
    with locked(actor, reason) as changes:
        maintainer = _require_control(actor, maintainer, to="declare an absence")
        if maintainer.is_leaving or maintainer.kind == Kind.TEAM:
            raise _wrong_state(maintainer, "only a person or agent who is staying can be away")
        until = changes.now + timedelta(days=days)
        maintainer_states.move(changes, maintainer, State.AWAY, due_at=until, reason=reason)
    return maintainer


def vouch(actor: Actor, maintainer: Maintainer, reason: str = "") -> Maintainer:
    """End an absence, or call off a retirement."""
    with locked(actor, reason) as changes:
        maintainer = _require_control(actor, maintainer, to="vouch for a maintainer")
        if maintainer.is_retired:
            raise _wrong_state(maintainer, "it takes `factoryops maintainer reinstate`")
        if maintainer.state == State.RETIRING and maintainer.asked_by:
            require_administrator(actor, to="call off a retirement that was asked for")
        maintainer_states.activate(changes, maintainer)
    return maintainer


def heartbeat(actor: Actor, maintainer: Maintainer) -> Maintainer:
    """Any request shows presence. This one also ends an agent's notice at once."""
    actor.require(Role.AGENT, to="send a heartbeat")
    if maintainer.account != actor.user:
        raise NotAllowed(f"Only {maintainer} can send its heartbeat.")
    if maintainer.kind == Kind.AGENT and maintainer_states.is_leaving_by_sweep(maintainer):
        with locked(actor, "It sent a heartbeat.") as changes:
            if maintainer_states.is_leaving_by_sweep(
                maintainer := maintainers().get(pk=maintainer.pk)
            ):
                maintainer_states.activate(changes, maintainer)
    return maintainer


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
    _require_control(actor, maintainer, to="retire a maintainer")
    offboarding.lock_queues(maintainer)
    with locked(actor, reason) as changes:
        maintainer = maintainer_states.lock(maintainer)
        if maintainer.is_retired:
            return maintainer
        administrators.require_another(maintainer.account)
        terms = {
            "reason": reason,
            "asked_by": actor.name,
            "is_confirmed": maintainer.is_confirmed or is_administrator(actor),
            "successor": offboarding.find_successor(actor, maintainer, successor)
            if successor
            else maintainer.successor,
        }
        if maintainer.state == State.RETIRING:
            changes.alter(maintainer, "maintainer.changed", **terms)
        else:
            maintainer_states.begin_hand_over(changes, maintainer, **terms)
        if force or (
            maintainer_states.is_retirement_confirmed(maintainer)
            and offboarding.has_handed_over(maintainer)
        ):
            offboarding.finish(changes, maintainer)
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
        maintainer_states.activate(changes, maintainer, action="reinstated")
        maintainer_states.set_account_active(changes, maintainer, is_active=True)
        for row in old_rows:
            rows.open_row(changes, row.area, maintainer, row.role, OwnerRow.State.PROPOSED)
        # Where the file still names them, that is what counts.
        codeowners_import.rematch_names(changes, maintainer.names)
        findings.resolve(changes, maintainer.findings.filter(kind="owner_retired"))
    return maintainer


def _require_control(actor: Actor, maintainer: Maintainer, *, to: str) -> Maintainer:
    require_unscoped(actor, Role.AGENT, to=to)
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
