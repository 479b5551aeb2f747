"""The contract at landing."""

import json
from pathlib import Path

import pytest

from queues.landing import claims, transitions
from queues.states import State, Step
from tests.support.projects import codes
from tests.support.work import Desk, code_of, contract
from tests.support.world import Caller
from workitems.models import WorkItem

GIVEN = Path(__file__).parents[3] / "shared" / "problem" / "task-contract.json"
OWN = contract(
    allowed_change_scope={"paths": ["database/migrations/029_leases.sql", "adapters/postgres"]},
    required_tests=["go vet ./...", "git diff --check", "migration/repository tests"],
    allowed_architecture_delta={"new_third_party_dependencies": 0, "new_privileges": 0},
)


def statuses(verdicts):
    return {one["field"]: one["status"] for one in verdicts}


@pytest.mark.parametrize(
    "source",
    [
        "own",
        pytest.param(
            "given", marks=pytest.mark.skipif(not GIVEN.exists(), reason="it is not here")
        ),
    ],
)
def test_a_contract_goes_from_import_to_landed_although_029_was_taken(world, desk, plain, source):
    document = json.loads(GIVEN.read_text()) if source == "given" else OWN
    authored = document["allowed_change_scope"]["paths"][0]
    landed = authored.replace("029", "030")
    with plain.on_main():
        plain.write("database/migrations/028_start.sql", "SELECT 28;\n")
    prose_or_go = [text for text in document["required_tests"] if not text.startswith("git")]
    plain.configure(tests=dict.fromkeys(prose_or_go, f"test -f {landed}"))
    document = document | {"base_repo_revision": plain.tip()[:7]}
    with plain.branch("work"):
        plain.write(authored, "CREATE TABLE leases ();\n")
        plain.write("adapters/postgres/work_repository.go", "package postgres\n")
    item = desk.add(document)
    desk.dispatch(item)
    rival = plain.file_branch("rival", "database/migrations/029_rival.sql")
    assert world.outcomes(world.land(plain, rival, by=Caller("rival", "agent"))) == ["landed"]

    entry = desk.land(item, "work")

    assert (world.outcome(entry), desk.state(item)) == ("landed", "landed")
    assert plain.show(landed) == b"CREATE TABLE leases ();\n"
    assert authored not in plain.files()
    found = statuses(entry["verdicts"])
    budgets = {
        f"allowed_architecture_delta.{name}" for name in document["allowed_architecture_delta"]
    }
    unmeasured = budgets - {"allowed_architecture_delta.new_third_party_dependencies"}
    assert {field for field, status in found.items() if status != "passed"} == unmeasured
    assert {found[field] for field in unmeasured} == {"unmeasured"}
    assert sum(field.startswith("required_tests") for field in found) == len(
        document["required_tests"]
    )


BREACHES = {
    "outside": ({"allowed_change_scope": {"paths": ["src"]}}, "out_of_scope"),
    "renamed away": ({"forbidden_change_scope": {"paths": ["notes.txt"]}}, "out_of_scope"),
    "unknown base": ({"base_repo_revision": "abcdef1"}, "out_of_scope"),
    "dependency": (
        {"allowed_architecture_delta": {"new_third_party_dependencies": 0}},
        "over_budget",
    ),
    "measured": ({"allowed_architecture_delta": {"new_files": 1}}, "over_budget"),
    "no number": ({"allowed_architecture_delta": {"wordy": 1}}, "verify_failed"),
    "failing test": ({"required_tests": ["test -f missing.txt"]}, "verify_failed"),
    "missing script": ({"required_tests": ["./check.sh"]}, "verify_failed"),
    "whitespace": ({"required_tests": ["git diff --check"]}, "verify_failed"),
}


def test_each_breach_is_rejected_and_check_diff_says_the_same(world, desk, plain, tmp_path):
    count = 'git diff --name-only "$FACTORYOPS_BASE_SHA...$FACTORYOPS_HEAD_SHA" | wc -l'
    plain.configure(budgets={"new_files": count, "wordy": "echo none"})
    with plain.branch("work"):
        plain.git("mv", "notes.txt", "moved.txt")
        plain.write("requirements.txt", "httpx \n")

    for number, (name, (fields, code)) in enumerate(BREACHES.items()):
        item = desk.ready(f"T-{number}", **fields)
        entry = desk.land(item, "work")
        (tmp_path / "task.json").write_text(json.dumps(contract(**fields)))
        status, local = plain.cli_json("work", "check-diff", tmp_path / "task.json")

        assert world.outcome(entry) == f"rejected: {code}", name
        assert (status, codes(local["findings"])) == (1, [code]), name
        assert statuses(local["verdicts"]) == statuses(entry["verdicts"]), name
        assert desk.show(item)["reason"] == entry["reason"]
        assert desk.act(item, "claim").json()["previous"]["rejection"]["entry"] == entry["id"]


def test_a_branch_must_contain_the_contracts_base(world, desk, plain):
    plain.file_branch("old")
    with plain.on_main():
        plain.write("newer.txt", "")
    item = desk.ready(base_repo_revision=plain.tip())

    assert world.outcome(desk.land(item, "old")) == "rejected: out_of_scope"
    assert world.outcome(desk.land(item, plain.file_branch("new"))) == "landed"


@pytest.mark.parametrize(
    "text",
    ["test coverage > 80%", "# by hand", "git history is clean", "no-such-program --all | cat"],
)
def test_a_test_that_cannot_run_never_passes_until_the_config_maps_it(
    world, desk, plain, tmp_path, text
):
    item = desk.ready(required_tests=[text])
    (tmp_path / "task.json").write_text(json.dumps(contract(required_tests=[text])))
    status, flagged = plain.cli_json("work", "preflight", tmp_path / "task.json")
    assert (status, codes(flagged["findings"])) == (1, ["unrunnable_test"])

    entry = desk.land(item, plain.file_branch("docs"))
    assert (entry["ended_at"], entry["reason"]["code"]) == (None, "unavailable")

    plain.configure(tests={text: "test -f docs.txt"})
    world.pass_time()
    assert desk.state(item) == "landed"
    assert plain.cli("work", "preflight", tmp_path / "task.json").returncode == 0


def test_a_drizzle_migration_is_in_scope_under_any_number_with_its_metadata(world, drizzle):
    shop = drizzle()
    desk = Desk(world, shop)
    item = desk.ready(allowed_change_scope={"paths": ["src/schema.ts", "drizzle/0009_posts.sql"]})

    assert world.outcome(desk.land(item, shop.table_branch("posts"))) == "landed"


@pytest.mark.parametrize("how", ["cancelled", "superseded"])
def test_cancelled_or_revised_work_never_lands(world, desk, plain, how):
    item = desk.ready()
    entry = desk.hand_in(item, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")

    desk.act(item, "cancel", desk.lead) if how == "cancelled" else desk.add(
        contract(task_revision=2)
    )
    world.settle()

    assert (world.entry(entry)["state"], "docs.txt" in plain.files()) == (how, False)
    assert desk.state(item) == ("cancelled" if how == "cancelled" else "ready")
    assert code_of(world.agent.post(f"entries/{entry}/retry/")) == (409, "lease_lost")
    stranger, disguise = Caller("stranger", "agent"), plain.file_branch("disguise", start="docs")
    refusal = "cancelled_work" if how == "cancelled" else "work_item_required"
    assert code_of(desk.submit(disguise, stranger)) == (422, refusal)


def test_once_the_push_has_begun_it_is_too_late_to_cancel_or_revise(world, desk, plain):
    item = desk.ready()
    entry = desk.hand_in(item, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")
    with claims.claim(entry, Step.LAND).writing() as row:
        transitions.move(row, State.LANDING)

    for answer in (desk.act(item, "cancel", desk.lead), desk.send(contract(task_revision=2))):
        assert code_of(answer) == (409, "already_landing")
    world.pass_time()
    assert (desk.state(item), desk.show(item)["task_revision"]) == ("landed", 1)


def test_a_repeated_submission_is_the_same_entry_and_a_retry_keeps_the_contract(world, desk, plain):
    item = desk.ready(forbidden_change_scope={"paths": ["docs.txt"]})
    entry = desk.hand_in(item, plain.file_branch("docs"))
    assert desk.submit("docs", work_item=item, fence=1).json()["id"] == entry
    world.settle()

    again = world.agent.post(f"entries/{entry}/retry/").json()
    assert (again["work_item"], desk.state(item)) == (item, "submitted")
    world.settle()

    assert world.outcome(again["id"]) == "rejected: out_of_scope"


def test_an_agent_cannot_avoid_its_contract(world, desk, plain):
    item = desk.ready()
    plain.file_branch("docs")
    plain.git("push", "origin", "main:refs/heads/empty")
    fence = desk.claim(item)

    assert code_of(desk.submit("docs")) == (422, "work_item_required")
    assert code_of(desk.submit("docs", work_item=item)) == (400, "invalid")
    assert code_of(desk.submit("empty", work_item=item, fence=fence)) == (422, "nothing_to_land")
    desk.act(item, "release", fence=fence)
    assert code_of(desk.submit("docs")) == (422, "work_item_required")

    desk.land(item, "docs")
    assert desk.submit(plain.file_branch("free")).status_code == 201


def test_a_repository_can_require_a_work_item(world, desk, plain):
    plain.configure(queue={"require_work_item": True})

    assert code_of(desk.submit(plain.file_branch("docs"), desk.lead)) == (422, "work_item_required")
    assert desk.submit("docs", world.admin).status_code == 201


def test_a_stacked_branch_cannot_carry_another_item_past_its_contract(world, desk, plain):
    lower, upper = desk.ready("A", required_tests=["by hand"]), desk.ready("B")
    desk.land(lower, plain.file_branch("a"))
    world.pass_time()
    world.pass_time()
    entry = desk.land(upper, plain.file_branch("b", start="a"))["id"]
    assert (world.outcome(entry), "a.txt" in plain.files()) == ("waiting: held", False)

    plain.configure(tests={"by hand": "test -f a.txt"})
    world.pass_time()

    assert [desk.state(lower), desk.state(upper)] == ["landed", "landed"]
    assert world.story(WorkItem.objects.get(pk=lower).entries.get().pk)[-2:] == [
        "landing",
        "landed",
    ]


def test_work_cancelled_at_the_last_moment_does_not_land_beneath_another_item(world, desk, plain):
    lower, upper = desk.ready("A"), desk.ready("B")
    desk.call_back(lower, desk.claim(lower), 1, commit=plain.tip(plain.file_branch("a"))[:8])
    entry = desk.hand_in(upper, plain.file_branch("b", start="a"))
    world.step(entry, "stage", "verify")

    desk.act(lower, "cancel", desk.lead)
    world.settle()

    assert (world.outcome(entry), "a.txt" in plain.files()) == ("rejected: cancelled_work", False)
    assert code_of(desk.submit("b", work_item=upper, fence=desk.claim(upper))) == (
        422,
        "cancelled_work",
    )
