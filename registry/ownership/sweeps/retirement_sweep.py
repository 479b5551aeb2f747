"""The retirement sweep. Each step is its own transaction, and is decided again under the lock."""

from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max

from accounts import administrators, clock
from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict
from accounts.models import Token
from registry.models import Maintainer, OwnerRow, SweepRun
from registry.ownership import maintainer_states, notices, offboarding
from registry.ownership.changes import locked
from registry.ownership.maintainer_selectors import Kind, People, State, require_administrator
from registry.ownership.sweeps import retirement_rules, runs
from registry.ownership.sweeps.retirement_rules import RetirementFacts, Step
from registry.ownership.sweeps.runs import Outcome

_KIND = runs.Kind.RETIREMENT
# Each may wait for a mail server that does not answer.
_MOST_MAILS = 10


def sweep(actor: Actor, *, preview: bool = False, confirm: bool = False) -> SweepRun:
    """`confirm` goes on where a run would halt."""
    require_administrator(actor, to="run a sweep")
    return runs.on_demand(actor, _KIND, lambda run: _work(run, confirm), is_preview=preview)


def sweep_if_due() -> None:
    runs.on_schedule(_KIND, lambda: runs.is_due(_KIND), lambda run: _work(run, False))


def gather_facts(people: People) -> RetirementFacts:
    now = clock.now()
    heard_at = Token.objects.aggregate(last=Max("last_used_at"))["last"] or now
    last = runs.real_runs(_KIND).exclude(awake_since=None).first()
    # With no request from anyone for so long, the fault may well lie between them and us.
    is_deaf = now - heard_at >= timedelta(hours=settings.FACTORYOPS_AGENT_QUIET_HOURS)
    was_down = last is None or now - last.started_at > runs.longest_normal_gap(_KIND)
    rot = runs.real_runs(runs.Kind.ROT).exclude(outcome=Outcome.RUNNING).first()
    is_rot_recent = rot is not None and now - rot.started_at <= runs.longest_normal_gap(rot.kind)
    named = OwnerRow.objects.filter(ended_at=None).values_list("maintainer", flat=True).distinct()
    return RetirementFacts(
        now=now,
        heard_at=heard_at,
        awake_since=(last.awake_since if last and not (was_down or is_deaf) else None) or now,
        is_activity_known=rot is not None
        and is_rot_recent
        and rot.outcome == Outcome.OK
        and not rot.counts.get("cut"),
        owners={owner.pk for owner in people.living(people.by_id.get(pk or 0) for pk in named)},
    )


def _work(run: SweepRun, is_confirmed: bool) -> None:
    if not run.is_preview:
        _send_overdue_mail(run)
    people = People()
    known = gather_facts(people)
    run.awake_since = known.awake_since
    _note_doubts(run, people, known)
    planned = [(member, step) for member in people.everyone if (step := _next_step(member, known))]
    for maintainer, step in _within_limits(run, people, planned, is_confirmed):
        transition = {"maintainer": maintainer.handle, "from": maintainer.state, "to": step.to}
        impact = offboarding.impact(SERVICE, maintainer) if step.to == State.RETIRED else None
        try:
            if step.to == State.RETIRED:
                administrators.require_another(maintainer.account)
            if run.is_preview or _take(run, maintainer, step, known):
                run.steps.append(transition | {"why": step.why, "impact": impact})
        except Conflict as refusal:
            run.notes.append(str(refusal))
    run.counts = dict(Counter(step["to"] for step in run.steps))


def _next_step(maintainer: Maintainer, known: RetirementFacts) -> Step | None:
    is_asked = maintainer.state == State.RETIRING and bool(maintainer.asked_by)
    return retirement_rules.next_step(
        maintainer, known, is_asked and offboarding.has_handed_over(maintainer)
    )


def _within_limits(
    run: SweepRun, people: People, planned: list[tuple[Maintainer, Step]], is_confirmed: bool
) -> list[tuple[Maintainer, Step]]:
    """Returns, and retirements that someone asked for, are never held back."""
    ours = [
        (member, step)
        for member, step in planned
        if step.to != State.ACTIVE and not member.asked_by
    ]
    here = [
        member for member in people.everyone if not member.is_retired and member.kind != Kind.TEAM
    ]
    newly = [member.handle for member, step in ours if step.to == State.NOTIFIED]
    under_way = sum(map(maintainer_states.is_leaving_by_sweep, here))
    is_many = retirement_rules.is_mass_event(len(newly), under_way, len(here))
    if is_many and is_confirmed:
        run.notes.append(f"It would have halted, but {run.started_by} confirmed it.")
    if is_many and not is_confirmed:
        run.outcome, held = Outcome.HALTED, ours
        run.notes.append(
            f"{len(newly) + under_way} of {len(here)} maintainers would be on their way out, which "
            f"looks more like an outage. Newly: {', '.join(newly[:50])}. If it is right, "
            "run the sweep even so. That is `factoryops sweep retirement --confirm`."
        )
    else:
        most = settings.FACTORYOPS_MOST_RETIREMENTS
        if held := [pair for pair in ours if pair[1].to == State.RETIRED][most:]:
            run.notes.append(f"A run retires at most {most}, so {len(held)} wait for the next.")
    return [pair for pair in planned if pair not in held]


@transaction.atomic
def _take(run: SweepRun, maintainer: Maintainer, step: Step, known: RetirementFacts) -> bool:
    if step.to == State.RETIRED:
        offboarding.lock_queues(maintainer)
    with locked(SERVICE, f"{step.why} ({run})") as changes:
        maintainer = maintainer_states.lock(maintainer)
        if _next_step(maintainer, known) != step:
            return False
        if step.to == State.ACTIVE:
            maintainer_states.activate(changes, maintainer)
        elif step.to == State.NOTIFIED:
            until = changes.now + maintainer_states.time_allowed(maintainer, "GRACE")
            maintainer_states.move(changes, maintainer, step.to, due_at=until, reason=step.why)
        elif step.to == State.RETIRING:
            maintainer_states.begin_hand_over(changes, maintainer)
        else:
            offboarding.finish(changes, maintainer)
    return True


def _send_overdue_mail(run: SweepRun) -> None:
    for maintainer in Maintainer.objects.filter(is_mail_due=True).order_by("?")[:_MOST_MAILS]:
        if problem := notices.send(maintainer):
            run.outcome = Outcome.PARTIAL
            run.notes.append(f"{problem} No grace ends before its notice has gone out.")


def _note_doubts(run: SweepRun, people: People, known: RetirementFacts) -> None:
    here = [member for member in people.everyone if not (member.is_retired or member.is_exempt)]
    quiet = timedelta(hours=settings.FACTORYOPS_AGENT_QUIET_HOURS)
    doubts = []
    if known.now - known.awake_since < quiet and any(member.kind == Kind.AGENT for member in here):
        doubts.append(
            f"No agent is judged before {known.awake_since + quiet:%Y-%m-%d %H:%M} UTC: the "
            "service has not been up, and hearing requests, for long enough."
        )
    if not known.is_activity_known and any(
        member.kind == Kind.PERSON and member.pk in known.owners for member in here
    ):
        doubts.append("No person is judged: no recent rot sweep has read every repository.")
    if doubts:
        run.outcome = Outcome.UNKNOWN
    run.notes += doubts
    for member in people.everyone:
        if member.state == State.NOTIFIED and (why_not := notices.why_no_mail(member, people)):
            run.notes.append(f"{member} has notice only as an event: {why_not}.")
        if member.state == State.RETIRING and not maintainer_states.is_retirement_confirmed(member):
            command = f"factoryops maintainer retire {member} --reason TEXT"
            run.notes.append(f"{member} awaits an administrator's confirmation. Run `{command}`.")
