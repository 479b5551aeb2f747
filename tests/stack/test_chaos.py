"""Seeded faults against real processes. Nothing may be lost, land twice or be blamed.

SOAK_SEED chooses the branches and the faults, though not their timing. SOAK_FAULTS sets how many
strike in the long runs.
"""

import os
import random

import pytest

from tests.support.soak import guarantees
from tests.support.soak.records import unexplained_errors
from tests.support.soak.run import soaking

LONG_RUN_FAULTS = int(os.environ.get("SOAK_FAULTS", 2000))
# By then a run that has yet to cover something is taken never to.
MOST_ENTRIES_TO_COVER_ALL = 150


@pytest.fixture
def seed():
    return int(os.environ.get("SOAK_SEED") or random.randrange(10**6))


@pytest.mark.parametrize(
    "count", [0, pytest.param(LONG_RUN_FAULTS, marks=pytest.mark.long)], ids=["short", "full"]
)
@pytest.mark.parametrize("broker", ["redis", "embedded"])
def test_through_every_fault_the_guarantees_hold(tmp_path, prepared_home, seed, broker, count):
    with soaking(tmp_path, prepared_home, seed, on_redis=broker == "redis") as soak:

        def is_enough():
            has_covered = all(soak.features().values())
            return has_covered or soak.service.view.ended > MOST_ENTRIES_TO_COVER_ALL

        records = soak.run(soak.plan(count), is_enough=is_enough)
        features, kinds = soak.features(), soak.faults.kinds

    if broken := guarantees.broken(records):
        raise ExceptionGroup(f"With SOAK_SEED={seed}: {', '.join(broken)}", list(broken.values()))
    assert soak.faults.struck.keys() == set(kinds)
    assert soak.faults.struck.total() == max(count, len(kinds))
    assert all(features.values()), features
    folders = [where[0] for what, _name, *where in records.journal if what == "passed"]
    for stack in soak.service.stacks:
        assert any(folder.startswith(str(stack.home)) for folder in folders)
    assert unexplained_errors(tmp_path) == set()


@pytest.mark.parametrize(
    ("has_fence", "broken"),
    [(True, []), (False, ["the_target_moves_only_to_a_tree_that_has_passed"])],
    ids=["on", "off"],
)
def test_only_the_fence_keeps_an_outdated_pass_from_landing_an_untested_tree(
    tmp_path, prepared_home, seed, has_fence, broken
):
    # A claim that lapsed on a busy machine would start a third verification.
    set_up = {"on_redis": False, "has_fence": has_fence, "claim_seconds": 60}
    with soaking(tmp_path, prepared_home, seed, **set_up) as soak:
        records = soak.run(["target_pushed_to_as_it_is_verified"], authors=1)

    failures = guarantees.broken(records)
    assert list(failures) == broken
    assert all("was pushed before its tree had passed" in str(one) for one in failures.values())
