"""A target that someone moves backwards, and a database that has fallen behind its target."""

import shutil

import pytest
from django.db import connection, transaction

from accounts import clock, subscriptions
from accounts.models import Event
from queues import tasks
from queues.landing import tracking
from queues.models import Pause, Queue
from registry.connections import mirror_of
from tests.support.work import Desk


@pytest.fixture
def numbered(plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    return plain


def migration_branch(project, name):
    return project.file_branch(name, f"migrations/002_{name}.sql", f"-- {name}\n")


def force_main(world, project, commit):
    project.git("update-ref", "refs/heads/main", commit, cwd=project.remote)
    world.is_rewound = True


@pytest.mark.parametrize("has_mirror", [True, False])
def test_dropped_landings_are_reported_and_their_lanes_wait(
    world, numbered, settings, client, has_mirror
):
    branches = [migration_branch(numbered, name) for name in ("kept", "a", "b", "next")]
    kept, *dropped = world.land(numbered, *branches[:3])
    old_tip = numbered.tip()
    force_main(world, numbered, kept["landed_sha"])
    if not has_mirror:
        shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    following, docs = world.land(numbered, "next", numbered.file_branch("docs"))

    assert world.outcomes([following, docs]) == ["waiting: paused", "landed"]
    assert f"push {old_tip} back" in following["reason"]["message"]
    assert world.outcome(kept["id"]) == "landed"
    for entry in dropped:
        assert (world.outcome(entry["id"]), world.story(entry["id"])[-1]) == (
            "landed: rewound",
            "rewound",
        )
        assert world.entry(entry["id"])["rewound_at"]
    (event,) = Event.objects.filter(subscriptions.TOPICS["rewound"])
    assert (event.data["old_tip"], event.data["entries"]) == (
        old_tip,
        [entry["id"] for entry in dropped],
    )
    report = world.admin.get("repositories/plain/report/").json()
    assert (report["landed"], report["rewound"]) == (2, 2)

    world.admin.post("repositories/plain/resume/")
    again = world.agent.post(f"entries/{dropped[0]['id']}/retry/").json()["id"]
    world.settle()
    assert [world.entry(entry)["allocations"][0]["new"] for entry in (following["id"], again)] == [
        "003_next",
        "004_a",
    ]


def test_landings_that_are_pushed_back_count_again(world, plain):
    start = plain.tip()
    (entry,) = world.land(plain, plain.file_branch("docs"))
    force_main(world, plain, start)
    tasks.look_at_target(Queue.objects.get().pk)
    assert world.outcome(entry["id"]) == "landed: rewound"

    force_main(world, plain, entry["landed_sha"])
    tasks.look_at_target(Queue.objects.get().pk)

    assert (world.outcome(entry["id"]), world.entry(entry["id"])["rewound_at"]) == ("landed", None)
    assert world.story(entry["id"])[-2:] == ["rewound", "restored"]


def test_a_read_that_was_overtaken_is_not_taken_for_a_rewind(world, plain):
    start = plain.tip()
    (entry,) = world.land(plain, plain.file_branch("docs"))
    queue = Queue.objects.get()

    tracking.observe(queue, mirror_of(queue.target.repository), start, clock.now())

    assert (world.outcome(entry["id"]), Queue.objects.get().tip) == ("landed", entry["landed_sha"])
    assert not Pause.objects.exists()


class Backup:
    """The rows of the queue and the trail, to go back to."""

    def __init__(self):
        names = connection.introspection.table_names()
        self.tables = [name for name in names if name.startswith(("queues_", "accounts_event"))]
        self._each("DROP TABLE IF EXISTS old_{0}; CREATE TEMPORARY TABLE old_{0} AS TABLE {0}")

    def restore(self):
        self._each("DELETE FROM {0}; INSERT INTO {0} TABLE old_{0}; DROP TABLE old_{0}")

    @transaction.atomic
    def _each(self, statement):
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL session_replication_role = replica")
            cursor.execute(";".join(map(statement.format, self.tables)))


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_after_a_restore_entries_take_their_commits_and_numbers_from_trailers(
    world, numbered, method
):
    numbered.configure(queue={"method": method})
    branches = [migration_branch(numbered, name) for name in ("a", "b", "forgotten")]
    queued = [world.submit(numbered, branch) for branch in branches[:2]]
    backup = Backup()
    (last, _docs) = world.land(numbered, "forgotten", numbered.file_branch("docs"))
    landed, tip = [*map(world.entry, queued), last], numbered.tip()

    backup.restore()
    world.pass_time()
    found = [*map(world.entry, queued), *world.land(numbered, "forgotten")]

    assert [entry["allocations"][0]["new"] for entry in found] == [
        "002_a",
        "003_b",
        "004_forgotten",
    ]
    for field in ("state", "landed_sha", "allocations"):
        assert [entry[field] for entry in found] == [entry[field] for entry in landed]
    assert numbered.tip() == tip


def test_a_rewound_work_item_lands_again_though_every_change_needs_an_item(world, plain):
    plain.configure(queue={"require_work_item": True})
    desk, start = Desk(world, plain), plain.tip()
    first = desk.land(desk.ready(), plain.file_branch("docs"))
    force_main(world, plain, start)
    tasks.look_at_target(Queue.objects.get().pk)
    world.admin.post("repositories/plain/resume/")

    again = world.agent.post(f"entries/{first['id']}/retry/").json()
    world.settle()

    assert (again["previous_attempt"], world.outcome(again["id"])) == (first["id"], "landed")
