"""Stacking and carry, on real git."""

import shutil

import pytest
from django.db import transaction

from accounts import clock
from queues import tasks
from queues.landing import claims, scheduling, slots
from queues.models import Entry, Queue
from queues.states import Step
from tests.support.projects import Project, codes

REFUSES_BAD = {"verify": ["! grep -rq bad migrations"]}


@pytest.fixture
def project(plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    return plain


def migration(project, name, sql="", **more):
    return project.file_branch(name, f"migrations/002_{name}.sql", f"-- {name} {sql}\n", **more)


def migrations(project):
    return [path[len("migrations/") : -4] for path in project.files() if path.endswith(".sql")]


def stacked(world, project, *branches, steps=("stage", "verify")):
    entries = [world.submit(project, branch) for branch in branches]
    for entry in entries:
        world.step(entry, *steps)
    return entries


def verifications(entries):
    return [Entry.objects.get(pk=entry).verifications for entry in entries]


@pytest.mark.parametrize("isolation", ["namespace", "strict"])
def test_a_stack_is_verified_at_once_and_the_tested_commits_land(world, project, isolation):
    project.configure(queue={"window": 3, "isolation": isolation})
    entries = stacked(world, project, *(migration(project, name) for name in "abcd"))
    told = [world.entry(entry) for entry in entries]
    assert [entry["state"] for entry in told] == ["verifying"] * 3 + ["queued"]

    world.settle()

    assert migrations(project) == ["001_start", "002_a", "003_b", "004_c", "005_d"]
    assert verifications(entries) == [1] * 4
    assert [world.entry(e)["landed_sha"] for e in entries[:3]] == [
        t["tested_sha"] for t in told[:3]
    ]


def test_a_failure_counts_only_once_all_beneath_has_landed_and_leaves_no_gap(world, project):
    project.configure(queue=REFUSES_BAD)
    branches = [migration(project, "a"), migration(project, "b", "bad"), migration(project, "c")]
    first, second, third = stacked(world, project, *branches, steps=["stage"])

    world.step(third, "verify")
    world.step(second, "verify")
    assert world.outcome(second) == "verifying"
    world.settle()

    assert world.outcomes([first, second, third]) == ["landed", "rejected: verify_failed", "landed"]
    assert migrations(project) == ["001_start", "002_a", "003_c"]
    assert verifications([first, second]) == [1, 1]


@pytest.mark.parametrize("clash", ["conflict", "test"])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_what_fails_only_with_another_is_rejected_only_if_that_lands(
    world, plain, clash, is_cancelled
):
    plain.configure(queue={"verify": ["! { test -e a && test -e b; }"]})
    paths = ("a", "a", "c") if clash == "conflict" else ("a", "b", "c")
    branches = [plain.file_branch(f"n{at}", path, f"{at}\n") for at, path in enumerate(paths)]
    entries = stacked(world, plain, *branches)
    assert world.entry(entries[2])["tested_sha"]

    if is_cancelled:
        world.agent.post(f"entries/{entries[0]}/cancel/")
    world.settle()

    states = [world.entry(entry)["state"] for entry in entries]
    assert states == (
        ["cancelled", "landed", "landed"] if is_cancelled else ["landed", "rejected", "landed"]
    )
    assert verifications(entries)[2] == 1 + is_cancelled


def test_an_entry_is_not_landed_merely_because_one_ahead_holds_its_commit(world, project):
    migration(project, "a")
    project.file_branch("b", "migrations/003_b.sql", start="a")
    upper, lower = stacked(world, project, "b", "a")
    assert world.outcome(lower) == "queued"

    world.agent.post(f"entries/{upper}/cancel/")
    world.settle()

    assert (world.outcome(lower), migrations(project)) == ("landed", ["001_start", "002_a"])


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_stack_is_carried_over_what_does_not_concern_it(world, project, settings, method):
    project.configure(queue={"method": method})
    entries = stacked(world, project, migration(project, "a"), migration(project, "b"))
    with project.on_main():
        project.write("notes.txt", "pushed\n")
    # It begins from the new tip, and builds on a branch that is in the stack.
    with project.branch("c"):
        project.git("merge", "--no-edit", "b")
        project.write("migrations/003_c.sql", "")
    entries += stacked(world, project, "c")
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    world.settle()

    assert migrations(project) == ["001_start", "002_a", "003_b", "004_c"]
    assert (verifications(entries), project.show("notes.txt")) == ([1] * 3, b"pushed\n")
    last = world.entry(entries[-1])
    message = project.git("log", "-1", "--format=%B", "main", cwd=project.remote)
    assert last["landed_sha"] != last["tested_sha"]
    assert message.endswith(f"\nFactoryOps-Tested: {last['tested_sha']}")


@pytest.mark.parametrize(
    "pushed", ["notes.txt", "migrations/002_pushed.sql", ".factoryops.toml", "new"]
)
def test_a_carry_is_refused_over_its_files_its_namespace_and_the_config(world, project, pushed):
    with project.branch("work"):
        project.write("migrations/002_work.sql", "")
        project.write("notes.txt", "one\ntwo\nthree\nfour\n")
        project.write("new/file", "")
    (entry,) = stacked(world, project, "work")
    with project.on_main():
        project.write(pushed, "zero\none\ntwo\nthree\n" if pushed == "notes.txt" else "# x\n")

    world.settle()

    assert world.story(entry).count("staging") == 2
    told = world.entry(entry)
    assert told["landed_sha"] == told["tested_sha"]
    assert told["state"] == ("rejected" if pushed == "new" else "landed")


@pytest.mark.parametrize(
    ("pushed", "names", "runs"),
    [
        ("other.txt", ["002_a", "003_b"], 1),
        ("migrations/002_pushed.sql", ["002_pushed", "003_a", "004_b"], 2),
    ],
)
def test_staging_on_a_stack_does_not_read_the_target_and_misses_no_push(
    world, project, settings, pushed, names, runs
):
    entries = [world.submit(project, migration(project, name)) for name in "ab"]
    world.step(entries[0], "stage", "verify")
    seen = project.tip()
    with project.on_main():
        project.write(pushed, "")
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    world.step(entries[1], "stage", "verify")
    assert Queue.objects.get().tip == seen
    world.settle()

    assert (migrations(project)[1:], verifications(entries)) == (names, [runs] * 2)
    assert pushed in project.files()


def test_strict_isolation_never_carries(world, project):
    project.configure(queue={"isolation": "strict"})
    entries = stacked(world, project, migration(project, "a"), migration(project, "b"))
    with project.on_main():
        project.write("other.txt", "")

    world.settle()

    assert verifications(entries) == [2, 2]


def test_a_rewind_is_not_carried_into_a_merge_that_undoes_the_branchs_base(world, plain):
    before = plain.tip()
    with plain.on_main():
        plain.write("needed.txt", "")
    (entry,) = stacked(world, plain, plain.file_branch("work"))
    plain.git("update-ref", "refs/heads/main", before, cwd=plain.remote)

    world.settle()

    assert (plain.files(), verifications([entry])) == (["needed.txt", "notes.txt", "work.txt"], [2])


def test_a_file_that_each_task_overwrites_stops_no_carry(world, project):
    task = {"kind": "exclusive", "files": ["task"], "take": "incoming"}
    project.configure(namespaces={"task": task, "db": {"kind": "sql", "directory": "migrations"}})
    for name, path in {"a": "migrations/002_a.sql", "b": "b.txt"}.items():
        with project.branch(name):
            project.write(path, "")
            project.write("task", name)
    entries = stacked(world, project, "a", "b")

    world.settle()

    assert (verifications(entries), project.show("task")) == ([1, 1], b"b")


def test_verification_is_capped_by_repository_and_shared_fairly(world, project, tmp_path, settings):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 2
    other = Project.plain(tmp_path / "other")
    for each in (project, other):
        each.configure(queue={"verify": ["true"]})
    branches = [migration(project, "a"), migration(project, "b"), project.file_branch("c")]
    first, second, general = stacked(world, project, *branches, steps=["stage"])
    (foreign,) = stacked(world, other, other.file_branch("d"), steps=["stage"])

    assert claims.claim(first, Step.VERIFY)
    assert slots.waiting_in_turn() == [foreign, general, second]
    assert claims.claim(general, Step.VERIFY)
    assert (claims.claim(second, Step.VERIFY), slots.waiting_in_turn()) == (None, [foreign])

    world.pass_time()
    assert world.outcomes([first, second, general, foreign]) == ["landed"] * 4


@pytest.mark.parametrize(("failures", "outcome"), [(1, "landed"), (2, "rejected: verify_failed")])
def test_a_flaky_command_is_tried_again_and_recorded(
    world, plain, tmp_path, monkeypatch, failures, outcome
):
    # The count must outlive each run, which the sandbox would prevent.
    monkeypatch.setenv("FACTORYOPS_SANDBOX", "off")
    count = tmp_path / "runs"
    command = f"echo >> {count}; test $(wc -l < {count}) -gt {failures}"
    plain.configure(queue={"verify": [command], "retries": 1})

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert world.outcome(entry) == outcome
    assert codes(entry["findings"], "warning") == ["flaky"] * (outcome == "landed")


def test_undoing_an_entry_ahead_is_judged_as_a_change_of_its_own(world, plain):
    original = plain.read("notes.txt")
    with plain.branch("undoes", plain.file_branch("fix", "notes.txt", "fixed\n")):
        plain.write("notes.txt", original)
        plain.write("other.txt", "")
    _fix, undoes = stacked(world, plain, "fix", "undoes")

    world.settle()

    assert Entry.objects.get(pk=undoes).paths == ["notes.txt", "other.txt"]
    assert (world.outcome(undoes), plain.show("notes.txt").decode()) == ("landed", original)


def test_a_carry_does_not_bring_back_what_the_entry_beneath_had_written(world, project):
    task = {"kind": "exclusive", "files": ["task"], "take": "incoming"}
    project.configure(namespaces={"task": task, "db": {"kind": "sql", "directory": "migrations"}})
    project.file_branch("b", start=project.file_branch("a", "task", "a"))
    with project.branch("c"):
        project.write("migrations/002_c.sql", "")
        project.write("task", "c")
    entries = stacked(world, project, "a", "c", "b")

    world.settle()

    assert (world.outcomes(entries), project.show("task")) == (["landed"] * 3, b"c")


def test_an_entry_does_not_spin_on_a_candidate_that_is_gone(world, project, settings):
    (first,) = stacked(world, project, migration(project, "a"), steps=["stage"])
    assert claims.claim(first, Step.VERIFY)
    project.git("update-ref", "-d", Entry.objects.get().candidate.ref, cwd=project.remote)
    project.git("gc", "--prune=now", cwd=project.remote)
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    (second,) = world.land(project, migration(project, "b"))

    assert world.story(second["id"]).count("staging") == 1
    world.pass_time()
    assert migrations(project) == ["001_start", "002_a", "003_b"]


def test_planning_the_front_of_each_lane_gives_the_steps_that_planning_all_would(world, plain):
    with plain.on_main():
        plain.write("migrations/0000_start.sql", "")
    plain.configure(queue={"window": 2})
    for at in range(8):
        path = f"migrations/0001_w{at}.sql" if at % 2 else None
        world.submit(plain, plain.file_branch(f"w{at}", path), world.admin, priority=at % 3)
    queue, sizes = Queue.objects.get(), []

    while world.pending_tasks:
        with transaction.atomic():
            front = scheduling.advance(scheduling.lock(queue.pk))
        queue.refresh_from_db()
        whole = scheduling.decide(queue, clock.now())
        due = [{key: one for key, one in plan.items() if one.step} for plan in (front, whole)]
        assert due[0] == due[1]
        sizes.append(len(whole) - len(front))
        task, arguments = world.pending_tasks.popleft()
        getattr(tasks, task)(*arguments)

    assert max(sizes) >= 4
    assert not Entry.objects.live()
