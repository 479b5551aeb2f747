"""Seeded faults against real processes. Nothing may be lost, land twice or be blamed."""

import itertools
import random
import re
import time
from contextlib import suppress

import pytest

from factoryops.client import Client
from factoryops.errors import CannotRun
from factoryops.home import Home
from tests.support.faults import CLAIM_SECONDS, Faults
from tests.support.stack import RunningStack, eventually


@pytest.fixture
def stack(tmp_path):
    stack = RunningStack(tmp_path, FACTORYOPS_CLAIM_SECONDS=str(CLAIM_SECONDS))
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()


def answer(call, route, **given):
    """As an agent would, it asks until the service answers."""

    def attempt():
        with suppress(CannotRun):
            return call(route, **given)

    return eventually(attempt)


@pytest.mark.parametrize(
    ("count", "rounds"), [(16, 1), pytest.param(500, 16, marks=pytest.mark.long)]
)
def test_through_every_fault_each_entry_ends_once_and_as_it_should(stack, plain, count, rounds):
    chance = random.Random(count)
    with plain.on_main():
        plain.write("migrations/0000_start.sql", "")
    plain.configure(queue={"verify": ["sleep 2; ! grep -rqx bad ."]})
    paths, bad, cancelled = {}, set(), set()
    for name in (f"w{number}" for number in range(count)):
        paths[name] = chance.choice([f"migrations/0001_{name}.sql", f"files/{name}.sql"])
        bad |= {name} if chance.random() < 0.1 else set()
        plain.file_branch(name, paths[name], "bad\n" if name in bad else f"{name}\n")
    names = [
        name for _ in range(rounds) for name in chance.sample(Faults.names(), len(Faults.names()))
    ]
    faults, waiting, entries = Faults(stack, plain, chance), iter(paths), {}

    with Client.of_stack(Home(stack.home)) as api:
        api.post("repositories/", name="plain", url=str(plain.remote))
        for fault in names:
            for name in itertools.islice(waiting, -(-count // len(names))):
                entries[name] = answer(api.post, "entries/", repository="plain", branch=name)["id"]
                if chance.random() < 0.1:
                    plain.git("update-ref", "-d", f"refs/heads/{name}", cwd=plain.remote)
            if chance.random() < 0.2:
                cancelled.add(name := chance.choice(list(entries)[-4:]))
                with suppress(CannotRun):
                    api.post(f"entries/{entries[name]}/cancel/")
            time.sleep(chance.random())
            getattr(faults, fault)()
        eventually(
            lambda: not answer(api.get, "entries/", live=True)["results"], seconds=60 + 5 * count
        )
        ends = {name: answer(api.get, f"entries/{entry}/") for name, entry in entries.items()}

    assert len(ends) == count
    files = plain.files()
    for name, end in ends.items():
        expected = "rejected" if name in bad else "landed"
        assert end["state"] in (expected, "cancelled" * (name in cancelled)), end
        copies = [path for path in files if re.search(rf"[/_]{name}\.sql$", path)]
        assert len(copies) == (end["state"] == "landed")
    numbers = [int(path[11:15]) for path in files if path.startswith("migrations/")]
    assert numbers == list(range(len(numbers)))
    trailers = "--format=%(trailers:key=FactoryOps-Entry,valueonly)"
    landings = plain.git("log", "--first-parent", trailers, "main", cwd=plain.remote).split()
    assert sorted(map(int, landings)) == sorted(
        e["id"] for e in ends.values() if e["state"] == "landed"
    )
    eventually(lambda: not plain.git("for-each-ref", "refs/factoryops", cwd=plain.remote))
