"""Tasks that run late, twice, at once or never, and workers that die at the worst moment."""

import os
import shutil
from types import SimpleNamespace

import pytest
from django.db import DatabaseError

from accounts.actors import Actor
from accounts.errors import Conflict
from queues import tasks
from queues.engine.sandbox.workspace import Runner
from queues.landing import claims
from queues.landing.job import Job
from queues.landing.steps.land import land
from queues.models import Entry, Log
from queues.pulls.gate import PullRequestGate
from queues.services import submissions
from queues.states import Step
from registry.remotes.mirror import Mirror, RemoteUnavailable
from tests.support.threads import in_threads


class Killed(BaseException):
    """Ends a step the way kill -9 does: nothing gets to clean up."""


def at_the_landing_push(monkeypatch, happening):
    """Have `happening(push)` take the place of the next push to main."""
    real = Mirror.push

    def push(mirror, updates):
        if "refs/heads/main" not in updates:
            return real(mirror, updates)
        monkeypatch.setattr(Mirror, "push", real)
        return happening(lambda: real(mirror, updates))

    monkeypatch.setattr(Mirror, "push", push)


@pytest.fixture
def verified(world, plain):
    plain.configure(queue={"method": "squash"})
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")
    world.pending_tasks.clear()
    return entry


def landings(plain):
    return plain.git("log", "--format=%B", "main", cwd=plain.remote).count("FactoryOps-Entry")


def test_with_every_task_lost_the_tick_lands_it(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.pending_tasks.clear()

    world.pass_time()

    assert world.outcome(entry) == "landed"


def test_steps_that_run_early_twice_at_once_or_late_happen_once(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "land", "verify")
    assert world.outcome(entry) == "queued"

    for step in ("stage", "verify", "land"):
        in_threads(*[lambda step=step: tasks.take_step(entry, step)] * 4)
    world.step(entry, "stage", "verify", "land")
    tasks.take_step(entry + 1, "stage")

    assert world.story(entry) == [
        "submitted",
        "staging",
        "verifying",
        "verified",
        "landing",
        "landed",
    ]


def test_racing_submissions_of_one_commit_make_one_entry(world, plain):
    plain.file_branch("docs")
    world.register(plain)

    assert len(set(in_threads(*[lambda: world.submit(plain, "docs")] * 5))) == 1


def test_a_lapsed_claim_is_taken_over_and_its_fence_writes_nothing(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    stale = claims.claim(entry, Step.STAGE)
    world.settle()
    assert world.outcome(entry) == "staging"
    assert stale.renew()
    assert claims.LASTS.total_seconds() < 30

    world.pass_time()
    story = world.story(entry)

    assert story[2::4] == ["resumed", "landed"]
    assert not stale.renew()
    with pytest.raises(claims.ClaimLost), stale.writing():
        pass
    assert world.story(entry) == story


def test_a_worker_whose_entry_was_cancelled_lands_nothing(world, plain, verified):
    claim = claims.claim(verified, Step.LAND)
    world.agent.post(f"entries/{verified}/cancel/")

    with pytest.raises(claims.ClaimLost):
        land(Job(claim, PullRequestGate()))

    assert landings(plain) == 0


def test_a_worker_killed_just_after_its_push_has_landed_once(world, plain, verified, monkeypatch):
    def push_and_die(push):
        push()
        raise Killed

    at_the_landing_push(monkeypatch, push_and_die)
    with pytest.raises(Killed):
        world.step(verified, "land")
    assert world.agent.post(f"entries/{verified}/cancel/").json()["code"] == "already_landing"

    world.pass_time()

    assert (world.outcome(verified), landings(plain)) == ("landed", 1)


def test_a_push_that_arrives_after_its_worker_was_replaced_is_refused(
    world, plain, verified, monkeypatch
):
    delayed = []

    def die_with_the_push_under_way(push):
        delayed.append(push)
        raise Killed

    at_the_landing_push(monkeypatch, die_with_the_push_under_way)
    with pytest.raises(Killed):
        world.step(verified, "land")
    world.admin.post("repositories/plain/pause/", reason="Keep the target where it is")
    world.pass_time()
    world.agent.post(f"entries/{verified}/cancel/")

    with pytest.raises(RemoteUnavailable):
        delayed[0]()

    assert (world.outcome(verified), landings(plain)) == ("cancelled: cancelled", 0)


def test_a_push_whose_answer_is_lost_has_landed_once(world, plain, verified, monkeypatch):
    def push_and_lose_the_answer(push):
        push()
        raise RemoteUnavailable("the connection was reset")

    at_the_landing_push(monkeypatch, push_and_lose_the_answer)
    world.step(verified, "land")

    assert (world.outcome(verified), landings(plain)) == ("landed", 1)


def test_a_direct_push_at_the_last_moment_is_never_overwritten(world, plain, verified, monkeypatch):
    def lose_the_race(push):
        with plain.on_main():
            plain.write("direct.txt", "")
        push()

    at_the_landing_push(monkeypatch, lose_the_race)
    world.step(verified, "land")
    world.settle()

    assert {"direct.txt", "docs.txt"} <= set(plain.files())
    assert world.story(verified).count("verified") == 2


def test_a_newer_commit_queues_behind_one_that_is_landing(world, plain, verified, monkeypatch):
    newer = []

    def submit_meanwhile(push):
        plain.write("docs.txt", "text\nmore\n")
        plain.push()
        newer.append(world.submit(plain, "docs"))
        push()

    at_the_landing_push(monkeypatch, submit_meanwhile)
    world.step(verified, "land")
    world.settle()

    assert world.outcomes([verified, *newer]) == ["landed", "landed"]
    assert plain.show("docs.txt") == b"text\nmore\n"


def test_each_step_can_be_taken_on_a_machine_with_an_empty_disk(world, plain, settings):
    plain.configure(queue={"verify": ["true"]})
    entry = world.submit(plain, plain.file_branch("docs"))

    for step in ("stage", "verify", "land"):
        shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")
        world.step(entry, step)

    assert world.outcome(entry) == "landed"


def test_a_candidate_deleted_from_the_remote_is_made_again(world, plain, verified):
    plain.git("update-ref", "-d", Entry.objects.get().candidate.ref, cwd=plain.remote)

    world.pass_time()

    assert (world.outcome(verified), landings(plain)) == ("landed", 1)


def test_the_database_itself_keeps_an_ended_entry_ended(world, plain):
    world.land(plain, plain.file_branch("docs"))

    with pytest.raises(DatabaseError, match="Cannot update"):
        Entry.objects.update(state="queued")


def test_a_slow_submission_of_an_older_commit_supersedes_nothing(world, plain):
    world.register(plain)
    agent = Actor.of_token(world.agent.token)
    slow = submissions.pin(
        agent, PullRequestGate(), repository="plain", branch=plain.file_branch("docs")
    )
    plain.push()
    newer = world.submit(plain, "docs")

    with pytest.raises(Conflict):
        submissions.submit(agent, slow)

    assert world.outcome(newer) == "queued"


def test_a_full_disk_blames_nobody(world, plain, monkeypatch):
    plain.configure(queue={"verify": ["test ! -e work.txt"]})
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=0))

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert (entry["state"], entry["reason"]["code"]) == ("verifying", "unavailable")


def test_old_logs_and_a_dead_workers_workspace_are_removed(world, plain, settings):
    plain.configure(queue={"verify": ["true"]})
    scratch = settings.FACTORYOPS_HOME / "scratch"
    with Runner(None, scratch).workspace() as busy:
        (scratch / "factoryops-dead").mkdir()
        for folder in scratch.iterdir():
            os.utime(folder, (0, 0))
        world.land(plain, plain.file_branch("work"))
        assert list(scratch.iterdir()) == [busy.root]

    for days, kept in ((1, True), (0, True), (1e-9, False)):
        settings.FACTORYOPS_LOG_DAYS = days
        tasks.tidy()
        assert Log.objects.exists() == kept
