"""What an outage or a bug of ours costs, however long it lasts."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.db import OperationalError

from accounts import clock
from queues import tasks
from queues.engine.pipeline import staging
from queues.engine.pipeline.suite import Suite
from queues.landing import rejecting
from queues.models import EntryClaim, Queue
from queues.services import retries
from registry.remotes.mirror import Mirror
from tests.support.browser import staff

WEEK = timedelta(days=7)


def rows():
    return sum(model.objects.count() for model in apps.get_models() if model._meta.managed)


def failing(monkeypatch, module, name, error):
    """Returns the list of calls."""
    calls = []

    def fail(*arguments, **_options):
        calls.append(arguments)
        raise error

    monkeypatch.setattr(module, name, fail)
    return calls


@pytest.mark.parametrize(
    ("module", "name"), [(staging, "stage"), (Suite, "run_for"), (rejecting, "reject")]
)
def test_a_bug_of_ours_ends_as_internal_error_after_three_tries(
    world, plain, monkeypatch, caplog, client, module, name
):
    plain.configure(queue={"verify": ["test ! -e bad.txt"]})
    with monkeypatch.context() as bug:
        calls = failing(bug, module, name, KeyError("tag"))
        entry = world.submit(plain, plain.file_branch("bad"))
        for _ in range(4):
            world.pass_time()
        before = rows()
        world.pass_time()

    assert (world.outcome(entry), len(calls), rows()) == ("waiting: internal_error", 3, before)
    assert "KeyError: 'tag'" in world.entry(entry)["reason"]["message"]
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [KeyError] * 3
    client.force_login(staff("admin"))
    assert "Entries that met an error of FactoryOps" in client.get("/admin/").text
    assert world.outcomes(world.land(plain, plain.file_branch("good"))) == ["landed"]

    retries.wake_all() if name == "stage" else world.agent.post(f"entries/{entry}/retry/")
    world.pass_time()
    assert world.outcome(entry) == "rejected: verify_failed"


def test_a_bug_in_the_landing_push_holds_up_nobody_for_long(world, plain, monkeypatch):
    real = Mirror.push

    def push(mirror, updates):
        assert "refs/heads/main" not in updates
        real(mirror, updates)

    with monkeypatch.context() as bug:
        bug.setattr(Mirror, "push", push)
        entry = world.submit(plain, plain.file_branch("docs"))
        for _ in range(5):
            world.pass_time()

    assert (world.outcome(entry), world.story(entry).count("landing")) == (
        "waiting: internal_error",
        3,
    )
    world.agent.post(f"entries/{entry}/retry/")
    world.settle()
    assert world.outcome(entry) == "landed"


def test_a_database_that_is_away_is_an_outage_and_no_bug(world, plain, monkeypatch):
    with monkeypatch.context() as outage:
        failing(outage, staging, "stage", OperationalError("the connection is closed"))
        entry = world.submit(plain, plain.file_branch("docs"))
        for _ in range(4):
            world.pass_time()
    assert world.outcome(entry) == "waiting: unavailable"

    world.pass_time()
    assert world.outcome(entry) == "landed"


def test_a_week_without_its_forge_costs_an_entry_few_rows(world, plain):
    plain.configure(queue={"checks": ["build"]})
    (entry,) = world.land(plain, plain.file_branch("docs"))
    before, delays = rows(), []

    while sum(delays, timedelta()) < WEEK and len(delays) < 100:
        delays.append(EntryClaim.objects.get().not_before - clock.now())
        world.pass_time()

    assert world.outcome(entry["id"]) == "waiting: unavailable"
    assert len(delays) < 80
    # A candidate, a verification and its events.
    assert rows() - before <= 6 * len(delays)
    assert max(delays[:22]) <= timedelta(minutes=2)


def test_while_the_remote_is_down_no_row_is_added_at_all(world, plain):
    plain.configure(queue={"verify": ["true"]})
    verified, *queued = (world.submit(plain, plain.file_branch(name)) for name in "abc")
    world.step(verified, "stage", "verify")
    away = plain.remote.rename(plain.remote.with_name("away"))
    for _ in range(2):
        world.pass_time()
    before = rows()

    for _ in range(10):
        world.pass_time()

    assert rows() == before
    assert world.outcomes(queued) == ["waiting: unavailable"] * 2
    away.rename(plain.remote)
    world.pass_time()
    assert world.outcomes([verified, *queued]) == ["landed"] * 3
    assert world.story(verified).count("verified") == 1


def test_a_step_that_succeeds_forgets_its_outages(world, plain, monkeypatch):
    plain.configure(queue={"verify": ["true"]})
    with monkeypatch.context() as outage:
        failing(outage, staging, "stage", OperationalError())
        entry = world.submit(plain, plain.file_branch("docs"))
        for _ in range(3):
            world.pass_time()
    assert world.outcome(entry) == "waiting: unavailable"
    failing(monkeypatch, Suite, "run_for", OperationalError())

    world.pass_time()

    assert (world.outcome(entry), EntryClaim.objects.get().outages) == ("verifying: unavailable", 1)


def test_one_read_that_fails_sends_nobody_out_of_line(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    away = plain.remote.rename(plain.remote.with_name("away"))

    tasks.look_at_target(Queue.objects.get().pk)

    away.rename(plain.remote)
    assert (world.outcome(entry), bool(Queue.objects.get().remote_problem)) == ("queued", True)


def test_retry_brings_forward_the_next_try_of_an_entry_that_is_landing(world, plain, monkeypatch):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "stage")
    with monkeypatch.context() as bug:
        failing(bug, Mirror, "push", KeyError())
        world.step(entry, "land")
    assert world.outcome(entry) == "landing: internal_error"
    EntryClaim.objects.update(not_before=clock.now() + WEEK)

    world.agent.post(f"entries/{entry}/retry/")
    world.settle()

    assert world.outcome(entry) == "landed"
