"""What takes days, under a moved clock, with beat's own tasks and a real mail server."""

import email
import email.policy
import socket
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import environ
import pytest
from aiosmtpd.controller import Controller

from accounts.models import Event
from queues import tasks
from registry.models import SweepRun
from registry.ownership.sweeps import retirement_sweep, rot_sweep
from tests.support.browser import staff
from tests.support.clock import movable_clock
from tests.support.owners import FILE, Registry, person
from tests.support.work import Desk
from tests.support.world import Caller

AUCKLAND, LOS_ANGELES = ZoneInfo("Pacific/Auckland"), ZoneInfo("America/Los_Angeles")
PAUSING = ["queue.paused", "queue.resumed"]


@pytest.fixture
def clock(transactional_db):
    """It starts at noon on 30 January, in Auckland, where this process then runs."""
    with movable_clock(datetime(2031, 1, 30, 12, tzinfo=AUCKLAND)) as clock:
        yield clock


@pytest.fixture
def registry(clock, world, plain):
    return Registry(world, plain)


class Mailbox:
    def __init__(self):
        self.received, self.is_deferring = [], False

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.is_deferring:
            return "451 Try again later"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append((envelope.rcpt_tos, message["Subject"], message.get_content()))
        return "250 OK"


@pytest.fixture
def mailbox(settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Mailbox(), "127.0.0.1", port, ready_timeout=60)
    server.start()
    settings.FACTORYOPS_SENDS_EMAIL = True
    for name, value in environ.Env.email_url_config(f"smtp://127.0.0.1:{port}").items():
        setattr(settings, name, value)
    yield server.handler
    server.stop()


@pytest.fixture
def run_until(registry, clock, settings):
    """Hours pass with the service up. Gives those in which the maintainer's states began."""
    settings.FACTORYOPS_RETIREMENT_SWEEP_MINUTES = 60
    hours = iter(range(1, 200))

    def run_until(last_hour, handle):
        began = {}
        for hour in hours:
            clock.advance(hours=1, seconds=5)
            state = registry.state(handle)
            retirement_sweep.sweep_if_due()
            if registry.state(handle) != state:
                began[registry.state(handle)] = hour
            if hour == last_hour:
                return began
        raise AssertionError("That hour has passed.")

    retirement_sweep.sweep_if_due()
    return run_until


def test_a_silent_agent_is_retired_over_a_months_end_and_its_sponsor_gets_mail(
    registry, plain, run_until, mailbox
):
    bot, desk = Caller("bot", "agent"), Desk(registry.world, plain)
    registry.post("maintainers/lead/edit/", is_exempt=True)
    registry.post("maintainers/chief/edit/", aliases=["chief@example.invalid"])
    registry.post("maintainers/bot/edit/", sponsor="chief")
    registry.import_("/db/ @bot\n")
    desk.claim(item := desk.ready(), bot)

    assert run_until(23, "bot") == {}
    assert registry.rot("owner_silent") == []
    mailbox.is_deferring = True
    assert run_until(26, "bot") == {"notified": 24}
    assert registry.rot("owner_silent") == ["bot has made no request since 2031-01-29 23:00 UTC."]
    assert "could not be sent" in SweepRun.objects.filter(kind="retirement").last().notes[0]
    mailbox.is_deferring = False
    # The mail goes out in hour 27, and the grace runs from then.
    assert run_until(53, "bot") == {"retiring": 51, "retired": 52}

    addresses, subjects, bodies = zip(*mailbox.received, strict=True)
    assert addresses == (["chief@example.invalid"],) * 3
    assert [subject.removeprefix("FactoryOps: bot ") for subject in subjects] == [
        *("will be retired unless there is a sign of life", "is retiring", "is retired")
    ]
    assert "by 2031-01-31 23:0" in bodies[0]
    assert "the hand-over ends on 2031-02-01 03:0" in bodies[1]
    assert (bot.get("entries/").status_code, desk.state(item)) == (401, "ready")
    assert registry.row("bot", "/db/")["ending"] == "orphaned"


def test_many_silent_at_once_halt_the_sweep_until_an_administrator_says_so(
    registry, run_until, settings, client
):
    settings.FACTORYOPS_AGENT_QUIET_HOURS = 3
    settings.FACTORYOPS_AGENT_GRACE_HOURS = 2
    names = [Caller(f"bot-{number}", "agent").token.user.username for number in range(7)]
    client.force_login(staff("viewer"))

    assert run_until(8, "bot-0") == {}
    assert SweepRun.objects.last().outcome == "halted"
    front = client.get("/admin/").text
    assert ("Sweeps that have halted" in front, "--confirm" in front) == (True, False)
    assert registry.sweep("retirement", confirm=True)["counts"] == {"notified": 7}
    assert run_until(11, "bot-0") == {"retiring": 10, "retired": 11}
    assert [registry.state(name) for name in names].count("retired") == 5
    assert run_until(12, "bot-6") == {"retired": 12}


def test_a_person_goes_inactive_and_is_never_retired_unasked(registry, clock, settings, mailbox):
    person("ann"), person("bo")
    registry.post("maintainers/ann/edit/", aliases=["ann@example.invalid"])
    registry.push({FILE: "/db/ @ann\n", "db/a": ""}, by="ann")
    registry.sweep()

    def after(days):
        clock.advance(days=days)
        registry.chief = Caller("chief", "admin")
        registry.push({"db/a": str(datetime.now(UTC))}, by="bo")
        rot_sweep.sweep_if_due()
        retirement_sweep.sweep_if_due()
        return len(registry.findings("owner_inactive")), registry.state("ann")

    assert [after(days) for days in (89, 2, 88, 2, 13, 2, 60)] == [
        *((0, "active"), (1, "active"), (1, "active")),
        *((1, "notified"), (1, "notified"), (1, "retiring"), (1, "retiring")),
    ]
    assert [(to, subject[12:]) for to, subject, _body in mailbox.received] == [
        (["ann@example.invalid"], "ann will be retired unless there is a sign of life"),
        (["ann@example.invalid"], "ann is retiring"),
    ]
    assert registry.post("maintainers/ann/retire/", reason="Left", force=True)["state"] == "retired"


def test_midnight_at_a_months_end_is_that_of_the_zone_that_was_named(registry, clock, client):
    def pauses_at(*moment, zone):
        clock.move_to(datetime(2031, *moment, tzinfo=zone))
        tasks.tick()
        return [event.action for event in Event.objects.filter(action__in=PAUSING).order_by("pk")]

    def days(first, last, zone):
        asked = {"first_day": first, "last_day": last, "zone": zone, "q": "plain"}
        shown = client.get("/admin/accounts/event/", asked).context["cl"].result_list
        return [event.action for event in reversed(shown) if event.action in PAUSING]

    # It is February in Auckland and in UTC, and not yet in Los Angeles.
    clock.move_to(datetime(2031, 1, 31, 23, 30, tzinfo=LOS_ANGELES).astimezone(AUCKLAND))
    times = {"starts_at": "23:59", "until": "tomorrow 0:01", "time_zone": LOS_ANGELES.key}
    registry.post("repositories/plain/pause/", reason="Month end", **times)

    assert pauses_at(1, 31, 23, 58, zone=LOS_ANGELES) == []
    assert pauses_at(1, 31, 23, 59, 1, zone=LOS_ANGELES) == ["queue.paused"]
    assert pauses_at(2, 1, 21, 0, 30, zone=AUCKLAND) == ["queue.paused"]
    assert pauses_at(2, 1, 0, 1, 1, zone=LOS_ANGELES) == PAUSING
    client.force_login(staff("viewer"))
    assert days("2031-01-01", "2031-01-31", LOS_ANGELES.key) == ["queue.paused"]
    assert days("2031-02-01", "2031-02-28", LOS_ANGELES.key) == ["queue.resumed"]
    assert "9998" in client.get("/admin/accounts/event/", {"last_day": "9999-12-31"}).text
    assert days("2031-01-01", "2031-01-31", "") == []
    assert days("2031-02-01", "2031-02-01", AUCKLAND.key) == PAUSING
