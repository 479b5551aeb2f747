"""Retiring by hand and by the sweep, and what must never retire anyone."""

import smtplib

import pytest
from django.apps import apps
from django.core import mail
from django.db import connection, transaction

from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict
from accounts.models import Event, User
from queues.landing import scheduling
from queues.models import Entry, Queue
from queues.services import reservations
from registry.models import Maintainer
from registry.ownership import retirement
from registry.ownership.sweeps import retirement_sweep
from tests.support.owners import FILE, ok, person
from tests.support.projects import Project
from tests.support.threads import in_threads
from tests.support.work import Desk, code_of
from tests.support.world import Caller
from workitems.services import leasing


@pytest.fixture
def bot(registry):
    """An agent with a sponsor who has an address."""
    registry.post("maintainers/chief/edit/", aliases=["chief@example.invalid"])
    registry.post("tokens/", name="bot", role="viewer")
    return Caller("bot", "agent")


def steps(registry, **options):
    run = registry.sweep("retirement", **options)
    return {step["maintainer"]: step["to"] for step in run["steps"]}


def test_retiring_takes_back_everything_and_another_agent_finishes_the_work(registry, bot, plain):
    world, desk = registry.world, Desk(registry.world, plain)
    person("partner")
    registry.push({"migrations/001_start.sql": ""})
    registry.import_("/alone/ @bot\n/shared/ @bot @partner\n")
    handed_in, item = desk.ready("T-0"), desk.ready()
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    job = {"work_item": handed_in, "fence": desk.claim(handed_in, bot)}
    entry = world.submit(plain, plain.file_branch("docs"), by=bot, **job)
    fence = desk.claim(item, bot)
    hold = ok(bot.post("reservations/", repository="plain", namespace="migrations", type="hold"))
    events = Event.objects.count()

    impact = registry.get("maintainers/bot/impact/")

    assert Event.objects.count() == events
    assert (len(impact["tokens"]), len(impact["holdings"])) == (2, 3)
    assert [row["outcome"] for row in impact["rows"]] == ["orphaned", "left_to_co_owners"]

    assert registry.post("maintainers/bot/retire/", reason="Gone", force=True)["state"] == "retired"

    assert bot.get("entries/").status_code == 401
    assert (world.outcome(entry), desk.state(handed_in)) == ("cancelled: cancelled", "ready")
    assert registry.get(f"reservations/{hold['id']}/")["state"] == "released"
    assert [row["ending"] for row in registry.rows(maintainer="bot")] == ["orphaned", "retired"]
    assert code_of(registry.chief.post("tokens/", name="bot", role="agent"))[0] == 409

    registry.post("maintainers/bot/reinstate/")
    back = Caller("bot", "agent")
    assert bot.get("entries/").status_code == 401
    assert code_of(desk.act(item, "renew", back, fence=fence)) == (409, "lease_lost")
    assert code_of(back.post(f"reservations/{hold['id']}/renew/")) == (409, "lease_lost")
    world.admin.post("repositories/plain/resume/")
    assert (
        desk.land(item, plain.file_branch("work", "migrations/002_work.sql"))["state"] == "landed"
    )
    assert desk.show(item)["failed_attempts"] == 0


def test_a_retirement_that_fails_half_way_changes_nothing(registry, bot, plain, monkeypatch):
    desk = Desk(registry.world, plain)
    registry.import_("/db/ @bot\n")
    fence, events = desk.claim(item := desk.ready(), bot), Event.objects.count()
    monkeypatch.setattr("workitems.services.states.send_back", lambda *_, **__: 1 / 0)

    answer = registry.chief.post("maintainers/bot/retire/", reason="Gone", force=True)

    assert (answer.status_code, Event.objects.count()) == (500, events)
    assert (registry.state("bot"), registry.owning()) == ("active", [("/db/", "bot")])
    assert desk.act(item, "renew", bot, fence=fence).status_code == 200


def test_a_request_that_was_let_in_before_the_retirement_gets_nothing(registry, bot, plain):
    desk, late = Desk(registry.world, plain), Actor.of_token(bot.token)
    registry.push({"migrations/001_start.sql": ""})
    items = [desk.ready(f"T-{number}") for number in range(8)]
    wanted = reservations.prepare(late, repository="plain", namespace="migrations", type="hold")

    def claim(item):
        try:
            leasing.claim(late, item)
        except Conflict:
            return

    def retire():
        retirement.retire(SERVICE, Maintainer.objects.get(handle="bot"), reason="Gone", force=True)

    calls = [lambda item=item: claim(item) for item in items]
    in_threads(*calls[:4], retire, *calls[4:])

    assert {desk.state(item) for item in items} == {"ready"}
    with pytest.raises(Conflict, match="retired"):
        reservations.reserve(late, wanted)


def test_retiring_locks_only_the_queues_in_which_they_hold_something(
    registry, bot, plain, tmp_path
):
    world, other = registry.world, Project.plain(tmp_path / "other")
    entry = world.submit(plain, plain.file_branch("docs"), by=bot)
    world.submit(other, other.file_branch("docs"))

    def retire():
        with connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = '5s'")
        retirement.retire(SERVICE, Maintainer.objects.get(handle="bot"), reason="Gone", force=True)

    with transaction.atomic():
        scheduling.lock(Queue.objects.get(target__repository__name="other").pk)
        in_threads(retire)

    assert (registry.state("bot"), world.outcome(entry)) == ("retired", "cancelled: cancelled")


def test_an_entry_that_slips_in_as_its_submitter_retires_is_cancelled(
    registry, bot, plain, monkeypatch
):
    entry = registry.world.submit(plain, plain.file_branch("docs"), by=bot)
    # As if it had come after their queues were locked, and its own were busy.
    monkeypatch.setattr(scheduling, "try_lock", lambda _queue: False)

    retirement.retire(SERVICE, Maintainer.objects.get(handle="bot"), reason="Gone", force=True)

    assert registry.world.outcome(entry) == "cancelled: cancelled"


def test_whoever_is_retiring_finishes_what_they_hold_and_takes_nothing_new(registry, bot, plain):
    desk = Desk(registry.world, plain)
    fence, other = desk.claim(item := desk.ready(), bot), desk.ready("T-2")

    assert ok(bot.post("maintainers/bot/retire/", reason="Done"))["state"] == "retiring"

    assert code_of(desk.act(other, "claim", bot)) == (409, "retiring")
    assert bot.post("maintainers/bot/vouch/").status_code == 403
    assert steps(registry) == {}
    registry.world.land(plain, plain.file_branch("docs"), by=bot, work_item=item, fence=fence)
    assert (steps(registry), desk.state(item)) == ({"bot": "retired"}, "landed")


def test_an_idle_agent_retires_itself_but_not_with_a_limited_token(registry, bot):
    limited = Caller("bot", "agent", ["plain"])

    assert limited.post("maintainers/bot/retire/", reason="Done").status_code == 403
    assert ok(bot.post("maintainers/bot/retire/", reason="Done"))["state"] == "retired"


def test_an_account_with_a_login_is_not_retired_as_an_agent(registry, bot):
    User.objects.filter(username="bot").update(is_staff=True)

    for hours in (25, 25, 25):
        registry.pass_time(hours=hours)
        steps(registry)

    assert registry.state("bot") == "retiring"


def test_a_row_that_is_being_reassigned_goes_to_its_own_successor(registry, bot):
    person("heir")
    registry.import_("/db/ @bot\n")
    registry.post(f"owner-rows/{registry.rows()[0]['id']}/reassign/", successor="heir")

    assert registry.post("maintainers/bot/retire/", reason="Done")["state"] == "retired"

    assert registry.row("bot", "/db/")["ending"] == "handed_over"
    registry.import_("/db/ @bot\n/new/ @bot\n")
    registry.post("maintainers/bot/reinstate/")
    assert registry.owning() == [("/db/", "bot"), ("/new/", "bot")]


def test_rows_go_to_the_successor_and_come_back_only_as_proposals(registry, bot):
    person("heir")
    registry.push({FILE: "/db/ @bot\n", ".factoryops.toml": '[owners]\nsource = "registry"\n'})
    registry.import_()

    assert (
        registry.post("maintainers/bot/retire/", reason="x", successor="heir")["state"] == "retired"
    )
    assert registry.owning() == [("/db/", "heir")]
    assert registry.chief.post("maintainers/", handle="BOT").status_code == 409

    registry.post("maintainers/bot/reinstate/")
    route = f"owner-rows/{registry.row('bot', '/db/')['id']}/confirm/"
    assert registry.owning("proposed") == [("/db/", "bot")]
    assert Caller("bot", "agent").post(route).status_code == 403
    assert registry.post(route)["state"] == "active"


def test_a_silent_agent_is_told_given_grace_and_retired(registry, bot, settings):
    settings.FACTORYOPS_SENDS_EMAIL = True
    registry.pass_time(hours=23)
    assert steps(registry) == {}

    registry.pass_time(hours=2)
    assert len(registry.rot("owner_silent")) == 1
    assert (steps(registry, preview=True), registry.state("bot")) == ({"bot": "notified"}, "active")
    assert steps(registry) == {"bot": "notified"}
    (notice,) = mail.outbox
    assert (notice.to, "maintainer vouch bot" in notice.body) == (["chief@example.invalid"], True)

    registry.pass_time(hours=23)
    assert steps(registry) == {}
    registry.pass_time(hours=2)
    assert (steps(registry), steps(registry)) == ({"bot": "retiring"}, {})
    registry.pass_time(hours=2)
    assert steps(registry) == {"bot": "retired"}
    assert (bot.get("entries/").status_code, registry.rot("owner_silent")) == (401, [])
    assert Event.objects.filter(action="maintainer.notice").count() == len(mail.outbox) == 3


@pytest.mark.parametrize("sign", ["request", "heartbeat", "vouch", "exempt", "away"])
def test_a_sign_of_life_calls_it_off(registry, bot, sign):
    registry.pass_time(hours=25)
    assert steps(registry) == {"bot": "notified"}
    registry.pass_time(hours=25)

    ok(
        {
            "request": lambda: bot.get("entries/"),
            "heartbeat": lambda: bot.post("maintainers/bot/heartbeat/"),
            "vouch": lambda: registry.chief.post("maintainers/bot/vouch/"),
            "exempt": lambda: registry.chief.post("maintainers/bot/edit/", is_exempt=True),
            "away": lambda: registry.chief.post("maintainers/bot/away/", days=1),
        }[sign]()
    )
    if sign == "away":
        registry.pass_time(days=2)
    steps(registry)

    assert (registry.state("bot"), steps(registry)) == ("active", {})


def test_our_own_downtime_retires_nobody(registry, bot):
    registry.pass_time(days=9, was_up=False)
    run = registry.sweep("retirement")
    assert (run["outcome"], run["steps"]) == ("unknown", [])

    registry.pass_time(hours=25)
    assert steps(registry) == {"bot": "notified"}
    registry.pass_time(days=9, was_up=False)
    assert (steps(registry), steps(registry)) == ({}, {})


@pytest.mark.parametrize("hours", [23, 72])
def test_while_no_request_gets_through_nobody_is_retired(registry, bot, hours):
    registry.pass_time(hours=25)
    steps(registry)
    registry.pass_time(hours=20)
    registry.pass_time(hours=hours)

    assert retirement_sweep.sweep(SERVICE).steps == []


@pytest.mark.parametrize(
    "trouble", [ConnectionRefusedError(), smtplib.SMTPRecipientsRefused({"chief": (451, b"later")})]
)
def test_no_grace_ends_before_its_notice_has_gone_out(
    registry, bot, settings, monkeypatch, trouble
):
    def refuse(*_arguments):
        raise trouble

    settings.FACTORYOPS_SENDS_EMAIL = True
    with monkeypatch.context() as patch:
        patch.setattr(mail.EmailMessage, "send", refuse)
        registry.pass_time(hours=25)
        steps(registry)
        registry.pass_time(hours=48)
        run = registry.sweep("retirement")

    assert (run["outcome"], run["steps"]) == ("partial", [])
    assert (steps(registry), len(mail.outbox)) == ({}, 1)


def test_many_at_once_halt_the_sweep_and_a_run_retires_only_so_many(registry):
    for number in range(7):
        registry.post("tokens/", name=f"bot{number}", role="agent")
    registry.pass_time(hours=25)

    halted = registry.sweep("retirement")

    assert (halted["outcome"], halted["steps"]) == ("halted", [])
    assert len(steps(registry, confirm=True)) == 7
    for hours in (25, 2):
        registry.pass_time(hours=hours)
        registry.get("entries/")
        both = in_threads(*[lambda: retirement_sweep.sweep(SERVICE)] * 2)
    assert sorted(run.counts["retired"] for run in both) == [2, 5]
    assert Event.objects.filter(action="maintainer.retired").count() == 7


def test_a_person_is_retired_only_on_an_administrators_word(registry, plain):
    quiet = person("quiet")
    person("unrecognised")
    registry.post("maintainers/quiet/edit/", aliases=["quiet@example.invalid"])
    registry.import_("/db/ @quiet @unrecognised\n")
    registry.pass_time(days=200)
    assert steps(registry) == {}

    registry.sweep()
    assert quiet.post("maintainers/quiet/heartbeat/").status_code == 200
    assert steps(registry) == {"quiet": "notified"}
    registry.pass_time(days=15)
    plain.remote.rename(away := plain.remote.with_name("away"))
    registry.sweep()
    assert steps(registry) == {}

    away.rename(plain.remote)
    registry.sweep()
    assert steps(registry) == {"quiet": "retiring"}
    registry.pass_time(days=15)
    assert "awaits an administrator's confirmation" in registry.sweep("retirement")["notes"][-1]
    ok(quiet.post("maintainers/quiet/retire/", reason="I am off"))
    assert steps(registry) == {}
    registry.post("maintainers/quiet/retire/", reason="Confirmed")
    assert steps(registry) == {"quiet": "retired"}


def test_the_last_administrator_who_can_log_in_is_not_retired(registry):
    User.objects.filter(username="chief").update(is_staff=True, role="admin")

    answer = registry.chief.post("maintainers/chief/retire/", reason="x", force=True)

    assert code_of(answer) == (409, "last_administrator")


def test_an_entry_that_was_being_pushed_is_taken_back_by_the_rot_sweep(registry, bot, plain):
    world = registry.world
    entry = world.submit(plain, plain.file_branch("docs"), by=bot)
    Entry.objects.filter(pk=entry).update(state="landing")
    registry.post("maintainers/bot/retire/", reason="Gone", force=True)
    Entry.objects.filter(pk=entry).update(state="queued")

    assert len(registry.rot("stale_holding")) == 1
    assert (world.outcome(entry), registry.rot("stale_holding")) == ("cancelled: cancelled", [])
    assert registry.post(f"entries/{entry}/retry/")["submitter"] == "chief"


def test_every_reference_to_an_account_or_maintainer_has_been_thought_of():
    """A new one must either be taken back at retirement, or be history that may stay."""
    taken_back = {"Token.user", "Lease.holder", "Entry.submitter", "Reservation.holder"}
    taken_back |= {"OwnerRow.maintainer", "Finding.maintainer", "WorkItem.kept_for"}
    judged_when_read = {"Maintainer.sponsor", "Maintainer.members", "Maintainer.successor"}
    judged_when_read |= {"Approval.approver", "Maintainer.account", "OpenIdentity.user"}
    history = {"Intent.dispatcher", "OwnerRow.successor", "Answer.user", "LogEntry.user"}

    references = {
        f"{model.__name__}.{field.name}"
        for model in apps.get_models()
        for field in (*model._meta.local_fields, *model._meta.local_many_to_many)
        if field.related_model in (User, Maintainer)
    }

    assert references == taken_back | judged_when_read | history
