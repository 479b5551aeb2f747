"""Seeded faults against real processes. Nothing may be lost, land twice or be blamed."""

import itertools
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from factoryops.client import Client
from factoryops.errors import CannotRun
from factoryops.home import Home
from tests.support.faults import CLAIM_SECONDS, Faults
from tests.support.machines import Redis, joining, small_disk
from tests.support.stack import RunningStack, eventually

# What becomes of each branch once it is submitted, in turn.
TWISTS = (None, "bad", "deleted", "moved", None, "superseded", "merged by hand", "cancelled")


@pytest.fixture
def service(tmp_path, machines, prepared_home):
    """Two machines share Redis and the first one's database. One alone uses files."""
    with ExitStack() as cleanup:
        variables, redis = {"FACTORYOPS_CLAIM_SECONDS": str(CLAIM_SECONDS)}, None
        if machines == 2:
            redis = Redis(Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))))
            redis.start()
            cleanup.callback(redis.stop)
            variables["FACTORYOPS_BROKER_URL"] = redis.url
        first = RunningStack(tmp_path, **variables).from_home(prepared_home)
        stacks = [cleanup.enter_context(first)]
        if machines == 2:
            second = RunningStack(tmp_path / "second", **joining(stacks[0]))
            cleanup.enter_context(small_disk(second.home, megabytes=200))
            stacks.append(cleanup.enter_context(second))
        yield stacks, redis


def answer(call, route, **given):
    """As an agent would, it asks until the service answers."""

    def attempt():
        with suppress(CannotRun):
            return call(route, **given)

    return eventually(attempt)


class Authors:
    def __init__(self, project, api, faults, count, chance):
        self.project, self.api, self.faults, self.chance = project, api, faults, chance
        self.twists = {f"w{at}": TWISTS[at % len(TWISTS)] for at in range(count)}
        self.entries, self.replaced = {}, []
        for name, twist in self.twists.items():
            is_migration = twist != "merged by hand" and chance.random() < 0.6
            path = f"migrations/0001_{name}.sql" if is_migration else f"files/{name}.sql"
            project.file_branch(name, path, "bad\n" if twist == "bad" else f"{name}\n")

    def submit(self, name):
        self.entries[name] = answer(self.api.post, "entries/", repository="plain", branch=name)[
            "id"
        ]

    def twist(self, name):
        project, twist = self.project, self.twists[name]
        if twist == "deleted":
            project.git("update-ref", "-d", f"refs/heads/{name}", cwd=project.remote)
        elif twist in ("moved", "superseded"):
            project.file_branch(name, f"{twist}/{name}", start=name)
        elif twist == "merged by hand":
            self.faults.push_outside(merging=name)
        elif twist == "cancelled":
            with suppress(CannotRun):
                self.api.post(f"entries/{self.entries[name]}/cancel/")
        if twist == "superseded":
            self.replaced.append(self.entries[name])
            self.submit(name)

    def submit_another(self):
        name = f"w{len(self.twists)}"
        self.twists[name] = None
        self.submit(self.project.file_branch(name, f"files/{name}.sql", f"{name}\n"))

    def act(self, names):
        for name in names:
            self.submit(name)
            # So that twists meet entries in every state.
            time.sleep(self.chance.random() * bool(self.twists[name]))
            self.twist(name)


@pytest.mark.parametrize(
    ("machines", "count", "rounds"),
    [
        (2, 16, 1),
        *(pytest.param(*run, marks=pytest.mark.long) for run in [(1, 16, 1), (2, 500, 13)]),
    ],
)
def test_through_every_fault_each_entry_ends_once_and_as_it_should(service, plain, count, rounds):
    (stacks, redis), chance = service, random.Random(count)
    with plain.on_main():
        plain.write("migrations/0000_start.sql", "")
    plain.configure(queue={"verify": ["sleep 2; ! grep -rqx --exclude-dir=.git bad ."]})
    plain.git("config", "core.logAllRefUpdates", "true", cwd=plain.remote)
    faults = Faults(stacks, redis, plain, chance)
    planned = [fault for _ in range(rounds) for fault in faults.each_once()]

    with Client.of_stack(Home(stacks[0].home)) as api:
        authors = Authors(plain, api, faults, count, chance)
        names = iter(authors.twists)
        api.post("repositories/", name="plain", url=str(plain.remote))
        for at, fault in enumerate(planned, 1):
            authors.act(itertools.islice(names, at * count // len(planned) - len(authors.entries)))
            fault()

        def is_idle():
            return not answer(api.get, "entries/", live=True)["results"]

        eventually(is_idle, seconds=150 + 5 * count)
        # Those that wait in the remote's hooks each need a push to strike at.
        for _ in faults.unfired():
            if faults.unfired():
                authors.submit_another()
                eventually(is_idle, seconds=150)
        ends = {name: answer(api.get, f"entries/{pk}/") for name, pk in authors.entries.items()}
        replaced = [answer(api.get, f"entries/{pk}/") for pk in authors.replaced]

    states = Counter(end["state"] for end in (*ends.values(), *replaced))
    injected = len(planned) - len(faults.unfired())
    print(f"{injected} faults: {dict(states)}")
    # Of the 17, one needs Redis, and one needs the right to mount a small disk.
    assert injected == rounds * (15 + bool(redis) + stacks[-1].home.is_mount())
    assert len(ends) == len(authors.twists) >= count
    assert {end["state"] for end in replaced} <= {"superseded", "landed"}
    assert_target_holds_what_landed(plain, authors.twists, ends)
    assert_each_landed_once(plain, authors.twists, [*ends.values(), *replaced])
    assert_each_push_had_passed(plain, [*ends.values(), *replaced])
    assert any(end["batch"] for end in ends.values())
    assert all(any(stack.home.glob("mirrors/*/objects/??")) for stack in stacks)
    eventually(lambda: not plain.git("for-each-ref", "refs/factoryops", cwd=plain.remote))


def assert_target_holds_what_landed(project, twists, ends):
    files = project.files()
    for name, end in ends.items():
        expected = {"bad": ["rejected"], "cancelled": ["cancelled", "landed"]}
        assert end["state"] in expected.get(twists[name], ["landed"]), end
        assert end["state"] != "rejected" or end["reason"]["code"] == "verify_failed"
        copies = [path for path in files if re.search(rf"[/_]{name}\.sql$", path)]
        assert len(copies) == (end["state"] == "landed")
        assert f"moved/{name}" not in files
        assert (f"superseded/{name}" in files) == (twists[name] == "superseded")
    numbers = [int(path[11:15]) for path in files if path.startswith("migrations/")]
    assert numbers == list(range(len(numbers)))


def assert_each_landed_once(project, twists, ends):
    trailers = "--format=%(trailers:key=FactoryOps-Entry,valueonly)"
    log = project.git("log", "--first-parent", trailers, "main", cwd=project.remote)
    ours = Counter(map(int, log.split()))
    landed = [end for end in ends if end["state"] == "landed"]
    assert set(ours) <= {end["id"] for end in landed}
    for end in landed:
        assert ours[end["id"]] in ((0, 1) if twists[end["branch"]] == "merged by hand" else (1,))


def assert_each_push_had_passed(project, ends):
    """The remote's own log of the target has every commit that it has pointed at."""
    form = "--format=%H %(trailers:key=FactoryOps-Entry,valueonly,separator=)"
    log = project.git("log", "--walk-reflogs", form, "main", cwd=project.remote)
    ours = [fields[0] for fields in map(str.split, log.splitlines()) if len(fields) == 2]
    passed = {end["tested_sha"] for end in ends} - {None}
    assert ours
    assert set(ours) <= passed
