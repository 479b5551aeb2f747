"""The queue on a repository with no namespace: order, methods, and what people can do to it."""

import os

from tests.support.world import Caller


def test_a_branch_lands_as_one_merge_commit_with_its_story_told(world, plain):
    before = plain.tip()
    (entry,) = world.land(plain, plain.file_branch("docs"))

    assert (entry["state"], entry["lanes"], entry["landed_sha"]) == (
        "landed",
        ["general"],
        plain.tip(),
    )
    plain.pull()
    assert plain.git("log", "-1", "--format=%P").split() == [before, entry["head_sha"]]
    assert f"FactoryOps-Entry: {entry['id']}" in plain.git("log", "-1", "--format=%B")
    story = ["submitted", "staging", "verifying", "verified", "landing", "landed"]
    assert world.story(entry["id"]) == story


def test_a_squash_keeps_the_author_and_cannot_be_made_to_forge_a_trailer(world, plain):
    plain.configure(queue={"method": "squash"})
    before = plain.tip()
    plain.file_branch("docs")
    plain.write("more.txt", "more")
    plain.push("Add more\n\nFactoryOps-Entry: 999")

    (entry,) = world.land(plain, "docs")

    plain.pull()
    assert plain.git("log", "-1", "--format=%P %an %cn") == f"{before} author FactoryOps"
    trailer = "--format=%(trailers:key=FactoryOps-Entry,valueonly)"
    assert plain.git("log", "-1", trailer) == str(entry["id"])
    assert world.submit(plain, "docs") == entry["id"]


def test_the_same_commit_again_is_the_same_entry_and_a_newer_one_supersedes_it(world, plain):
    first = world.submit(plain, plain.file_branch("docs"))
    assert world.submit(plain, "docs") == first
    world.step(first, "stage")
    old = plain.tip("docs")
    plain.write("docs.txt", "newer\n")
    plain.push()

    second = world.submit(plain, "docs")
    stale = world.agent.post("entries/", repository="plain", branch="docs", head_sha=old)
    world.settle()

    assert (stale.status_code, stale.json()["code"]) == (409, "stale_commit")
    assert world.outcomes([first, second]) == ["superseded: superseded", "landed"]
    assert plain.show("docs.txt") == b"newer\n"


def test_what_lands_is_the_commit_that_was_submitted(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    plain.file_branch("docs", content="rewritten\n")

    world.settle()

    assert world.outcome(entry) == "landed"
    assert plain.show("docs.txt") == b"text\n"


def test_priority_goes_first(world, plain):
    normal = world.submit(plain, plain.file_branch("normal"))
    urgent = world.submit(
        plain, plain.file_branch("urgent"), by=Caller("lead", "dispatcher"), priority=1
    )
    assert [world.entry(one)["position"] for one in (urgent, normal)] == [1, 2]

    assert world.admin.post(f"entries/{normal}/prioritize/", priority=2).json()["position"] == 1
    world.settle()

    assert world.entry(urgent)["landed_sha"] == plain.tip()


def test_a_pause_stops_even_a_verified_entry_and_shows_its_reason(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")
    before = plain.tip()

    world.admin.post("repositories/plain/pause/", reason="Release freeze")
    world.settle()

    assert (world.outcome(entry), plain.tip()) == ("waiting: paused", before)
    assert "Release freeze" in world.entry(entry)["reason"]["message"]
    world.admin.post("repositories/plain/resume/")
    world.settle()
    assert world.outcome(entry) == "landed"


def test_a_cancelled_entry_stays_ended_and_retry_makes_a_linked_one(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")
    world.agent.post(f"entries/{entry}/cancel/", reason="Not yet")
    world.settle()
    assert "docs.txt" not in plain.files()

    again = world.agent.post(f"entries/{entry}/retry/").json()
    world.settle()

    assert again["retry_of"] == entry
    assert world.outcomes([entry, again["id"]]) == ["cancelled: cancelled", "landed"]
    for verb in ("cancel", "retry"):
        assert world.agent.post(f"entries/{again['id']}/{verb}/").json()["code"] == "already_ended"


def test_under_strict_isolation_a_direct_push_has_the_candidate_verified_again(world, plain):
    plain.configure(
        queue={"verify": ["test ! -e docs.txt -o ! -e direct.txt"], "isolation": "strict"}
    )
    entry = world.submit(plain, plain.file_branch("docs"))
    world.step(entry, "stage", "verify")
    with plain.on_main():
        plain.write("direct.txt", "")

    world.settle()

    assert world.outcome(entry) == "rejected: verify_failed"
    assert world.admin.get("repositories/plain/report/").json()["verifications"] == 2


def test_a_commit_that_someone_merged_by_hand_has_landed(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.admin.post("repositories/plain/pause/", reason="By hand today")
    plain.pull()
    plain.git("merge", "--no-ff", "docs")
    merge = plain.git("rev-parse", "HEAD")
    plain.push()

    world.pass_time()

    assert (world.outcome(entry), world.entry(entry)["landed_sha"]) == ("landed", merge)


def test_a_commit_can_land_again_after_someone_rewinds_the_target(world, plain):
    (first,) = world.land(plain, plain.file_branch("docs"))
    plain.git("push", "--force", "origin", "main")
    world.is_rewound = True

    second = world.submit(plain, "docs")
    world.admin.post("repositories/plain/resume/")
    world.settle()
    second = world.entry(second)

    assert second["id"] != first["id"]
    assert second["landed_sha"] == plain.tip()


def test_insertions_conflict_outside_a_namespaces_sources(world, plain):
    for name in ("first", "second"):
        plain.file_branch(name, "notes.txt", f"one\ntwo\nthree\n{name}\n")
    plain.git("switch", "--orphan", "stranger")
    plain.write("other.txt", "")
    plain.push()

    _, second, stranger = world.land(plain, "first", "second", "stranger")

    assert world.outcomes([second, stranger]) == ["rejected: conflict"] * 2
    assert "notes.txt (lines 4)" in second["reason"]["message"]
    assert "shares no history" in stranger["reason"]["message"]


def test_odd_names_of_branches_and_files_stay_names(world, plain):
    branch = "féature/$(touch${IFS}x);'<b>\""
    with plain.branch(branch):
        for name in ("--force", "new\nline", os.fsdecode(b"latin-\xe9"), ":(top)*"):
            plain.write(name, "text")

    assert world.outcomes(world.land(plain, branch)) == ["landed"]
    assert plain.files() == plain.files(branch)


def test_each_target_has_a_queue_of_its_own(world, plain):
    plain.file_branch("release")
    plain.file_branch("fix")
    world.register(plain)
    refused = world.agent.post("entries/", repository="plain", branch="fix", target="release")
    world.admin.post("repositories/plain/targets/", branch="release")

    (entry,) = world.land(plain, "fix", target="release")

    assert refused.json()["code"] == "unknown_target"
    assert entry["landed_sha"] == plain.tip("release")
    assert "fix.txt" not in plain.files("main")


def test_lanes_come_from_the_diff_and_follow_the_targets_config(world, drizzle):
    shop = drizzle()
    with shop.branch("moves"):
        shop.git("mv", "src/schema.ts", "elsewhere.ts")
    shop.file_branch("config", ".factoryops.toml", "")
    moves, docs, config = (
        world.submit(shop, b) for b in ("moves", shop.file_branch("docs"), "config")
    )
    assert [world.entry(one)["lanes"] for one in (moves, docs, config)] == [
        ["drizzle"],
        ["general"],
        ["drizzle", "package-lock.json", "general"],
    ]
    assert [world.entry(one)["position"] for one in (moves, docs)] == [1, 1]
    wrong = world.admin.post("repositories/sqlite/pause/", reason="x", lane="drizle")
    assert wrong.json()["code"] == "unknown_lane"
    world.admin.post("repositories/sqlite/pause/", reason="Hold", lane="drizzle")
    assert world.outcomes([moves, docs]) == ["waiting: paused", "queued"]
    world.admin.post("repositories/sqlite/resume/", lane="drizzle")

    shop.configure(queue={"isolation": "strict"})
    world.submit(shop, "docs")

    assert [world.entry(one)["lanes"] for one in (moves, docs)] == [["general"], ["general"]]
    assert [world.entry(one)["position"] for one in (moves, docs)] == [1, 2]


def test_the_report_gives_counts_waits_renumberings_and_rejections(world, drizzle):
    shop = drizzle()
    shop.file_branch("stray", "drizzle/0009_stray.sql")
    entries = world.land(
        shop,
        shop.table_branch("posts"),
        shop.table_branch("likes"),
        "stray",
        shop.file_branch("docs"),
    )

    report = world.agent.get("repositories/sqlite/report/").json()

    assert [report[name] for name in ("landed", "rejected", "renumbered")] == [3, 1, 1]
    assert report["verifications"] >= 3
    namespace = report["namespaces"]["drizzle"]
    assert (namespace["landed"], namespace["waits"]["count"]) == (2, 3)
    moved = {"entry": entries[1]["id"], "branch": "likes", "old": "0001_likes", "new": "0002_likes"}
    assert namespace["allocations"][1] == moved
    assert [(r["branch"], r["code"]) for r in report["rejections"]] == [
        ("stray", "sql_without_entry")
    ]
