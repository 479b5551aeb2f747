"""The layout of drizzle-kit 1.0, judged by the real tool."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.folder_tools import Drizzle1Project, names_of
from tests.support.projects import SCHEMA, codes

DIALECTS = [pytest.param("postgresql", marks=pytest.mark.long), "sqlite"]
ALL_LONG = [pytest.param(one, marks=pytest.mark.long) for one in ("postgresql", "sqlite")]
RENAME = [
    {
        "type": "rename",
        "kind": "column",
        "from": ["public", "users", "name"],
        "to": ["public", "users", "full_name"],
    }
]


@pytest.fixture
def start(tmp_path, shared_folder):
    def make(dialect="sqlite", **options):
        return Drizzle1Project.start(tmp_path / dialect, shared_folder, dialect, **options)

    return make


def snapshot_of(sql_path):
    return str(Path(sql_path).with_name("snapshot.json"))


def rename_name(shop):
    shop.replace(SCHEMA, 'name: text("name")', 'fullName: text("full_name")')
    return shop.generate("rename", f"--hints={json.dumps(RENAME)}")


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
@pytest.mark.long
def test_a_rename_and_a_backfill_land_byte_for_byte_behind_a_later_branch(world, start, dialect):
    shop = start(dialect)
    backfill = "UPDATE users SET full_name = '100% é' WHERE full_name IS NULL;\r\n"
    with shop.branch("rework"):
        renamed = rename_name(shop)
        authored = [shop.read(renamed), shop.read(snapshot_of(renamed))]
        shop.custom("zfill", backfill)

    entries = world.land(shop, shop.table_branch("posts"), "rework")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert [one["status"] for one in entries[1]["proofs"]] == ["passed"]
    tags = shop.tags()
    assert names_of(tags) == ["init", "posts", "rename", "zfill"]
    files = ("migration.sql", "snapshot.json")
    assert [shop.show(f"drizzle/{tags[2]}/{file}").decode() for file in files] == authored
    assert shop.show(f"drizzle/{tags[3]}/migration.sql") == backfill.encode()
    shop.assert_kit_is_content()


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.long
def test_repair_restores_the_last_snapshot_with_its_rename(start, dialect):
    shop = start(dialect)
    path = snapshot_of(rename_name(shop))
    lost = json.loads(shop.read(path))
    shop.remove(path)
    assert codes(shop.cli_json("check", "--static")[1]["findings"]) == ["missing_snapshot"]

    assert shop.cli_json("repair")[1]["written"] == [path]

    assert json.loads(shop.read(path)) | {"id": ""} == lost | {"id": ""}


@pytest.mark.parametrize("dialect", ALL_LONG)
def test_first_migrations_on_two_branches_both_land(world, start, dialect):
    shop = start(dialect, is_empty=True)
    with shop.on_main():
        shop.write(SCHEMA, shop.read(SCHEMA).partition("\n")[0] + "\n")

    entries = world.land(shop, shop.table_branch("posts"), shop.table_branch("likes"))

    assert world.outcomes(entries) == ["landed", "landed"]
    assert names_of(shop.tags()) == ["posts", "likes"]
    shop.assert_kit_is_content()


@pytest.mark.parametrize("dialect", ALL_LONG)
def test_forks_stacks_and_merge_snapshots_land(world, start, dialect):
    shop = start(dialect)
    branches = [shop.column_branch("age"), shop.column_branch("mail"), shop.table_branch("posts")]
    branches.append(shop.table_branch("likes", start="posts"))
    assert world.outcomes(world.land(shop, *branches)) == ["landed"] * 4
    shop.assert_kit_is_content()

    entries = world.land(shop, shop.table_branch("tags"), shop.table_branch("votes"))

    assert world.outcomes(entries) == ["landed"] * 2
    assert names_of(shop.tags())[1:] == [*branches, "tags", "votes"]
    shop.assert_kit_is_content()
    status, told = shop.cli_json("check")
    assert (status, told["findings"], told["proofs"][0]["status"]) == (0, [], "passed")


@pytest.mark.parametrize("dialect", ALL_LONG)
def test_the_proof_rejects_what_the_merge_or_the_author_breaks(world, start, dialect):
    shop = start(dialect)
    shop.column_branch("age")
    with shop.branch("again"):
        shop.custom("again", "ALTER TABLE users ADD age integer;")
    with shop.branch("unmigrated"):
        shop.add_table("posts")
    with shop.branch("forgotten"):
        shop.add_table("likes")
        shop.generate("likes")
        shop.replace(SCHEMA, '  name: text("name"),\n', "")

    entries = world.land(shop, "age", "again", "unmigrated", "forgotten")

    assert world.outcomes(entries) == [
        "landed",
        "rejected: migration_failed",
        *["rejected: missing_migration"] * 2,
    ]


@pytest.mark.long
def test_a_rebuild_that_would_lose_the_targets_column_is_rejected(world, start):
    shop = start()
    with shop.branch("required"):
        shop.replace(SCHEMA, 'id").primaryKey()', 'id").primaryKey({ autoIncrement: true })')
        shop.generate("required")

    entries = world.land(shop, shop.column_branch("age"), "required")

    assert world.outcomes(entries) == ["landed", "rejected: data_loss"]


@pytest.mark.parametrize("dialect", ALL_LONG)
def test_a_stale_snapshot_is_rewritten_and_its_rename_kept(world, start, dialect):
    shop = start(dialect)
    with shop.branch("by_hand"):
        shop.replace(SCHEMA, 'name: text("name")', 'fullName: text("full_name")')
        shop.custom("by_hand", "ALTER TABLE users RENAME name TO full_name;")
    status, told = shop.cli_json("check", "--base", "main")
    assert (status, codes(told["findings"])) == (1, ["snapshot_mismatch"])

    entries = world.land(shop, shop.table_branch("posts"), "by_hand")

    assert world.outcomes(entries) == ["landed", "landed"]
    written = json.loads(shop.show(f"drizzle/{shop.tags()[-1]}/snapshot.json"))
    renames = written.get("renames") or [delta["op"] for delta in written["deltas"]]
    assert renames in (["rename"], ["users.name->users.full_name"])
    shop.assert_kit_is_content()


@pytest.mark.long
def test_restack_moves_a_future_stamp_and_rewrites_the_bundle(start):
    shop = start(kit='driver: "expo"')
    with shop.branch("likes"):
        shop.add_table("likes")
        folder = (shop.path / shop.generate("likes")).parent
        shutil.move(folder, folder.with_name("20990101000000_likes"))
    with shop.on_main():
        shop.add_table("posts")
        shop.generate("posts")
    shop.git("switch", "likes")

    status, told = shop.cli_json("restack", "--onto", "main")

    assert status == 0, told
    shop.git("push", "origin", "HEAD:main")
    tags, bundle = shop.tags(), shop.read("drizzle/migrations.js")
    assert names_of(tags) == ["init", "posts", "likes"]
    assert tags[-1] < "2099"
    assert sorted(tags, key=bundle.index) == tags
    shop.assert_kit_is_content()


@pytest.mark.long
def test_a_target_that_the_tool_refuses_blames_no_branch(world, start):
    shop = start("postgresql")
    first = Path(f"drizzle/{shop.tags()[0]}")
    with shop.on_main():
        shop.custom("second", "SELECT 1;")
    shop.table_branch("posts")
    with shop.on_main():
        shutil.rmtree(shop.path / first)

    assert world.outcomes(world.land(shop, "posts")) == ["waiting: target_broken"]


@pytest.mark.parametrize("dialect", ALL_LONG)
def test_a_conversion_lands_and_older_branches_are_told_what_to_do(
    world, drizzle, shared_folder, dialect
):
    old = drizzle(dialect)
    old.table_branch("posts")
    with old.branch("code_only"):
        old.write(SCHEMA, "// People.\n" + old.read(SCHEMA))
    new = Drizzle1Project.__new__(Drizzle1Project)
    vars(new).update(vars(old))
    with new.branch("convert"):
        new.use_version_1(shared_folder)
        assert new.kit("up")["status"] == "ok"

    entries = world.land(new, "convert") + world.land(new, "posts", "code_only")

    assert world.outcomes(entries) == ["landed", "rejected: conflict", "landed"]
    proofs = {one["namespace"]: one["status"] for one in entries[0]["proofs"]}
    assert proofs == {"drizzle": "passed", "package-lock.json": "passed"}
    assert "drizzle-kit generate" in entries[1]["reason"]["hint"]
    assert not any("meta/" in path for path in new.files())
    new.assert_kit_is_content()


DEMANDING_CONFIG = """\
import { folder } from "./settings";
import { dialect } from "@/dialect";

const schema = await Promise.resolve("./src/schema.ts");
export default { dialect, schema, out: folder };
"""


def test_a_config_may_import_a_project_file_use_an_alias_and_await(world, start):
    shop = start()
    with shop.on_main():
        shop.remove("drizzle.config.ts")
        shop.write("db/drizzle.config.ts", DEMANDING_CONFIG)
        shop.write("db/settings.ts", 'export const folder: string = "./drizzle";\n')
        shop.write("db/lib/dialect.ts", 'export const dialect = "sqlite" as const;\n')
        shop.write("db/tsconfig.json", '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}}}')
    with shop.branch("posts"):
        shop.add_table("posts")
        shop.generate("posts", "--config=db/drizzle.config.ts")

    (entry,) = world.land(shop, "posts")

    assert world.outcome(entry) == "landed", entry["reason"]
    assert [one["status"] for one in entry["proofs"]] == ["passed"]
    assert not [path for path in shop.files() if ".factoryops-" in path]


@pytest.mark.long
@pytest.mark.parametrize(
    ("ending", "start_of_file"),
    [
        ("js", "await null;\nexport default"),
        ("mts", "await null;\nexport default"),
        ("cjs", "module.exports ="),
    ],
)
def test_a_config_is_loaded_as_its_ending_asks(start, ending, start_of_file):
    shop = start()
    config = shop.read("drizzle.config.ts").replace("export default", start_of_file)
    shop.remove("drizzle.config.ts")
    shop.write(f"drizzle.config.{ending}", config)

    status, report = shop.cli_json("check")

    assert (status, report["proofs"][0]["status"]) == (0, "passed"), report
