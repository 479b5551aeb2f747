"""What is refused before anything is merged, and the ways out."""

import pytest

from tests.support.projects import JOURNAL, SCHEMA, codes


def lose_snapshot(shop):
    shop.remove("drizzle/meta/0001_snapshot.json")


def lose_sql(shop):
    shop.remove("drizzle/0001_posts.sql")


def lose_entry(shop):
    shop.git("restore", JOURNAL)


def commit_markers(shop):
    shop.replace(JOURNAL, '  "entries"', '<<<<<<< HEAD\n  "entries"')


def garble_snapshot(shop):
    shop.write("drizzle/meta/0001_snapshot.json", "{")


def edit_landed_sql(shop):
    shop.write("drizzle/0000_init.sql", shop.read("drizzle/0000_init.sql") + "-- later")


def restamp_landed_entry(shop):
    with shop.json(JOURNAL) as journal:
        journal["entries"][0]["when"] -= 1


def edit_landed_snapshot(shop):
    with shop.json("drizzle/meta/0000_snapshot.json") as snapshot:
        snapshot["tables"]["users"]["columns"]["name"]["notNull"] = True


def link_sql_elsewhere(shop):
    lose_sql(shop)
    (shop.path / "drizzle/0001_posts.sql").symlink_to("../../elsewhere.sql")


def link_sql_to_json(shop):
    lose_sql(shop)
    (shop.path / "drizzle/0001_posts.sql").symlink_to("../package.json")


FAULTS = {
    lose_snapshot: ("missing_snapshot", "0001_posts"),
    lose_sql: ("entry_without_sql", "0001_posts.sql"),
    lose_entry: ("sql_without_entry", "never run"),
    commit_markers: ("unreadable_metadata", "_journal.json holds a conflict marker at line 4"),
    garble_snapshot: ("unreadable_metadata", "0001_snapshot.json is not JSON at line 1"),
    edit_landed_sql: ("history_edited", "0000_init.sql"),
    restamp_landed_entry: ("history_edited", "_journal.json"),
    edit_landed_snapshot: ("history_edited", "0000_snapshot.json"),
    link_sql_elsewhere: ("entry_without_sql", "0001_posts.sql"),
    link_sql_to_json: ("migration_failed", "0001_posts"),
}


def test_each_fault_is_refused_with_its_code_and_the_queue_goes_on(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    for fault in FAULTS:
        with shop.branch(fault.__name__):
            shop.git("restore", "--source=posts", "--", ".")
            fault(shop)

    *refused, good = world.land(shop, *(fault.__name__ for fault in FAULTS), "posts")

    for entry, (code, words) in zip(refused, FAULTS.values(), strict=True):
        assert world.outcome(entry) == f"rejected: {code}", entry["branch"]
        assert words in entry["reason"]["message"]
        assert "`" in entry["reason"]["hint"]
    assert good["state"] == "landed"
    assert shop.tags() == ["0000_init", "0001_posts"]


@pytest.mark.long
def test_the_hint_for_a_missing_snapshot_gets_the_branch_landed(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    lose_snapshot(shop)
    shop.push()
    (refused,) = world.land(shop, "posts")
    assert "`factoryops repair`" in refused["reason"]["hint"]

    assert shop.cli("repair").returncode == 0
    shop.push()

    assert world.outcomes(world.land(shop, "posts")) == ["landed"]


@pytest.mark.long
def test_a_namespace_can_have_the_queue_write_a_missing_snapshot(world, drizzle):
    shop = drizzle()
    shop.configure(namespaces={"db": {"kind": "drizzle", "missing_snapshot": "write"}})
    shop.table_branch("posts")
    lose_snapshot(shop)
    shop.push()

    assert world.outcomes(world.land(shop, "posts")) == ["landed"]
    shop.assert_kit_is_content()


def test_an_administrator_can_waive_an_edit_of_history_but_not_one_that_breaks_it(world, drizzle):
    shop = drizzle()
    with shop.branch("comment"):
        edit_landed_sql(shop)
    shop.file_branch("broken", "drizzle/0000_init.sql", "CREATE TABEL users;")
    waiver = {"by": world.admin, "waive": ["history_edited"], "reason": "Only a comment"}

    broken, comment = world.land(shop, "broken", "comment", **waiver)

    assert world.outcomes([broken, comment]) == ["rejected: migration_failed", "landed"]
    assert shop.show("drizzle/0000_init.sql").endswith(b"-- later")
    assert "history_edited" in codes(comment["findings"], "warning")


@pytest.mark.parametrize("damage", ["missing", pytest.param("stale", marks=pytest.mark.long)])
@pytest.mark.long
def test_a_repair_of_the_targets_snapshot_lands_and_is_no_edit(world, drizzle, damage):
    shop = drizzle()
    with shop.on_main():
        shop.add_column("bio")
        shop.custom("bio", "ALTER TABLE users ADD bio text;")
        if damage == "missing":
            lose_snapshot(shop)
    with shop.branch("mend"):
        assert shop.cli("repair").returncode == 0

    (entry,) = world.land(shop, "mend")

    assert entry["state"] == "landed"
    assert shop.git("diff", "--name-only", "main", "mend") == "drizzle/meta/0001_snapshot.json"
    shop.assert_kit_is_content()


def test_entries_wait_behind_an_unreadable_journal_until_a_change_mends_it(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    with shop.on_main():
        commit_markers(shop)
    with shop.branch("mend"):
        shop.git("restore", "--source=main^", JOURNAL)

    (posts,) = world.land(shop, "posts")
    assert world.outcome(posts) == "waiting: target_broken"

    assert world.outcomes(world.land(shop, "mend")) == ["landed"]
    assert world.outcome(posts["id"]) == "landed"


@pytest.mark.long
def test_a_schema_that_does_not_load_is_the_fault_of_whoever_broke_it(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    shop.table_branch("typo")
    shop.write(SCHEMA, shop.read(SCHEMA) + "export const = ;\n")
    shop.push()
    (typo,) = world.land(shop, "typo")
    with shop.on_main():
        shop.write("drizzle.config.ts", shop.read("drizzle.config.ts") + 'throw new Error("no");')

    (posts,) = world.land(shop, "posts")

    assert world.outcomes([typo, posts]) == ["rejected: verify_failed", "waiting: target_broken"]
    assert "schema.ts" in typo["reason"]["message"]


@pytest.mark.long
def test_a_config_that_hangs_is_stopped_at_the_time_limit(world, drizzle):
    shop = drizzle()
    world.land(shop, shop.table_branch("posts"))
    shop.configure(queue={"timeout": 8})
    shop.table_branch("hangs")
    shop.write("drizzle.config.ts", shop.read("drizzle.config.ts") + "while (true) {}")
    shop.push()

    assert world.outcomes(world.land(shop, "hangs")) == ["rejected: timeout"]


def test_a_conflict_that_is_more_than_an_insertion_names_file_and_lines(world, drizzle):
    shop = drizzle()
    for name in ("first", "second"):
        with shop.branch(name):
            shop.replace(SCHEMA, 'text("name"),', f'text("name"), // {name}')

    _, second = world.land(shop, "first", "second")

    assert world.outcome(second) == "rejected: conflict"
    assert "src/schema.ts (lines 5)" in second["reason"]["message"]
    assert "factoryops restack --onto origin/main" in second["reason"]["hint"]


def test_without_a_proof_the_snapshot_must_match_and_a_schema_change_needs_sql(
    world, drizzle, monkeypatch
):
    monkeypatch.setenv("FACTORYOPS_MARIADB_BIN", "/nonexistent")
    shop = drizzle("mysql")
    shop.table_branch("stale")
    shop.add_column("forgotten")
    shop.push()
    with shop.branch("bare"):
        shop.add_column("forgotten")

    entries = world.land(shop, "stale", "bare")

    assert world.outcomes(entries) == ["rejected: snapshot_mismatch", "rejected: missing_migration"]
