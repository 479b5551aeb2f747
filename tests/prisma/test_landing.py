"""Prisma branches in the queue and in a checkout, where Prisma's engine is not installed."""

import pytest

from tests.support.folder_tools import PRISMA_FOLDER, PRISMA_SCHEMA, PrismaProject, names_of
from tests.support.projects import codes

REBUILD = """\
PRAGMA foreign_keys=OFF;
CREATE TABLE "new_users" ("id" INTEGER PRIMARY KEY, "name" TEXT NOT NULL);
INSERT INTO "new_users" ("id", "name") SELECT "id", "name" FROM "users";
DROP TABLE "users";
ALTER TABLE "new_users" RENAME TO "users";
"""


def test_an_older_folder_moves_after_the_targets_newest_with_all_its_files(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", "postgresql")
    with shop.branch("likes"):
        shop.add_model("likes", "20240201000000")
        shop.write(f"{PRISMA_FOLDER}/20240201000000_likes/down.sql", "DROP TABLE likes;\r\n")
    with shop.on_main():
        shop.add_model("posts", "20240301000000")

    (entry,) = world.land(shop, "likes")

    assert (world.outcome(entry), entry["proofs"][0]["status"]) == ("landed", "weaker")
    assert names_of(shop.tags()) == ["init", "posts", "likes"]
    assert shop.show(f"{PRISMA_FOLDER}/{shop.tags()[-1]}/down.sql") == b"DROP TABLE likes;\r\n"


def test_first_migrations_that_both_bring_a_lock_file_both_land(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", first=None)
    with shop.branch("likes"):
        shop.add_model("likes", "01")
        shop.write(f"{PRISMA_FOLDER}/migration_lock.toml", '# Newer\nprovider = "sqlite"\n')

    entries = world.land(shop, shop.model_branch("posts", "01"), "likes")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert shop.tags() == ["01_posts", "02_likes"]
    # No SQL has ever made the table of the first model.
    assert "missing_migration" in codes(entries[1]["findings"], "info")


def test_what_would_break_a_database_is_rejected(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop")
    for name in ("rebuild", "again"):
        with shop.branch(name):
            sql = REBUILD if name == "rebuild" else "ALTER TABLE users ADD age INTEGER;"
            shop.migrate(f"20240201000000_{name}", sql)
    with shop.branch("unmigrated"):
        shop.replace(PRISMA_SCHEMA, "  name String?\n", '  name String?\n  b Int @map("born")\n')
    with shop.branch("edit"):
        shop.migrate("20240101000000_init", "SELECT 1;")
    with shop.on_main():
        shop.migrate("20240301000000_age", "ALTER TABLE users ADD age INTEGER;")

    entries = world.land(shop, "rebuild", "again", "unmigrated", "edit")

    reasons = ["data_loss", "migration_failed", "missing_migration", "history_edited"]
    assert world.outcomes(entries) == [f"rejected: {code}" for code in reasons]
    assert "users.born" in entries[2]["reason"]["message"]


def test_init_check_and_restack_keep_a_counters_style(tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", "mysql", first="21_init")
    with shop.on_main():
        assert shop.cli_json("init")[1]["namespaces"][PRISMA_FOLDER]["kind"] == "prisma"
    shop.model_branch("likes", "20240201000000")

    status, told = shop.cli_json("check", "--static", "--base", "main")
    assert (status, codes(told["findings"])) == (1, ["out_of_order"])
    status, told = shop.cli_json("restack", "--onto", "main")

    assert (status, told["proofs"][0]["status"]) == (0, "not_run")
    assert (shop.path / PRISMA_FOLDER / "22_likes" / "migration.sql").exists()


@pytest.mark.long
def test_a_stacked_branch_lands_only_its_own_migration(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", first="01_init")
    shop.model_branch("posts", "02")
    with shop.branch("votes", shop.model_branch("likes", "02")):
        shop.add_model("votes", "03")

    assert world.outcomes(world.land(shop, "posts", "likes", "votes")) == ["landed"] * 3
    assert shop.tags() == ["01_init", "02_posts", "03_likes", "04_votes"]
