"""Seeded runs of the planner. The model itself asserts what may land, and in which order."""

import random

import pytest

from queues.states import State
from tests.support.simulation import Simulation

LANES = [["general"], ["general"], ["a"], ["a"], ["b"], ["a", "b"], ["b", "c"]]


def submit_any(queue, chance, has_scopes):
    lanes, file = chance.choice(LANES), chance.randrange(20)
    # A file is always in the same scopes, as are two entries that clash.
    scopes = [["web"], ["api"], ["web", "api"]][file % 3] if has_scopes else []
    peers = [number for number, work in queue.known.items() if work.row.scopes == scopes]
    has_proof = lanes != ["general"] or not queue.batch
    queue.submit(
        *(lanes, {f"file{file}"}),
        scopes=scopes,
        priority=chance.choice([0, 0, 1, -1]),
        is_emergency=chance.random() < 0.03,
        proof_seconds=chance.randint(1, 9) * has_proof,
        fails_proof=has_proof and chance.random() < 0.1,
        fails_suite=bool(queue.batch) and chance.random() < 0.1,
        clashes_with=chance.choice(peers) if queue.batch and peers and file < 2 else None,
    )


def disturb(queue, chance):
    number, event = chance.choice(list(queue.live)), chance.random()
    row = queue.live[number].row
    if event < 0.4:
        queue.stop(number)
    elif row.state is not State.LANDING and event < 0.55:
        queue.end(number, "cancelled")
    elif row.state is not State.LANDING:
        queue.change(number, is_held=not row.is_held)
    queue.advance()


@pytest.mark.parametrize("seed", range(12))
def test_every_entry_ends_in_order_and_no_bystander_is_rejected(seed):
    chance = random.Random(seed)
    for batch in (0, 1, 4, 8):
        window, slots = chance.choice([1, 2, 4, 8, 32]), chance.choice([1, 2, 3, 16])
        queue, has_scopes = Simulation(window, batch, slots), batch and chance.random() < 0.5
        for _ in range(60):
            if chance.random() < 0.5:
                submit_any(queue, chance, has_scopes)
            if queue.live and chance.random() < 0.2:
                disturb(queue, chance)
            queue.tick()
        for number in queue.live:
            queue.change(number, is_held=False)
        queue.run_dry()

        assert not queue.is_red(queue.landed)
        for number, how in queue.ended.items():
            work = queue.known[number]
            is_bad = work.fails_proof or queue.is_red([*queue.landed, number])
            assert how in ("cancelled", "rejected" if is_bad else "landed")


@pytest.mark.parametrize("batch", [0, 8])
@pytest.mark.parametrize(("shared_file", "most_proofs"), [("other", 1), ("README", 3)])
def test_a_busy_general_lane_never_starves_a_slow_migration(shared_file, most_proofs, batch):
    queue = Simulation(8, batch, suite_seconds=1)
    slow = queue.submit(["db"], {"README"}, proof_seconds=60)
    while slow in queue.live and queue.second < 300:
        if len(queue.live) < 10:
            queue.submit(["general"], {shared_file}, proof_seconds=0 if batch else 1)
        queue.tick()

    assert queue.ended.get(slow) == "landed"
    assert queue.known[slow].proofs <= (most_proofs if batch else min(most_proofs, 2))


def test_a_lane_that_is_slow_to_prove_delays_no_other():
    queue = Simulation(32, 8, slots=2)
    slow = queue.submit(["db"], {"schema"}, proof_seconds=1000)
    others = [queue.submit(["general"], {f"file{at}"}) for at in range(9)]
    while queue.second < 40:
        queue.tick()

    assert (queue.landed, list(queue.live)) == (others, [slow])


def test_a_full_window_verifies_each_entry_once_and_side_by_side():
    queue = Simulation(window=16)
    for _ in range(16):
        queue.submit(["db"], {"schema"}, proof_seconds=100)
    queue.run_dry(200)

    assert queue.landed == list(range(1, 17))
    assert {work.proofs for work in queue.known.values()} == {1}


def sixty_four(bad=(), batch=8):
    queue = Simulation(max(4 * batch, 8), batch, slots=2, suite_seconds=40)
    for number in range(1, 65):
        queue.submit(["general"], {number}, fails_suite=number in bad)
    queue.run_dry()
    return queue


def test_good_entries_share_verifications_and_pushes():
    batched, single = sixty_four(), sixty_four(batch=1)

    assert (len(single.runs), single.pushes) == (64, 64)
    assert len(batched.runs) == batched.pushes <= 12
    assert batched.second * 4 <= single.second


@pytest.mark.parametrize("seed", range(6))
def test_three_bad_entries_in_64_are_found_with_no_tree_verified_twice(seed):
    bad = random.Random(seed).sample(range(1, 65), 3)

    queue = sixty_four(bad)

    assert queue.landed == [number for number in range(1, 65) if number not in bad]
    assert len(set(queue.runs)) == len(queue.runs) <= 32
