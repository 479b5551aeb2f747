"""Migrations that are code, judged by the tools that run them."""

import shutil

import pytest

from tests.support.folder_tools import PACKAGES
from tests.support.migrators import CodeProject, new_database

DATED = ("20200101000000", "20200202000000", "20200303000000")
MILLISECONDS = ("1577836800000", "1580601600000", "1583193600000")


@pytest.mark.parametrize(
    ("tool", "versions"),
    [
        ("knex", DATED),
        ("typeorm", MILLISECONDS),
        ("kysely", MILLISECONDS),
        ("sequelize", DATED),
        # The long one is the earlier time.
        ("node-pg-migrate", (MILLISECONDS[0], f"{DATED[1]}000", MILLISECONDS[2])),
    ],
)
def test_a_deployed_database_and_a_fresh_one_run_them_in_the_order_of_landing(
    world, tmp_path, shared_folder, postgres, tool, versions
):
    first, earlier, taken = versions
    shop, deployed = CodeProject(tmp_path / "shop", shared_folder, tool), new_database(postgres)
    shop.add_migration("init", first)
    shop.push()
    branches = [shop.migration_branch("late", earlier), shop.migration_branch("rival", taken)]
    with shop.on_main():
        shop.add_migration("tags", taken)
    shop.deploy(deployed)

    entries = world.land(shop, *branches)

    assert world.outcomes(entries) == ["landed", "landed"]
    assert [proof["status"] for entry in entries for proof in entry["proofs"]] == ["not_run"] * 2
    landed = ["init", "tags", "late", "rival"]
    assert shop.deploy(deployed) == shop.deploy(new_database(postgres)) == landed


def test_with_migrate_the_projects_own_knex_proves_them(world, tmp_path, shared_folder):
    shop = CodeProject(tmp_path / "shop", shared_folder, "knex")
    shutil.copytree(PACKAGES / "migrators", shop.path, dirs_exist_ok=True)
    shop.add_migration("init", DATED[0])
    shop.push()
    keys = {"dialect": "postgresql", "migrate": "node_modules/.bin/knex migrate:latest"}
    keys |= {"kind": "code", "directory": "migrations", "rows": "reject"}
    shop.configure(namespaces={"db": keys})
    branches = [
        shop.migration_branch("a", DATED[1], "CREATE TABLE things (name text)"),
        shop.migration_branch("b", DATED[1], "ALTER TABLE things ADD tenant int NOT NULL"),
    ]

    entries = world.land(shop, *branches)

    assert world.outcomes(entries) == ["landed", "rejected: fails_on_rows"]
    assert [proof["status"] for proof in entries[0]["proofs"]] == ["passed"]
    assert "contains null values" in entries[1]["reason"]["message"]
