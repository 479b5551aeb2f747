from dataclasses import replace
from datetime import UTC, datetime, timedelta

from queues.landing.planner import plan
from queues.landing.snapshots import EntrySnapshot, QueueSnapshot
from queues.states import State, Step

START = datetime(2030, 1, 1, tzinfo=UTC)


def minute(number):
    return START + timedelta(minutes=number)


NOW = QueueSnapshot("tip", minute(60))


def queued(number, *lanes, **facts):
    return replace(
        EntrySnapshot(number, State.QUEUED, f"b{number}", lanes, minute(number)), **facts
    )


def verified(number, *lanes, at, **facts):
    staged = {"state": State.VERIFYING, "placed_at": minute(number), "candidate": number}
    return queued(number, *lanes, **{**staged, "verified_at": minute(at), **facts})


def steps(*entries, situation=NOW):
    return {d.entry: d.step or d.wait for d in plan(entries, situation) if d.step or d.wait}


def test_lanes_run_side_by_side():
    assert steps(queued(1, "db"), queued(2, "db"), queued(3, "general")) == {1: "stage", 3: "stage"}


def test_an_entry_in_two_lanes_blocks_those_behind_it_in_both():
    assert steps(queued(1, "a"), queued(2, "a", "b"), queued(3, "b")) == {1: "stage"}


def test_a_priority_level_is_worth_ten_minutes_but_never_a_staged_entrys_place():
    assert steps(queued(1, "db"), queued(10, "db", priority=1)) == {10: "stage"}
    assert steps(queued(1, "db"), queued(12, "db", priority=1)) == {1: "stage"}
    assert steps(queued(1, "db", placed_at=minute(50)), queued(2, "db", priority=9)) == {1: "stage"}


def test_an_entry_that_waits_leaves_its_lanes():
    assert steps(
        queued(1, "db", needs_approval=True),
        queued(2, "db", state=State.WAITING, broken_tip="tip"),
        queued(3, "db", state=State.WAITING, not_before=minute(61)),
        queued(4, "db", "docs"),
        queued(5, "db"),
        situation=replace(NOW, paused_lanes={"docs"}),
    ) == {1: "needs_approval", 2: "target_broken", 3: "unavailable", 4: "paused", 5: "stage"}


def test_the_earliest_verified_lands_first_and_only_one_at_a_time():
    assert steps(verified(1, "a", at=9), verified(2, "b", at=8)) == {2: "land"}
    assert steps(verified(1, "a", at=9, is_claimed=True), verified(2, "b", at=8)) == {}


def test_a_push_of_unknown_outcome_is_settled_before_anything_else_lands():
    unknown = verified(1, "a", at=9, state=State.LANDING)
    assert steps(unknown, verified(2, "b", at=8)) == {1: "land"}
    assert steps(replace(unknown, not_before=minute(61)), verified(2, "b", at=8)) == {}


def bases(*entries, window=3):
    decisions = plan(entries, replace(NOW, window=window))
    return {d.entry: d.stacked_on for d in decisions if d.step is Step.STAGE}


def test_candidates_stack_up_to_the_window():
    stack = [
        verified(1, "a", at=1),
        verified(2, "a", at=2, stacked_on=1),
        queued(3, "a"),
        queued(4, "a"),
    ]
    assert bases(*stack) == {3: 2}
    assert bases(*stack, window=2) == {}


def test_an_entry_in_several_lanes_stacks_only_on_one_chain():
    assert bases(verified(1, "a", at=1), verified(2, "b", at=2), queued(3, "a", "b")) == {}
    both = verified(2, "a", "b", at=2, stacked_on=1)
    assert bases(verified(1, "a", at=1), both, queued(3, "a", "b")) == {3: 2}


def test_those_behind_a_failure_go_round_it_even_while_they_are_being_verified():
    first, failed = verified(1, "a", at=1), verified(2, "a", at=2, stacked_on=1, has_failed=True)
    assert bases(first, failed, verified(3, "a", at=3, stacked_on=2, is_claimed=True)) == {3: 1}


def test_nothing_stacks_on_a_change_of_the_rules():
    assert bases(verified(1, "a", at=1, changes_rules=True), queued(2, "a")) == {}


def test_a_newer_commit_stays_behind_its_branch_while_that_lands():
    landing = verified(1, "a", at=2, state=State.LANDING, is_claimed=True)
    assert steps(landing, queued(2, "b", branch="b1")) == {}


def test_after_a_refused_carry_nothing_that_touches_its_files_lands_first():
    busy = {"state": State.STAGING, "is_claimed": True, "placed_at": minute(1)}
    slow = queued(1, "db", **busy, overtaken=1, paths={"README"})
    assert steps(slow, verified(2, "general", at=3, paths={"README"})) == {}
    assert steps(slow, verified(2, "general", at=3, paths={"other"})) == {2: "land"}
