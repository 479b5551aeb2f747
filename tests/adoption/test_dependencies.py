"""Branches that bring a migration and a package together, under the default set-up."""

import json
import tomllib

import pytest

from tests.support.managers import NodeProject, UvProject, install_uv, long
from tests.support.projects import SCHEMA

PACKAGES = {"posts": "ms@2.1.3", "likes": "isarray@2.0.5", "tags": "inherits@2.0.4"}


@pytest.mark.parametrize("manager", ["npm", "pnpm", *long("pnpm-12")])
def test_three_branches_that_each_add_a_table_and_a_package_land(
    world, tmp_path, shared_folder, manager
):
    shop = NodeProject(tmp_path / "shop", shared_folder, manager).start_with_drizzle()
    branches = [shop.package_branch(table, package) for table, package in PACKAGES.items()]

    entries = world.land(shop, *branches)

    assert world.outcomes(entries) == ["landed"] * 3, [entry["reason"] for entry in entries]
    assert [proof["status"] for entry in entries for proof in entry["proofs"]] == ["passed"] * 6
    assert shop.tags() == ["0000_init", "0001_posts", "0002_likes", "0003_tags"]
    needed = json.loads(shop.show("package.json"))["dependencies"]
    assert list(needed) == ["drizzle-orm", "inherits", "isarray", "ms"]
    shop.assert_installs_as_locked()
    shop.assert_kit_is_content()


def test_three_branches_that_each_add_a_model_and_a_package_land_with_uv(
    world, tmp_path, shared_folder, monkeypatch
):
    install_uv(shared_folder, monkeypatch)
    shop = UvProject.start(tmp_path / "shop")
    packages = {"posts": "six", "likes": "idna", "tags": "mdurl"}
    branches = [shop.package_branch(table, package) for table, package in packages.items()]
    with shop.branch("rival"):
        shop.uv("add", "six==1.16.0")

    *entries, rival = world.land(shop, *branches, "rival")

    assert world.outcomes(entries) == ["landed"] * 3, [entry["reason"] for entry in entries]
    assert [proof["status"] for entry in entries for proof in entry["proofs"]] == ["passed"] * 6
    assert world.outcome(rival) == "rejected: conflict"
    assert "project.dependencies.six" in rival["reason"]["message"]
    assert shop.names_in("shop/migrations")[1:] == ["0002_posts", "0003_likes", "0004_tags"]
    needed = tomllib.loads(shop.show("pyproject.toml").decode())["project"]["dependencies"]
    assert [text.partition(">")[0] for text in needed[1:]] == ["idna", "mdurl", "six"]
    shop.pull()
    shop.uv("sync", "--locked")
    shop.assert_django_is_content()


@pytest.mark.parametrize("manager", long("yarn", "yarn-4", "bun"))
def test_a_table_and_a_package_land_behind_another_table(world, tmp_path, shared_folder, manager):
    shop = NodeProject(tmp_path / "shop", shared_folder, manager).start_with_drizzle()
    branches = shop.table_branch("likes"), shop.package_branch("posts", PACKAGES["posts"])

    entries = world.land(shop, *branches)

    assert world.outcomes(entries) == ["landed"] * 2, [entry["reason"] for entry in entries]
    assert shop.tags() == ["0000_init", "0001_likes", "0002_posts"]
    shop.assert_installs_as_locked()
    shop.assert_kit_is_content()


def test_a_schema_may_import_what_its_branch_has_generated(world, drizzle):
    shop = drizzle()
    with shop.on_main():
        shop.write("names/start", "export const START = 'start';\n")
        shop.write("src/names.ts", shop.read("names/start"))
    names = {
        "files": ["src/names.ts"],
        "sources": ["names"],
        "command": "cat names/* >src/names.ts",
    }
    shop.configure(namespaces={"db": {"kind": "drizzle"}, "names": {"kind": "generated", **names}})
    for name in ("posts", "tags"):
        with shop.branch(name):
            shop.write(f"names/{name}", f"export const {name.upper()} = '{name}';\n")
            parts = sorted(["names/start", f"names/{name}"])
            shop.write("src/names.ts", "".join(map(shop.read, parts)))
            shop.add_table(name)
            shop.replace(SCHEMA, f'table("{name}"', f'table(require("./names").{name.upper()}')
            shop.generate(name)

    entries = world.land(shop, "posts", "tags")

    assert world.outcomes(entries) == ["landed"] * 2, [entry["reason"] for entry in entries]
    shop.assert_kit_is_content()
