"""Open, confirm, reassign and end owner rows. Where the file decides, these only propose."""

from collections.abc import Iterable, Sequence

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet

from accounts.actors import Actor
from accounts.errors import Conflict, NotAllowed
from accounts.models import Event, Role
from registry.models import Area, Finding, Maintainer, OwnerRow
from registry.ownership import findings
from registry.ownership.changes import Changes, locked
from registry.ownership.maintainer_selectors import People, find_maintainer
from registry.queue_backend import queue_backend

State = OwnerRow.State

# The endings of rows that nobody took over.
LEFT_VACANT = ("retired", "orphaned")
PATCH_BRANCH = "factoryops/owners"


def visible_rows(actor: Actor) -> QuerySet[OwnerRow]:
    unresolved = Finding.objects.filter(resolved_at=None).order_by("first_seen_at", "pk")
    rows = OwnerRow.objects.select_related("area__repository", "maintainer__successor", "successor")
    rows = rows.prefetch_related(Prefetch("findings", unresolved, to_attr="rot"))  # type: ignore[no-redef]
    return actor.visible(rows, "area__repository__name")


def is_stale(**finding: object) -> Q:
    """An ended row stays stale for as long as the file still names its retired owner."""
    rot = Finding.objects.filter(rows=OuterRef("pk"), **finding or {"state": Finding.State.OPEN})
    return Q(Exists(rot), ended_at=None) | Q(Exists(rot.filter(kind="owner_retired")))


def assign(
    actor: Actor,
    area: Area,
    *,
    maintainer: str,
    role: str = OwnerRow.Role.APPROVER,
    reason: str = "",
) -> OwnerRow:
    actor.require(Role.ADMIN, to="assign owners", repository=area.repository.name)
    with locked(actor, reason) as changes:
        owner, area = find_maintainer(actor, maintainer), Area.objects.get(pk=area.pk)
        if area.rows.filter(maintainer=owner, ended_at=None).exists():
            raise Conflict(f"{owner} has a row for {area} already.", code="already_exists")
        return open_row(changes, area, owner, role)


def confirm(actor: Actor, row: OwnerRow, reason: str = "") -> OwnerRow:
    """Say that it still holds. An administrator's word also accepts a proposed row, and calls off
    a reassignment."""
    where = row.area.repository.name
    actor.require(Role.AGENT, to="confirm an owner row", repository=where)
    with locked(actor, reason) as changes:
        row, people = _open(row), People()
        is_theirs = row.maintainer is not None and people.speaks_for(actor, row.maintainer)
        if not (actor.has(Role.ADMIN) or (is_theirs and row.state == State.ACTIVE)):
            raise NotAllowed(f"Only {row.owner} or an administrator may confirm an active row.")
        if row.is_leaving and not actor.has(Role.ADMIN):
            raise NotAllowed("That row is being given up. Only an administrator calls that off.")
        if futility := why_confirming_is_futile(row, row.findings.filter(resolved_at=None)):
            raise Conflict(f"Confirming would not mend it. {futility}", code="wrong_state")
        values: dict[str, object] = {"confirmed_at": changes.now}
        if actor.has(Role.ADMIN):
            _call_off_hand_over(changes, row)
            values |= {"is_leaving": False, "successor": None}
            values |= {} if _needs_patch(row.area, row.role) else {"state": State.ACTIVE}
        changes.alter(row, "owner_row.confirmed", where, **values)
        if row.maintainer and people.is_or_is_in(actor, row.maintainer):
            changes.set(people.by_account[actor.account.pk], last_activity_at=changes.now)
        findings.resolve(changes, row.findings.filter(kind__in=findings.OF_ONE_ROW))
    return row


def why_confirming_is_futile(row: OwnerRow, rot: Iterable[Finding]) -> str:
    """Empty if it is not. `rot` is the row's unresolved findings."""
    if row.is_leaving:
        return ""
    if row.maintainer_id is None:
        return f"{row.handle} is no maintainer. Add them, or reassign the row."
    if row.state == State.PROPOSED:
        return "It is proposed until the patch lands." * _needs_patch(row.area, row.role)
    rot = list(rot)
    if any(finding.kind in findings.OF_ONE_ROW for finding in rot):
        return ""
    return next((f"{f.message} {f.hint}" for f in rot if f.state == Finding.State.OPEN), "")


def reassign(actor: Actor, row: OwnerRow, *, successor: str, reason: str = "") -> OwnerRow:
    """Returns the successor's row. They replace any successor who was proposed before."""
    actor.require(Role.ADMIN, to="reassign an owner row", repository=row.area.repository.name)
    with locked(actor, reason) as changes:
        new_owner, row = find_maintainer(actor, successor), _current(row)
        if new_owner == row.maintainer:
            raise Conflict(f"That row is {new_owner}'s already.", code="already_exists")
        # A retired owner's row has ended, and can be given a successor all the same.
        if row.ended_at and row.ending not in LEFT_VACANT:
            _open(row)
        if new_owner != row.successor:
            _call_off_hand_over(changes, row)
        (taken,) = hand_over(changes, [(row, new_owner)])
        if row.ended_at:
            changes.alter(row, "owner_row.changed", row.area.repository.name, successor=new_owner)
        else:
            _give_up(changes, row, "reassigned", new_owner)
    return taken


def end(actor: Actor, row: OwnerRow, reason: str = "") -> OwnerRow:
    actor.require(Role.ADMIN, to="end an owner row", repository=row.area.repository.name)
    with locked(actor, reason) as changes:
        _call_off_hand_over(changes, row := _open(row))
        _give_up(changes, row, "removed", None)
    return row


def hand_over(changes: Changes, transfers: Sequence[tuple[OwnerRow, Maintainer]]) -> list[OwnerRow]:
    """Give each heir a row like the one that goes with them, and return those."""
    theirs = OwnerRow.objects.filter(
        maintainer__in={new_owner for _row, new_owner in transfers}, ended_at=None
    )
    known = {(row.area_id, row.maintainer_id): row for row in theirs}

    def give(row: OwnerRow, new_owner: Maintainer) -> OwnerRow:
        if (own := known.get((row.area_id, new_owner.pk))) is None:
            return open_row(changes, row.area, new_owner, row.role)
        require_able_to_own(new_owner)
        terms: dict[str, object] = {"is_leaving": False, "successor": None}
        if row.role == OwnerRow.Role.APPROVER and not own.approves:
            terms |= {"role": row.role, "state": _first_state(row.area, row.role)}
        changes.alter(own, "owner_row.changed", row.area.repository.name, **terms)
        return own

    return [give(row, new_owner) for row, new_owner in transfers]


def open_row(
    changes: Changes,
    area: Area,
    maintainer: Maintainer,
    role: str = OwnerRow.Role.APPROVER,
    state: str | None = None,
) -> OwnerRow:
    require_able_to_own(maintainer)
    if area.ended_at or area.is_exclusion:
        raise Conflict(f"{area} has ended, or only excludes paths.", code="already_ended")
    terms = {"role": role, "state": state or _first_state(area, role)}
    row = OwnerRow(area=area, maintainer=maintainer, handle=maintainer.written, **terms)
    row.confirmed_at = changes.now
    details = {"owner": maintainer, "area": area.name, "after": terms}
    return changes.add(row, "owner_row.added", area.repository.name, **details)


def require_able_to_own(maintainer: Maintainer) -> None:
    if maintainer.is_leaving:
        message = f"{maintainer} is {maintainer.state}, and takes on nothing new."
        raise Conflict(message, code=maintainer.state)


def _give_up(changes: Changes, row: OwnerRow, ending: str, new_owner: Maintainer | None) -> None:
    where = row.area.repository.name
    if row.area.is_in_file and row.approves:
        changes.alter(row, "owner_row.leaving", where, is_leaving=True, successor=new_owner)
    else:
        for predecessor in _predecessors(row) if row.state == State.PROPOSED else ():
            # Where it goes back to the predecessor, `hand_over` has seen to that row.
            if new_owner is None or new_owner != predecessor.maintainer:
                changes.alter(predecessor, "owner_row.changed", where, successor=new_owner)
        changes.end_row(row, where, ending, successor=new_owner)
        findings.resolve(changes, row.findings.filter(kind__in=findings.OF_ONE_ROW))


def _predecessors(row: OwnerRow) -> QuerySet[OwnerRow]:
    """The rows whose place it is proposed to take."""
    is_going = Q(is_leaving=True) | Q(ending__in=LEFT_VACANT)
    return OwnerRow.objects.filter(is_going, area=row.area, successor=row.maintainer)


def _call_off_hand_over(changes: Changes, row: OwnerRow) -> None:
    """Withdraw the row that was proposed in this one's place, or the patch would name both."""
    if not (row.is_leaving or row.successor):
        return
    repository = row.area.repository
    for change in queue_backend().live_changes(repository.pk):
        if change.branch == PATCH_BRANCH:
            message = f"Entry {change.entry} is landing a patch, which may change this row."
            raise Conflict(message, "Cancel it, or wait for it.", code="not_ended")
    theirs = row.successor and row.area.rows.filter(maintainer=row.successor, ended_at=None).first()
    if theirs and theirs.state == State.ACTIVE and row.ended_at:
        message = f"{theirs.owner} has taken that row over."
        raise Conflict(message, f"Reassign their row, {theirs.pk}.", code="already_ended")
    if not theirs or theirs.state == State.ACTIVE or _predecessors(theirs).exclude(pk=row.pk):
        return
    promotions = Event.objects.filter(subject=theirs.subject, data__before__has_key="role")
    if promotion := promotions.order_by("pk").last():
        terms = {"role": promotion.data["before"]["role"], "state": State.ACTIVE}
        changes.alter(theirs, "owner_row.changed", repository.name, **terms)
    else:
        changes.end_row(theirs, repository.name, "removed")


def _needs_patch(area: Area, role: str) -> bool:
    return area.is_in_file and role == OwnerRow.Role.APPROVER


def _first_state(area: Area, role: str) -> str:
    return State.PROPOSED if _needs_patch(area, role) else State.ACTIVE


def _current(row: OwnerRow) -> OwnerRow:
    return OwnerRow.objects.select_related("area__repository", "maintainer").get(pk=row.pk)


def _open(row: OwnerRow) -> OwnerRow:
    if (row := _current(row)).ended_at:
        raise Conflict(f"That row has ended: {row.ending}.", code="already_ended")
    return row
