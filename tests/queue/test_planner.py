from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from queues.landing.planner import Situation, Standing, plan
from queues.landing.states import State, Step

START = datetime(2030, 1, 1, tzinfo=UTC)


def minute(number):
    return START + timedelta(minutes=number)


NOW = Situation("tip", minute(60))


def queued(number, *lanes, **facts):
    return replace(Standing(number, State.QUEUED, f"b{number}", lanes, minute(number)), **facts)


def verified(number, *lanes, at, **facts):
    staged = {"state": State.VERIFYING, "placed_at": minute(number), "candidate_base": "tip"}
    return queued(number, *lanes, **{**staged, "verified_at": minute(at), **facts})


def steps(*entries, situation=NOW):
    return {d.entry: d.step or d.wait for d in plan(entries, situation) if d.step or d.wait}


def test_lanes_run_side_by_side_with_one_candidate_each():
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
    unknown = verified(1, "a", at=9, state=State.LANDING, candidate_base="older")
    assert steps(unknown, verified(2, "b", at=8)) == {1: "land"}
    assert steps(replace(unknown, not_before=minute(61)), verified(2, "b", at=8)) == {}


def test_a_candidate_on_an_old_tip_is_staged_again_even_while_it_is_being_verified():
    (decision,) = plan([verified(1, "a", at=2, candidate_base="older", is_claimed=True)], NOW)
    assert (decision.requeue, decision.step) == (True, Step.STAGE)


def test_a_newer_commit_stays_behind_its_branch_while_that_lands():
    landing = verified(1, "a", at=2, state=State.LANDING, is_claimed=True)
    assert steps(landing, queued(2, "b", branch="b1")) == {}


def test_only_an_entry_overtaken_often_and_for_long_holds_other_lanes_back():
    slow = queued(1, "db", state=State.STAGING, is_claimed=True, placed_at=minute(1), overtaken=3)
    quick = verified(2, "general", at=3)
    assert steps(slow, quick) == {}
    assert steps(replace(slow, overtaken=2), quick) == {2: "land"}
    assert steps(replace(slow, placed_at=minute(55)), quick) == {2: "land"}


@st.composite
def standings(draw, number):
    lanes = draw(st.sets(st.sampled_from("abc"), min_size=1))
    facts = {"priority": draw(st.integers(-1, 2)), "needs_approval": draw(st.integers(0, 5)) == 0}
    if draw(st.booleans()):
        return queued(number, *lanes, **facts)
    base, overtaken = draw(st.sampled_from(["tip", "older"])), draw(st.integers(0, 4))
    at = draw(st.integers(0, 50))
    return verified(number, *lanes, at=at, candidate_base=base, overtaken=overtaken, **facts)


@given(st.tuples(*map(standings, range(7))), st.randoms())
def test_any_queue_makes_progress_with_no_two_entries_at_work_in_one_lane(entries, random):
    decisions = plan(entries, NOW)
    working = [entries[d.entry] for d in decisions if d.step]
    lanes = [lane for entry in working for lane in entry.lanes]
    landing = [entries[d.entry] for d in decisions if d.step is Step.LAND]

    assert len(lanes) == len(set(lanes))
    assert [entry.candidate_base for entry in landing] in ([], ["tip"])
    assert working or all(entry.needs_approval for entry in entries)
    assert plan(random.sample(entries, len(entries)), NOW) == decisions
