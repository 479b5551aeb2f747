"""Branches that collide, and land with nobody repairing them."""

import json

import pytest

from tests.support.projects import DAY_MS, JOURNAL, SCHEMA, Project, codes, first_schema, kit_config


@pytest.mark.parametrize(
    ("dialect", "proof"),
    [
        ("postgresql", "passed"),
        ("sqlite", "passed"),
        pytest.param("mysql", "passed", marks=pytest.mark.long),
    ],
)
def test_two_branches_that_both_take_the_next_number_both_land(world, drizzle, dialect, proof):
    shop = drizzle(dialect)
    first, second = world.land(shop, shop.table_branch("posts"), shop.table_branch("likes"))

    assert world.outcomes([first, second]) == ["landed", "landed"]
    assert shop.tags() == ["0000_init", "0001_posts", "0002_likes"]
    assert second["allocations"] == [
        {"namespace": "drizzle", "old": "0001_likes", "new": "0002_likes"}
    ]
    assert [one["status"] for one in second["proofs"]] == [proof]
    assert codes(second["findings"], "warning") == ["duplicate_number"]
    shop.assert_kit_is_content()
    parents = shop.git("log", "-1", "--format=%P", "main").split()
    assert parents == [first["landed_sha"], second["head_sha"]]
    message = shop.git("log", "-1", "--format=%B", "main")
    assert "FactoryOps-Allocation: drizzle 0001_likes -> 0002_likes" in message
    assert shop.git("diff", first["landed_sha"], first["head_sha"]) == ""


def test_the_tool_runs_once_for_an_entry_and_again_if_its_result_is_lost(world, drizzle, settings):
    shop = drizzle()
    entries = world.line_up(shop, shop.table_branch("posts"))
    (left,) = settings.FACTORYOPS_HOME.glob("scratch/surveys/*")
    left.write_bytes(left.read_bytes()[:-1])
    entries += world.line_up(shop, shop.table_branch("likes"))

    world.settle()

    assert world.outcomes(entries) == ["landed", "landed"]
    logs = [world.admin.get(f"entries/{entry}/logs/").json()["results"] for entry in entries]
    assert [sum("drizzle-kit" in log["title"] for log in each) for each in logs] == [2, 1]
    assert [world.entry(entry)["proofs"][0]["status"] for entry in entries] == ["passed"] * 2


def test_a_rename_a_backfill_and_tuned_sql_land_byte_for_byte(world, drizzle):
    shop = drizzle("postgresql")
    shop.table_branch("posts")
    bodies = [
        'ALTER TABLE "users" RENAME COLUMN "name" TO "full_name";\r\n',
        "UPDATE users SET full_name = '100% é' WHERE full_name IS NULL;\n--> statement-breakpoint\n"
        "CREATE INDEX by_city ON users (lower(city));",
        "ALTER TABLE users ADD age integer;\t-- by hand\n",
    ]
    with shop.branch("rework"):
        shop.replace(SCHEMA, 'name: text("name")', 'fullName: text("full_name")')
        shop.custom("rename", bodies[0])
        assert shop.cli("repair").returncode == 0
        shop.custom("backfill", bodies[1])
        shop.add_column("age", "integer")
        shop.generate("age", sql=bodies[2])

    entries = world.land(shop, "posts", "rework")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert shop.tags()[2:] == ["0002_rename", "0003_backfill", "0004_age"]
    assert [shop.show(f"drizzle/{tag}.sql").decode() for tag in shop.tags()[2:]] == bodies
    shop.assert_kit_is_content()


@pytest.mark.parametrize("method", ["squash", pytest.param("merge", marks=pytest.mark.long)])
def test_a_branch_stacked_on_a_landed_one_lands_only_its_own_migration(world, drizzle, method):
    shop = drizzle()
    shop.configure(queue={"method": method})
    shop.table_branch("posts")
    shop.column_branch("bio")
    shop.table_branch("likes", start="bio")

    entries = world.land(shop, "posts", "bio", "likes")

    assert world.outcomes(entries) == ["landed"] * 3
    assert shop.tags() == ["0000_init", "0001_posts", "0002_bio", "0003_likes"]
    shop.assert_kit_is_content()


@pytest.mark.long
def test_a_cherry_picked_migration_does_not_land_twice(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    shop.column_branch("bio")
    with shop.branch("copy"):
        shop.git("cherry-pick", "--no-commit", "bio")
        shop.custom("fill", "UPDATE users SET bio = '';")

    *_, copy = world.land(shop, "posts", "bio", "copy")

    assert shop.tags() == ["0000_init", "0001_posts", "0002_bio", "0003_fill"]
    assert "already_landed" in codes(copy["findings"], "info")


@pytest.mark.long
def test_wrong_stamps_ids_and_a_stale_snapshot_are_settled_with_a_warning(world, drizzle):
    shop = drizzle()
    for name, shift in (("early", -DAY_MS), ("late", DAY_MS)):
        with shop.branch(name):
            shop.add_table(name)
            shop.generate(name)
            with shop.json(JOURNAL) as journal:
                journal["entries"][-1]["when"] += shift
    with shop.branch("copied"):
        shop.add_column("bio")
        shop.generate("copied")
        shop.write("drizzle/meta/0001_snapshot.json", shop.read("drizzle/meta/0000_snapshot.json"))
        shop.write("drizzle/meta/0001_snapshot.json.orig", "left by a merge tool")

    early, late, copied = world.land(shop, "early", "late", "copied")

    assert world.outcomes([early, late, copied]) == ["landed"] * 3
    assert "out_of_order" in codes(early["findings"], "warning")
    assert "future_timestamp" in codes(late["findings"], "warning")
    assert {"snapshot_fork", "snapshot_mismatch"} <= set(codes(copied["findings"], "warning"))
    assert shop.journal()[-1]["when"] < shop.journal("late")[-1]["when"] - DAY_MS / 2
    assert "drizzle/meta/0001_snapshot.json.orig" not in shop.files()
    shop.assert_kit_is_content()


def test_what_lands_is_stamped_above_a_target_that_is_a_day_ahead(world, drizzle):
    shop = drizzle()
    with shop.on_main(), shop.json(JOURNAL) as journal:
        journal["entries"][-1]["when"] += DAY_MS

    (entry,) = world.land(shop, shop.table_branch("posts"))

    assert entry["state"] == "landed"
    assert shop.journal()[1]["when"] > shop.journal()[0]["when"]


@pytest.mark.parametrize("prefix", ["timestamp", pytest.param("unix", marks=pytest.mark.long)])
@pytest.mark.long
def test_migrations_with_time_prefixes_each_keep_their_snapshot(world, drizzle, prefix):
    shop = drizzle(kit=f'migrations: {{ prefix: "{prefix}" }}')
    # Far ahead, so that the real clock cannot part one landing from the next.
    old = shop.tags()[0].partition("_")[0]
    new = {"timestamp": "20990101000000", "unix": "4070908800"}[prefix]
    with shop.on_main():
        shop.git("mv", f"drizzle/{old}_init.sql", f"drizzle/{new}_init.sql")
        shop.git("mv", f"drizzle/meta/{old}_snapshot.json", f"drizzle/meta/{new}_snapshot.json")
        shop.replace(JOURNAL, f"{old}_init", f"{new}_init")

    entries = world.land(shop, shop.table_branch("posts"), shop.table_branch("likes"))

    assert world.outcomes(entries) == ["landed", "landed"]
    prefixes = [str(int(new) + step) for step in range(3)]
    assert shop.tags() == list(
        map("_".join, zip(prefixes, ["init", "posts", "likes"], strict=True))
    )
    assert shop.journal()[-1]["when"] < shop.journal()[0]["when"] + DAY_MS
    assert {f"drizzle/meta/{one}_snapshot.json" for one in prefixes} <= set(shop.files())
    shop.assert_kit_is_content()


@pytest.mark.long
def test_old_damage_is_shown_and_blocks_nothing(world, drizzle):
    shop = drizzle()
    with shop.on_main():
        shop.custom("one", "SELECT 1;")
        shop.custom("two", "SELECT 2;")
    shop.table_branch("posts")
    with shop.on_main():
        with shop.json("drizzle/meta/0002_snapshot.json") as snapshot:
            snapshot["prevId"] = json.loads(shop.read("drizzle/meta/0001_snapshot.json"))["prevId"]
        shop.write("drizzle/0005_never_run.sql", "DROP TABLE users;")
        shop.add_column("unmigrated")
    with shop.branch("reads"):
        shop.write(SCHEMA, shop.read(SCHEMA) + "// A comment changes no table.\n")

    reads, posts = world.land(shop, "reads", "posts")

    assert world.outcomes([reads, posts]) == ["landed", "landed"]
    assert codes(reads["findings"], "info") == ["old_damage"]
    assert reads["findings"][-1]["message"].endswith(": snapshot_fork, sql_without_entry.")
    assert shop.tags()[-1] == "0006_posts"
    assert "0005_never_run" not in shop.tags()
    (told,) = [one for one in posts["findings"] if one["code"] == "missing_migration"]
    assert told["severity"] == "info"
    assert "users.unmigrated" in told["message"]


@pytest.mark.long
def test_a_formatter_is_no_fault_and_can_be_run_after_settling(world, drizzle):
    shop = drizzle()
    shop.write("format.sh", "for file in drizzle/meta/*.json; do echo >> $file; done")
    shop.push()
    shop.configure(namespaces={"db": {"kind": "drizzle", "format": "sh format.sh"}})
    shop.table_branch("posts")
    with shop.branch("likes"):
        shop.add_table("likes")
        shop.generate("likes")
        for file in shop.path.glob("drizzle/meta/*.json"):
            file.write_text(json.dumps(json.loads(file.read_text()), indent="\t", sort_keys=True))

    entries = world.land(shop, "posts", "likes")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert entries[1]["lanes"] == ["db"]
    assert shop.show("drizzle/meta/0002_snapshot.json").endswith(b"}\n")
    assert b"\t" in shop.show("drizzle/meta/0000_snapshot.json")


@pytest.mark.long
def test_a_monorepo_with_two_dialects_needs_no_config(world, tmp_path, node_modules):
    repo = Project.with_packages(tmp_path / "mono", node_modules)
    throws = 'if (!process.env.DATABASE_URL && !process.env.AUTHOR) throw new Error("no URL");\n'
    for dialect in ("sqlite", "postgresql"):
        config = kit_config(dialect, f"./schema/{dialect}.ts", f"./out/{dialect}")
        repo.write(f"apps/db/drizzle.{dialect}.config.ts", throws + config)
        repo.write(f"apps/db/schema/{dialect}.ts", first_schema(dialect))
    repo.write("apps/db/out/sqlite/migrate.ts", "// Not a migration.\n")
    repo.write("apps/db/.env", "AUTHOR=yes")
    repo.write("apps/db/.gitignore", ".env")

    def generate(name, *dialects):
        for dialect in dialects:
            repo.add_table(name, f"apps/db/schema/{dialect}.ts")
            repo.generate(name, f"--config=drizzle.{dialect}.config.ts", cwd="apps/db")

    generate("init", "sqlite", "postgresql")
    repo.push()
    with repo.branch("posts"):
        generate("posts", "sqlite")
    with repo.branch("likes"):
        generate("likes", "sqlite", "postgresql")
        repo.write("apps/db/out/sqlite/migrate.ts", "// Changed.\n")

    posts, likes = world.land(repo, "posts", "likes")

    assert posts["lanes"] == ["apps/db/out/sqlite"]
    assert [(item["namespace"], item["new"]) for item in likes["allocations"]] == [
        ("apps/db/out/postgresql", "0001_likes"),
        ("apps/db/out/sqlite", "0002_likes"),
    ]
    assert repo.show("apps/db/out/sqlite/migrate.ts") == b"// Changed.\n"


@pytest.mark.long
def test_the_bundle_for_expo_lists_the_final_numbers(world, drizzle):
    app = drizzle(kit='driver: "expo"')

    world.land(app, app.table_branch("posts"), app.table_branch("likes"))

    assert b"import m0002 from './0002_likes.sql'" in app.show("drizzle/migrations.js")


def test_two_columns_at_one_spot_and_one_import_list_extended_twice_merge(world, drizzle):
    shop = drizzle()
    for name, kind in (("score", "real"), ("photo", "blob")):
        with shop.branch(name):
            shop.replace(SCHEMA, ", text }", f", text, {kind} }}")
            shop.add_column(name, kind)
            shop.generate(name)

    assert world.outcomes(world.land(shop, "score", "photo")) == ["landed", "landed"]
    assert b"text, real, blob }" in shop.show(SCHEMA)
    shop.assert_kit_is_content()


def test_a_column_that_git_alone_would_merge_into_the_wrong_table_lands_in_its_own(world, drizzle):
    shop = drizzle()
    with shop.branch("first"):
        shop.replace(SCHEMA, "  city:", '  bio: text("bio"),\n  city:')
        shop.write(
            SCHEMA,
            shop.read(SCHEMA)
            + '\nexport const shops = table("shops", {\n  city: text("city"),\n});\n',
        )
        shop.generate("first")
    shop.column_branch("age")

    assert world.outcomes(world.land(shop, "first", "age")) == ["landed", "landed"]
    assert shop.show(SCHEMA).index(b"age:") < shop.show(SCHEMA).index(b"shops")


def test_dropping_the_last_table_lands(world, drizzle):
    shop = drizzle()
    with shop.branch("empty"):
        shop.write(SCHEMA, "export {};\n")
        shop.generate("empty")

    (entry,) = world.land(shop, "empty")

    assert entry["state"] == "landed"
    assert "data_loss" in codes(entry["findings"], "info")
    shop.assert_kit_is_content()
