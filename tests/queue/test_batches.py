"""The train, its batches and their bisection, on real git."""

import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from accounts.models import Event
from queues import tasks
from queues.landing import claims
from queues.landing.job import Job
from queues.landing.steps.stage import stage
from queues.landing.steps.verify import verify
from queues.models import Entry, Queue
from queues.pulls.gate import PullRequestGate
from queues.states import Step
from registry.remotes.waiting import current_slot
from tests.queue.test_faults import Killed, at_the_landing_push
from tests.support.projects import codes
from tests.support.suites import RecordedSuite

# It fails if something calls a function that nothing defines.
CALLS = "for name in $(cat calls/*); do grep -qx $name defined || exit 1; done"


@pytest.fixture
def suite(plain, tmp_path, monkeypatch, settings):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 1
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
        plain.write("defined", "old\n")
        plain.write("calls/first", "")
    return RecordedSuite(plain, tmp_path, monkeypatch, f"{CALLS}; ! grep -rx bad files")


def files(project, count, bad=()):
    return [
        project.file_branch(f"w{at}", f"files/{at}", "bad\n" if at in bad else "good\n")
        for at in range(count)
    ]


def rename_and_caller(project):
    with project.branch("rename"):
        project.write("defined", "new\n")
        project.write("migrations/002_rename.sql", "")
    return ["rename", project.file_branch("caller", "calls/second", "old\n")]


def prove(world, entries):
    for entry in entries:
        if not Entry.objects.get(pk=entry).is_in_train:
            world.step(entry, "verify")


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("order", [1, -1])
def test_two_changes_that_fail_only_together_never_turn_the_target_red(
    world, plain, suite, order, batch
):
    suite.configure(batch=batch)
    first, second = rename_and_caller(plain)[::order]
    bystander = plain.file_branch("bystander")

    entries = world.land(plain, first, bystander, second)

    states = {entry["branch"]: entry for entry in entries}
    (loser,) = (entry for entry in entries if entry["state"] != "landed")
    winner = states[first if loser["branch"] == second else second]
    assert (world.outcome(loser), states[bystander]["state"]) == (
        "rejected: verify_failed",
        "landed",
    )
    assert f"clashes with entry {winner['id']} ({winner['branch']})." in loser["reason"]["message"]
    suite.assert_target_only_moved_to_what_passed()


def test_a_batch_lands_in_one_push_and_each_entry_has_its_own_commit_and_number(
    world, plain, suite
):
    suite.configure()
    migrations = [plain.file_branch(name, f"migrations/002_{name}.sql") for name in "ab"]
    entries = world.line_up(plain, migrations[0], *files(plain, 2), migrations[1])
    prove(world, entries)

    world.settle()

    told = [world.entry(entry) for entry in entries]
    line = plain.git("rev-list", "--first-parent", "-4", "main", cwd=plain.remote).split()
    assert sorted(entry["landed_sha"] for entry in told) == sorted(line)
    assert [item["new"] for entry in told for item in entry["allocations"]] == ["002_a", "003_b"]
    assert {entry["tested_sha"] for entry in told} == {plain.tip()}
    assert sorted(told[0]["batch"]["entries"]) == entries
    assert (suite.results, suite.tips) == (["pass"], [plain.tip()])


@pytest.mark.parametrize(("slots", "bad", "most_runs"), [(1, 0, 5), (1, 3, 6), (2, 4, 6)])
def test_a_failed_batch_is_bisected_and_only_the_culprit_is_rejected(
    world, plain, suite, settings, slots, bad, most_runs
):
    suite.configure()
    entries = world.line_up(plain, *files(plain, 5, [bad]))
    tasks.take_step(entries[0], "verify")
    settings.FACTORYOPS_MOST_VERIFICATIONS = slots

    world.settle()

    expected = ["landed"] * 5
    expected[bad] = "rejected: verify_failed"
    assert world.outcomes(entries) == expected
    assert "clashes" not in world.entry(entries[bad])["reason"]["message"]
    logs = world.agent.get(f"entries/{entries[bad]}/logs/").json()["results"]
    assert any(f"files/{bad}:bad" in log["output"] for log in logs)
    assert len(set(suite.trees)) == len(suite.trees) <= most_runs + 1
    suite.assert_target_only_moved_to_what_passed()
    report = world.admin.get("repositories/plain/report/").json()
    assert (report["failed_batches"], report["largest_batch"]) == (1, 5)
    assert 1 <= report["bisections"] < report["verifications"]


def test_the_numbers_behind_a_culprit_close_up(world, plain, suite):
    suite.configure()
    for name in "abc":
        with plain.branch(name):
            plain.write(f"migrations/002_{name}.sql", "")
            plain.write(f"files/{name}", "bad\n" if name == "b" else "")
    entries = world.line_up(plain, *"abc")
    prove(world, entries)

    world.settle()

    landed = [path for path in plain.files() if path.startswith("migrations/")]
    assert landed[1:] == ["migrations/002_a.sql", "migrations/003_c.sql"]


def test_free_slots_are_used_before_entries_share_one(world, plain, suite, settings):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 3
    suite.configure(batch=2)
    entries = world.line_up(plain, *files(plain, 5))

    taken = [claims.claim(entries[at], Step.VERIFY) for at in (0, 2, 4)]

    assert [claim.entry.verification.batch for claim in taken] == [
        *(entries[:2], entries[2:4], entries[4:])
    ]


@pytest.mark.parametrize(
    ("slots", "path", "is_kept"),
    [(2, "migrations/002_next.sql", True), (3, "migrations/002_next.sql", False), (2, "x", False)],
)
def test_a_batch_leaves_the_last_slot_to_a_proof_that_is_coming(
    world, plain, suite, settings, request, slots, path, is_kept
):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 16
    suite.configure(batch=1)
    first, second = world.line_up(plain, *files(plain, 2))
    assert claims.claim(first, Step.VERIFY)
    staging = claims.claim(world.submit(plain, plain.file_branch("next", path)), Step.STAGE)
    token = current_slot.set(
        SimpleNamespace(count=slots, lending=nullcontext, acquire=lambda: None)
    )
    request.addfinalizer(lambda: current_slot.reset(token))

    assert (claims.claim(second, Step.VERIFY) is None) == is_kept
    if is_kept:
        stage(Job(staging, PullRequestGate()))
        assert claims.claim(second, Step.VERIFY) is None
    world.admin.post(f"entries/{staging.entry.pk}/cancel/")
    assert bool(claims.claim(second, Step.VERIFY)) == is_kept


def test_a_culprit_shrinks_the_next_batch_and_a_pass_lets_it_grow(world, plain, suite):
    suite.configure(batch=4)
    branches = files(plain, 8, bad=[0])
    world.land(plain, branches[0])
    entries = world.line_up(plain, *branches[1:])

    world.settle()

    assert [len(world.entry(entry)["batch"]["entries"]) for entry in entries] == [3] * 3 + [4] * 4


@pytest.mark.parametrize("steps", [[], ["verify"]])
def test_cancelling_one_member_spares_the_rest(world, plain, suite, steps):
    suite.configure()
    entries = world.line_up(plain, *files(plain, 3))
    running = None if steps else claims.claim(entries[0], Step.VERIFY)
    world.step(entries[0], *steps)

    world.agent.post(f"entries/{entries[1]}/cancel/")
    world.settle()

    assert world.outcomes(entries) == ["landed", "cancelled: cancelled", "landed"]
    assert "files/1" not in plain.files()
    assert not (running and running.renew())
    suite.assert_target_only_moved_to_what_passed()


@pytest.mark.parametrize("has_arrived", [True, False])
def test_a_crash_at_a_batchs_push_loses_and_doubles_nothing(
    world, plain, suite, monkeypatch, has_arrived
):
    def die(push):
        if has_arrived:
            push()
        raise Killed

    suite.configure(method="squash")
    entries = world.line_up(plain, *files(plain, 3))
    at_the_landing_push(monkeypatch, die)
    with pytest.raises(Killed):
        world.settle()
    assert world.outcomes(entries) == ["landing"] * 3
    assert world.agent.post(f"entries/{entries[0]}/cancel/").status_code == 409

    world.pass_time()

    assert world.outcomes(entries) == ["landed"] * 3
    assert plain.git("log", "--format=%B", "main", cwd=plain.remote).count("FactoryOps-Entry") == 3


def test_another_machine_takes_up_a_bisection_whose_worker_died(world, plain, suite, settings):
    suite.configure()
    migration = plain.file_branch("m", "migrations/002_m.sql")
    entries = world.line_up(plain, *files(plain, 3, bad=[2]), migration)
    prove(world, entries)
    world.step(entries[0], "verify")
    assert claims.claim(entries[0], Step.VERIFY).entry.verification.is_bisection
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    world.pass_time()

    assert world.outcomes(entries) == ["landed", "landed", "rejected: verify_failed", "landed"]
    suite.assert_target_only_moved_to_what_passed()


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_push_from_outside_is_verified_with_what_has_passed(world, plain, suite, is_seen):
    suite.configure()
    (entry,) = world.line_up(plain, plain.file_branch("caller", "calls/second", "old\n"))
    world.step(entry, "verify")
    with plain.on_main():
        plain.write("defined", "new\n")
    if not is_seen:
        # As if the planner had missed it: the landing itself must refuse.
        Queue.objects.update(batch=0)

    world.settle()

    assert f"clashes with the commit {plain.tip()[:10]}" in world.entry(entry)["reason"]["message"]


def test_lanes_that_change_one_file_are_merged_in_the_train(world, plain, suite):
    suite.configure()
    with plain.branch("migration"):
        plain.write("migrations/002_a.sql", "")
        plain.write("notes.txt", f"first\n{plain.read('notes.txt')}")
    with plain.branch("docs"):
        plain.write("notes.txt", f"{plain.read('notes.txt')}last\n")
    entries = world.line_up(plain, "migration", "docs")
    prove(world, entries)

    world.settle()

    lines = plain.show("notes.txt").decode().split()
    assert (world.outcomes(entries), lines[0], lines[-1]) == (["landed"] * 2, "first", "last")
    suite.assert_target_only_moved_to_what_passed()


def test_a_lane_that_is_paused_or_still_proving_holds_up_no_other(world, plain, suite, settings):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 2
    suite.configure()
    (slow,) = world.line_up(plain, plain.file_branch("slow", "migrations/002_slow.sql"))
    assert claims.claim(slow, Step.VERIFY)

    first, second = files(plain, 2)
    assert world.outcomes([slow, *world.land(plain, first)]) == ["verifying", "landed"]
    world.admin.post("repositories/plain/pause/", lane="migrations", reason="Freeze")
    assert world.outcomes([slow, *world.land(plain, second)]) == ["waiting: paused", "landed"]


def test_a_machine_that_breaks_after_a_pass_rejects_nobody(world, plain, suite):
    suite.configure()
    first, *rest = files(plain, 4)
    world.land(plain, first)
    suite.break_machine()
    entries = world.line_up(plain, *rest)

    world.settle()

    assert world.outcomes(entries) == ["waiting: target_broken"] * 3


def test_a_pass_that_overlaps_a_failure_does_not_vouch_for_the_machine(
    world, plain, suite, settings
):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 2
    suite.configure(batch=1)
    first, second = world.line_up(plain, *files(plain, 2))
    early, late = (claims.claim(entry, Step.VERIFY) for entry in (first, second))
    verify(Job(early, PullRequestGate()))
    suite.break_machine()
    verify(Job(late, PullRequestGate()))

    world.settle()

    assert world.outcomes([first, second]) == ["landed", "waiting: target_broken"]


def test_lanes_that_share_a_commit_which_changes_nothing_any_more_both_land(world, plain, suite):
    suite.configure()
    shared = plain.file_branch("shared", "files/shared")
    branches = [
        plain.file_branch("a", "migrations/002_a.sql", start=shared),
        plain.file_branch("b", start=shared),
    ]
    with plain.on_main():
        plain.write("files/shared", "text\n")
        plain.write("other", "")
    entries = world.line_up(plain, *branches)
    prove(world, entries)

    world.settle()

    assert world.outcomes(entries) == ["landed", "landed"]


def test_an_outage_of_the_remote_costs_no_verification(world, plain, suite):
    suite.configure()
    entries = world.line_up(plain, *files(plain, 2))
    away = plain.remote.rename(plain.remote.with_name("away"))
    world.step(entries[0], "verify")
    away.rename(plain.remote)

    assert suite.results == ["pass"]


def test_namespace_isolation_says_what_it_carried_and_who_turned_the_target_red(
    world, plain, suite
):
    suite.configure(isolation="namespace")
    rename, caller = world.line_up(plain, *rename_and_caller(plain))
    world.step(rename, "verify", "verify")
    world.step(caller, "verify")

    world.settle()
    world.pass_time()

    assert world.outcomes([rename, caller]) == ["landed", "landed"]
    assert [codes(world.entry(entry)["findings"], "warning") for entry in (rename, caller)] == [
        *([], ["carried"])
    ]
    problem = world.agent.get("queues/").json()["results"][0]["target_problem"]
    assert f"since entry {caller} (caller) landed" in problem
    assert f"over entry {rename} (rename)" in problem
    assert Event.objects.get(action="queue.target_red").data["entries"] == [caller]

    plain.pull()
    world.land(plain, plain.file_branch("mend", "calls/second", "new\n"))
    assert Queue.objects.get().target_problem == ""
