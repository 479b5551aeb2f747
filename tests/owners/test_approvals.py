"""Owners' approvals at landing."""

import os
from unittest import mock

import pytest
import tomli_w

from accounts.models import User
from queues.models import Candidate
from tests.support.owners import FILE, ok, person
from tests.support.work import Desk, code_of

WAITS = "waiting: needs_approval"


@pytest.fixture
def guard(registry):
    registry.post("maintainers/agent/edit/", aliases=["author@example.invalid"])

    def guard(rules, *, path=FILE, stewards=(), **approvals):
        config = tomli_w.dumps({"approvals": approvals, "owners": {"stewards": list(stewards)}})
        registry.push({path: rules, ".factoryops.toml": config, "migrations/001_start.sql": ""})
        registry.import_()

    return guard


def approve(world, entry, by):
    answer = by.post(f"entries/{entry}/approve/")
    world.settle()
    return world.outcome(entry) if answer.status_code == 200 else answer.json()["code"]


def test_an_entry_waits_for_its_owner_and_blocks_nobody(world, plain, guard):
    data, other = person("data"), person("other")
    guard("* @other\n/migrations/ @data\n", namespaces=["migrations"])
    first = world.submit(plain, plain.file_branch("first", "migrations/002_first.sql"))
    second = world.submit(plain, plain.file_branch("second", "migrations/002_second.sql"))
    (docs,) = world.land(plain, plain.file_branch("docs"))

    assert world.outcomes([first, second, docs]) == [WAITS, WAITS, "landed"]
    assert "/migrations/ (from data)" in world.entry(first)["reason"]["message"]
    assert [approve(world, second, by) for by in (other, world.admin)] == ["forbidden"] * 2
    assert (approve(world, second, data), world.outcome(first)) == ("landed", WAITS)

    assert approve(world, first, data) == "landed"
    assert world.entry(first)["allocations"][0]["new"] == "003_first"
    assert world.story(first).count("approved") == 1


def test_an_approval_is_for_one_commit(world, plain, guard):
    data = person("data")
    guard("/db/ @data\n", areas=["db"])
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    entry = world.submit(plain, plain.file_branch("work", "db/a"))
    assert approve(world, entry, data) == "waiting: paused"

    swapped = world.submit(plain, plain.file_branch("work", "db/a", "other text"))
    assert (world.outcome(swapped), approve(world, swapped, data)) == (WAITS, "waiting: paused")

    world.admin.post(f"entries/{swapped}/cancel/")
    assert world.outcome(ok(world.agent.post(f"entries/{swapped}/retry/"))) == WAITS


@pytest.mark.parametrize(
    "part", ["submitter", "author", "co-author", "earlier submitter", "holder"]
)
def test_nobody_approves_their_own_work(registry, world, plain, guard, part):
    data, lead = person("data", "admin"), person("lead")
    registry.post("maintainers/data/edit/", aliases=["data@example.invalid"])
    registry.post("maintainers/lead/edit/", aliases=["lead@example.invalid"])
    registry.push({".mailmap": "<unknown@example.invalid> <data@example.invalid>\n"})
    guard("/db/ @data\n", areas=["*"], stewards=["lead"])
    email = {"GIT_AUTHOR_EMAIL": "DATA@example.invalid"} if part == "author" else {}
    with mock.patch.dict(os.environ, email), plain.branch("work"):
        plain.write("db/a", "")
        plain.commit(
            "Pair\n\nCo-authored-by: D <data@example.invalid>" if part == "co-author" else "x"
        )
    job = {}
    if part == "earlier submitter":
        data.post(f"entries/{world.submit(plain, 'work', by=data)}/cancel/")
    elif part == "holder":
        desk = Desk(world, plain)
        desk.act(item := desk.ready(), "release", data, fence=desk.claim(item, data))
        job = {"work_item": item, "fence": desk.claim(item)}

    entry = world.submit(plain, "work", by=data if part == "submitter" else None, **job)

    assert (approve(world, entry, data), world.outcome(entry)) == ("own_work", WAITS)
    assert approve(world, entry, lead) == "landed"


def test_listing_an_address_as_a_maintainer_rules_nobody_out(registry, world, plain, guard):
    bare = person("bare")
    guard("/db/ @bare\n", areas=["db"])
    registry.post("maintainers/", handle="b@corp.invalid")
    with mock.patch.dict(os.environ, GIT_AUTHOR_EMAIL="b@corp.invalid"):
        entry = world.submit(plain, plain.file_branch("work", "db/a"))

    assert approve(world, entry, bare) == "own_work"


def test_whoever_may_have_written_it_does_not_count_until_that_is_ruled_out(
    registry, world, plain, guard
):
    owners = {name: person(name) for name in ("bare", "ada", "twin", "other", "known")}
    emails = {"ada": "ada@work", "twin": "shared@x", "other": "shared@x", "known": "known@x"}
    for name, email in emails.items():
        User.objects.filter(username=name).update(email=email)
    guard("/db/ @bare @ada @twin @other @known\n", areas=["db"])
    with mock.patch.dict(os.environ, GIT_AUTHOR_EMAIL="Ada@home"), plain.branch("work"):
        plain.write("db/a", "")
        plain.commit("Pair\n\nCo-authored-by: T <shared@x>")
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    entry = world.submit(plain, "work")

    answers = [approve(world, entry, owners[name]) for name in ("bare", "ada", "twin", "other")]
    assert answers == ["own_work"] * 4
    assert world.entry(entry)["approvals"][0]["approvers"] == ["known"]

    registry.post("maintainers/agent/edit/", aliases=["ada@home"])
    assert approve(world, entry, owners["bare"]) == "waiting: paused"
    registry.post("maintainers/agent/edit/", aliases=[])
    world.admin.post("repositories/plain/resume/")
    world.pass_time()
    assert world.outcome(entry) == WAITS, "the approval has lapsed"
    assert "bare has no email address" in world.entry(entry)["reason"]["message"]


@pytest.mark.parametrize(
    "rule", ["/db/ @ghost", "/db/ @gone", "/db/ @reader", "/db/ @travelling", "/db/", "/x/ @lead"]
)
def test_with_no_living_owner_it_falls_to_the_stewards_and_never_passes(
    registry, world, plain, guard, rule
):
    lead, _, _ = person("lead"), person("gone"), person("travelling")
    person("reader", "viewer")
    guard(f"{rule}\n", areas=["*"], stewards=["@lead"])
    registry.post("maintainers/gone/retire/", reason="Left", force=True)
    registry.post("maintainers/travelling/away/", days=9)

    (entry,) = world.land(plain, plain.file_branch("work", "db/a"))

    assert (world.outcome(entry), entry["approvals"][0]["fallback"]) == (WAITS, "stewards")
    assert [approve(world, entry["id"], by) for by in (world.admin, lead)] == [
        "forbidden",
        "landed",
    ]


@pytest.mark.parametrize("typo", [{"areas": ["/dv/"]}, {"namespaces": ["migration"]}])
def test_a_misspelt_policy_stops_everything_and_is_reported(registry, world, plain, guard, typo):
    guard("/db/ @chief\n", **typo)

    entry = world.submit(plain, plain.file_branch("docs"))

    assert (world.outcome(entry), len(registry.rot("invalid_rule"))) == (WAITS, 1)
    assert approve(world, entry, registry.chief) == "landed"


def test_a_later_rule_changes_who_approves_but_not_that_someone_must(world, plain, guard):
    data, seeder = person("data"), person("seeder")
    guard("/db/ @data\n/db/seeds/ @seeder\n", areas=["/db/"])

    entry = world.submit(plain, plain.file_branch("work", "db/seeds/a"))

    assert [approve(world, entry, by) for by in (data, seeder)] == ["forbidden", "landed"]


def test_each_gitlab_section_gets_its_count_from_a_teams_members(registry, world, plain, guard):
    one, two, lead = person("one"), person("two"), person("lead")
    registry.post("maintainers/", handle="@org/data", members=["one", "two"])
    rules = "* @lead\n[Data][2]\n/db/ @org/data\n^[Style]\n* @ghost\n"
    guard(rules, path=".gitlab/CODEOWNERS", areas=["*"])

    entry = world.submit(plain, plain.file_branch("work", "db/a"))

    assert [approve(world, entry, by) for by in (one, one, lead, two)] == [*[WAITS] * 3, "landed"]


def test_a_risky_contract_needs_the_owner_of_its_semantic_area(registry, world, plain, guard):
    billing, backend = person("billing"), person("backend")
    guard("* @backend\n", risk_tiers=["r3"])
    area = registry.post("areas/", repository="plain", name="Billing", owners=["billing"])
    desk = Desk(world, plain)
    risky = desk.ready("T-1", risk_tier="R3", semantic_owner="billing")
    nameless, calm = desk.ready("T-2", risk_tier="R3"), desk.ready("T-3", risk_tier="R1")

    entries = [desk.hand_in(i, plain.file_branch(f"b{i}")) for i in (risky, nameless, calm)]
    world.settle()

    shown = desk.show(risky)
    assert shown["areas"] == [area["id"]]
    assert {one["field"]: one["status"] for one in shown["assessment"]}["risk_tier"] == "enforced"
    assert world.outcomes(entries) == [WAITS, WAITS, "landed"]
    assert [approve(world, entries[0], by) for by in (backend, billing)] == ["forbidden", "landed"]
    assert approve(world, entries[1], backend) == "landed"


def test_approvals_are_checked_once_more_before_the_push(registry, world, plain, guard):
    data = person("data")
    guard("/db/ @data\n", areas=["/db/"])
    entry = world.submit(plain, plain.file_branch("work", "db/a"))
    ok(data.post(f"entries/{entry}/approve/"))
    world.step(entry, "stage", "verify")
    assert Candidate.objects.get().verified_at is not None

    registry.post("maintainers/data/retire/", reason="Its token leaked", force=True)
    world.settle()

    assert (world.outcome(entry), "db/a" in plain.files()) == (WAITS, False)
    assert approve(world, entry, registry.chief) == "landed"


def test_an_entry_that_waits_follows_the_targets_owners_and_policy(registry, world, plain, guard):
    person("data"), person("ops")
    guard("/db/ @data\n", areas=["/db/"])
    (entry,) = world.land(plain, plain.file_branch("work", "db/a"))

    registry.push({FILE: "/db/ @ops\n"})
    world.pass_time()
    assert "(from ops)" in world.entry(entry["id"])["reason"]["message"]

    registry.push({".factoryops.toml": "[approvals\n"})
    world.pass_time()
    assert world.outcome(entry["id"]) == WAITS

    registry.push({".factoryops.toml": ""})
    world.pass_time()
    assert world.outcome(entry["id"]) == "landed"


def test_an_edit_that_a_rename_carries_into_a_guarded_area_needs_its_owner(
    registry, world, plain, guard
):
    data = person("data")
    guard("/db/ @data\n", areas=["/db/"])
    plain.file_branch("edit", "notes.txt", "one\ntwo\nthree\nfour\n")
    with plain.on_main():
        (plain.path / "db").mkdir()
        plain.git("mv", "notes.txt", "db/notes.txt")

    (entry,) = world.land(plain, "edit")

    assert (world.outcome(entry), approve(world, entry["id"], data)) == (WAITS, "landed")


def test_another_target_has_its_own_policy_and_the_default_targets_owners(registry, world, plain):
    data = person("data")
    registry.post("maintainers/data/edit/", aliases=["data@example.invalid"])
    plain.file_branch("release", ".factoryops.toml", '[approvals]\nareas = ["*"]\n')
    registry.post("repositories/plain/targets/", branch="release")
    registry.push({FILE: "* @data\n"})

    entry = world.submit(plain, plain.file_branch("fix", start="release"), target="release")

    assert code_of(registry.chief.post(f"entries/{entry}/approve/")) == (403, "forbidden")
    assert approve(world, entry, data) == "landed"


def test_a_named_area_guards_its_namespace_and_hides_no_other(registry, world, plain, guard):
    person("data")
    guard("/db/ @data\n", areas=["db"])
    registry.post("areas/", repository="plain", name="db", namespace="migrations", owners=["data"])
    paths = ("db/a", "migrations/002_a.sql", "docs")

    entries = world.land(plain, *(plain.file_branch(f"b{n}", p) for n, p in enumerate(paths)))

    assert world.outcomes(entries) == [WAITS, WAITS, "landed"]


def test_mending_the_config_smuggles_no_migration_in(registry, world, plain, guard):
    guard("* @ghost\n", namespaces=["migrations"])
    registry.push({".factoryops.toml": "[broken"})
    with plain.branch("mend"):
        plain.write(".factoryops.toml", "")
        plain.write("migrations/002_a.sql", "")

    assert world.outcomes(world.land(plain, "mend", by=world.admin)) == [WAITS]
