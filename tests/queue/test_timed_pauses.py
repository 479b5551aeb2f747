from datetime import datetime

import pytest

from accounts import clock
from accounts.models import Event
from queues import tasks
from queues.landing import pausing
from queues.models import Queue
from queues.services import pauses

WEEKEND = {"starts_at": "Fri 16:00", "until": "Mon 8am", "weekly": True}


@pytest.fixture
def at(world, plain, monkeypatch):
    """Set the clock, in UTC, and have beat tick."""
    world.register(plain)

    def set_clock(moment, *, tick=True):
        monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(f"{moment}Z"))
        if tick:
            tasks.tick()

    return set_clock


def ask(world, action, **body):
    return world.admin.post(f"repositories/plain/{action}/", **body).json()


def shown(world):
    queue = world.admin.get("queues/").json()["results"][0]
    return [[pause["when"] for pause in queue[key]] for key in ("pauses", "scheduled_pauses")]


def trail():
    events = Event.objects.filter(action__regex="^queue.(pause|resume)").order_by("pk")
    return [f"{event.action.removeprefix('queue.')} by {event.actor}" for event in events]


def test_entries_wait_for_the_end_and_an_emergency_does_not(world, plain, monkeypatch):
    world.register(plain)
    until = ask(world, "pause", reason="Release", until="2h")["pauses"][0]["until"]

    (usual,) = world.land(plain, plain.file_branch("usual"))
    (urgent,) = world.land(
        plain, plain.file_branch("urgent"), by=world.admin, emergency=True, reason="Outage"
    )
    assert world.outcomes([usual, urgent]) == ["waiting: paused", "landed"]

    with monkeypatch.context() as later:
        later.setattr(clock, "now", lambda: datetime.fromisoformat(until))
        pauses.keep_time()
    world.settle()
    assert world.outcome(usual["id"]) == "landed"
    assert trail() == ["paused by admin", "resumed by (factoryops)"]


def test_a_weekly_pause_keeps_to_the_zones_clocks(world, at):
    at("2027-03-24 12:00")
    for _twice in range(2):
        queue = ask(world, "pause", reason="Weekend", time_zone="europe/berlin", **WEEKEND)
    (pause,) = queue["scheduled_pauses"]
    # Summer time begins on that Sunday.
    assert (pause["starts_at"], pause["until"]) == ("2027-03-26T15:00:00Z", "2027-03-29T06:00:00Z")

    at("2027-03-26 14:59:59")
    assert shown(world)[0] == []
    at("2027-03-26 15:00")
    assert shown(world) == [["until Mon 29 Mar 2027 08:00 Europe/Berlin, and every week"], []]
    at("2027-03-29 06:00")
    assert shown(world)[1] == [
        "from Fri 2 Apr 2027 16:00 until Mon 5 Apr 2027 08:00 Europe/Berlin, and every week"
    ]
    assert trail() == [
        "pause_scheduled by admin",
        "paused by (factoryops)",
        "resumed by (factoryops)",
    ]

    at("2027-05-01 12:00", tick=False)
    assert len(pausing.pauses_in_force(Queue.objects.get(), clock.now())) == 1
    tasks.tick()
    assert shown(world) == [["until Mon 3 May 2027 08:00 Europe/Berlin, and every week"], []]


def test_a_time_that_clocks_skip_or_repeat_lengthens_only_that_pause(world, at):
    def times():
        (pause,) = ask(world, "resume")["scheduled_pauses"]
        return pause["starts_at"], pause["until"]

    at("2027-03-13 12:00")
    night = {"starts_at": "Sun 1:30", "until": "2:30", "time_zone": "America/New_York"}
    ask(world, "pause", reason="Backup", weekly=True, **night)
    assert times() == ("2027-03-14T06:30:00Z", "2027-03-14T07:30:00Z")
    at("2027-03-15 12:00")
    assert times() == ("2027-03-21T05:30:00Z", "2027-03-21T06:30:00Z")
    at("2027-11-06 12:00")
    assert times() == ("2027-11-07T05:30:00Z", "2027-11-07T07:30:00Z")


def test_resuming_a_weekly_pause_spares_the_weeks_to_come(world, at):
    at("2027-01-02 12:00")
    (pause,) = ask(world, "pause", reason="Weekend", **WEEKEND)["pauses"]

    assert ask(world, "resume")["pauses"] == []
    at("2027-01-03 12:00")
    assert shown(world) == [
        [],
        ["from Fri 8 Jan 2027 16:00 until Mon 11 Jan 2027 08:00 UTC, and every week"],
    ]
    assert ask(world, "resume", pause=pause["id"])["code"] == "not_paused"
    ask(world, "resume", pause=pause["id"], remove=True)
    assert shown(world) == [[], []]
    assert trail() == ["paused by admin", "resumed by admin", "pause_removed by admin"]


def test_timed_and_other_pauses_of_a_lane_leave_each_other_alone(world, plain, at):
    start = plain.git("rev-parse", "main")
    (lane,) = world.land(plain, plain.file_branch("docs"))[0]["lanes"]
    ask(world, "pause", reason="Short", lane=lane, until="1h")
    world.is_rewound = True
    plain.git("push", "--force", "origin", f"{start}:refs/heads/main")
    tasks.look_at_target(Queue.objects.get().pk)
    timed, rewind, long = ask(world, "pause", reason="Long", lane=lane, until="3d")["pauses"]
    assert "was rewound" in rewind["reason"]

    at(timed["until"].removesuffix("Z"))
    assert shown(world)[0] == ["", long["when"]]
    assert ask(world, "resume", pause=rewind["id"])["pauses"] == [long]


def test_times_that_make_no_pause_are_refused(world, at, monkeypatch):
    at("2027-01-05 12:00")
    monkeypatch.setattr(pauses, "MOST_TIMED_PAUSES", 0)
    refusals = {
        "over already": {"until": "today 9:00"},
        "end before it begins": {"starts_at": "9 Jan", "until": "2027-01-08"},
        "needs an end": {"starts_at": "Fri", "weekly": True},
        "less than a week": {"until": "8d", "weekly": True},
        "more than two years": {"until": "9999-12-31T23:59-12:00"},
        "Did you mean 'Europe/Berlin'": {"until": "1h", "time_zone": "Europe/Berln"},
        "which is the most": {"until": "1h"},
    }
    for said, times in refusals.items():
        assert said in ask(world, "pause", reason="Freeze", **times)["detail"]
    assert shown(world) == [[], []]
