"""What must hold after any faults. Each function asserts one thing of a run's `Records`."""

from collections import Counter, defaultdict
from itertools import pairwise

from queues.states import ENDED, State
from tests.support.soak.remote import SHARED

_GUARANTEES = []


def guarantee(check):
    _GUARANTEES.append(check)
    return check


def broken(records):
    """The failed assertions, by the name of their guarantee."""
    failures = {}
    for check in _GUARANTEES:
        try:
            check(records)
        except AssertionError as failure:
            failures[check.__name__] = failure
    return failures


@guarantee
def the_target_moves_only_forward(records):
    places = {commit.sha: at for at, commit in enumerate(records.mainline)}
    assert records.pushes
    for old, new in records.pushes:
        assert {old, new} <= places.keys()
        assert places[old] < places[new]


@guarantee
def the_target_moves_only_to_a_tree_that_has_passed(records):
    passed, moved_to, seen = set(), {new for _old, new in records.pushes}, set()
    for what, name, *_where in records.journal:
        if what == "passed":
            passed.add(name)
        elif name in moved_to:
            seen.add(name)
            assert records.digest(name) in passed, f"{name} was pushed before its tree had passed"
    assert seen == moved_to
    for commit in records.mainline:
        assert "bad" not in records.files(commit.sha).values()


@guarantee
def each_submission_is_one_entry_that_ends_as_it_should(records):
    assert records.entries.keys() == records.works.keys()
    for key, entry in records.entries.items():
        work = records.works[key]
        assert (entry.head_sha, entry.reverts_id) == (work.head, work.undoes)
        assert entry.state in work.endings, entry
        assert entry.state != "rejected" or entry.reason["code"] == "verify_failed", entry


@guarantee
def an_entry_has_landed_if_it_is_on_the_target_and_only_once(records):
    by_queue = [commit for commit in records.mainline if commit.entry]
    assert max(Counter(commit.entry for commit in by_queue).values()) == 1
    assert {commit.entry for commit in by_queue} <= records.entries.keys()
    brought = {}
    for commit in reversed(records.mainline):
        brought |= dict.fromkeys(commit.parents[1:], commit)
    for key, entry in records.entries.items():
        commit = brought.get(entry.head_sha)
        assert (entry.state == "landed") == (commit is not None), entry
        assert (entry.landed_sha, entry.rewound_at) == (commit.sha if commit else "", None), entry
        assert commit in by_queue or all(other.entry != key for other in by_queue), entry
        if commit and records.works[key].twist != "merged by hand":
            assert commit.entry == key
        # Its successor holds the commit of one that was superseded.
        assert entry.state in ("landed", "superseded") or entry.head_sha not in records.history


@guarantee
def what_lands_is_the_authors_change_with_the_next_number(records):
    for commit, work, before, after in _landings(records):
        expected = before | work.files
        if work.undoes:
            assert work.files.keys() <= before.keys()
            expected = {path: text for path, text in before.items() if path not in work.files}
        if number := _next_number(work, before):
            expected[f"migrations/{number}_{work.name}.sql"] = f"-- {work.name}"
        if work.twist == "conflicting":
            assert sorted(after[SHARED].split()) == sorted([*before[SHARED].split(), work.name])
            expected[SHARED] = after[SHARED]
        assert after == expected, commit


@guarantee
def no_migration_is_skipped_or_changed(records):
    for old, new in pairwise(_migrations(records.files(c.sha)) for c in records.mainline):
        assert new[: len(old)] == old
        assert [int(path[11:15]) for path, _text in new] == list(range(len(new)))


@guarantee
def the_ledger_and_the_trailers_have_the_numbers_that_landed(records):
    given = []
    for commit, work, before, _after in _landings(records):
        allocations = []
        if number := _next_number(work, before):
            given.append((number, commit.entry, "landed"))
            allocations = [(work.migration, f"{number}_{work.name}")]
        stored = records.entries[commit.entry].allocations
        assert [(item["old"], item["new"]) for item in stored] == allocations, commit
        assert commit.allocations == [f"migrations {old} -> {new}" for old, new in allocations]
    assert list(map(tuple, records.rows["numbers"])) == given


@guarantee
def what_the_resolver_merged_is_named_on_the_entry(records):
    for commit, work, before, _after in _landings(records):
        is_needed = (
            work.twist == "conflicting" and records.files(work.base)[SHARED] != before[SHARED]
        )
        findings = records.entries[commit.entry].findings
        named = [found["path"] for found in findings if found["code"] == "conflict_resolved"]
        assert named == [SHARED] * is_needed, commit


@guarantee
def every_change_of_state_has_its_event_and_an_entry_ends_once(records):
    for key, entry in records.entries.items():
        story = records.stories[key]
        assert [event.action for event in story].count("entry.submitted") == 1
        moves = [event for event in story if event.action.removeprefix("entry.") in set(State)]
        states = ["queued", *(event.data["after"]["state"] for event in moves)]
        assert [event.data["before"]["state"] for event in moves] == states[:-1], entry
        assert states[-1] == entry.state
        assert [state for state in states if state in ENDED] == [entry.state]
        # The id of the transaction that wrote each.
        assert moves[-1].xmin == entry.ended_in, entry


@guarantee
def each_claim_stages_one_candidate_and_none_is_left(records):
    fences = defaultdict(list)
    for candidate in records.rows["candidates"]:
        fences[candidate.entry_id].append(int(candidate.ref.rpartition("-")[2]))
    for key, entry in records.entries.items():
        assert all(a < b for a, b in pairwise([*fences[key], entry.fence])), entry
        assert entry.expires_at is None, entry
    assert records.remote.git("for-each-ref", "refs/factoryops") == ""


@guarantee
def no_fault_is_taken_for_a_bug_or_a_broken_target(records):
    mistaken = ("internal_error", "target_broken")
    assert [event for event in records.rows["events"] if event.data.get("code") in mistaken] == []
    assert set(records.refusals) <= {"unavailable", "no_server"}


def _landings(records):
    for commit in records.mainline:
        if work := records.works.get(commit.entry):
            yield commit, work, records.files(commit.parents[0]), records.files(commit.sha)


def _migrations(files):
    return sorted(pair for pair in files.items() if pair[0].startswith("migrations/"))


def _next_number(work, before):
    """None if it has no migration, or an earlier commit of its branch has landed that."""
    landed = _migrations(before)
    is_new = work.migration and all(text != f"-- {work.name}" for _path, text in landed)
    return f"{len(landed):04}" if is_new else None
