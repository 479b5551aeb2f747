"""A pnpm monorepo with a past goes from `init` to three landings, by what it is told alone."""

import json
import re
import subprocess
import tomllib

import pytest
import tomli_w

from factoryops.demo.shop import PROJECT
from tests.support.projects import Project, codes

DB = "packages/db"
SCHEMA = f"{DB}/schema.ts"
_FIRST_SCHEMA = """\
import { sql } from "drizzle-orm";
import { integer, pgPolicy, pgTable as table, uuid } from "drizzle-orm/pg-core";
import { TABLE } from "@shop/names";

export const users = table(TABLE, {
  id: integer("id").primaryKey(),
  owner: uuid("owner").default(sql`auth.uid()`),
}, () => [pgPolicy("own", { to: "authenticated", using: sql`true` })]);
"""
_KIT_CONFIG = """\
const { SHOP_REGION } = process.env;
if (!SHOP_REGION) throw new Error("The environment variable SHOP_REGION is not set");
export default { dialect: "postgresql", schema: "./schema.ts", out: "./drizzle" };
"""


class Monorepo(Project):
    def build(self):
        tools = json.loads((PROJECT / "package.json").read_text())
        needs = {"drizzle-kit": tools["devDependencies"]["drizzle-kit"], **tools["dependencies"]}
        names = {"name": "@shop/names", "main": "dist/index.js"}
        names["scripts"] = {"build": "mkdir -p dist && cp names.js dist/index.js"}
        for path, text in {
            ".gitignore": "node_modules\ndist\n",
            "package.json": '{"private": true}',
            "pnpm-workspace.yaml": "packages: [packages/*]\n",
            "packages/names/package.json": json.dumps(names),
            "packages/names/names.js": 'exports.TABLE = "users";\n',
            f"{DB}/package.json": json.dumps(
                {"name": "db", "dependencies": needs | {"@shop/names": "workspace:*"}}
            ),
            f"{DB}/drizzle.config.ts": _KIT_CONFIG,
            SCHEMA: _FIRST_SCHEMA,
        }.items():
            self.write(path, text)
        for arguments in (["install", "--ignore-scripts"], ["-r", "build"]):
            subprocess.run(["npx", "--yes", "pnpm@10", *arguments], cwd=self.path, check=True)
        self.generate("init", cwd=DB)
        for name in ("posts", "likes", "tags"):
            self.add_migration(name)
        with self.json(f"{DB}/drizzle/meta/0002_snapshot.json") as fork:
            fork["prevId"] = json.loads(self.read(f"{DB}/drizzle/meta/0000_snapshot.json"))["id"]
        self.remove(f"{DB}/drizzle/meta/0003_snapshot.json")
        self.push()

    def kit(self, *arguments, cwd=DB):
        argv = ["env", "SHOP_REGION=north", "node", "node_modules/drizzle-kit/bin.cjs", *arguments]
        return subprocess.run(
            argv, cwd=self.path / cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def add_migration(self, name):
        self.add_table(name, SCHEMA)
        self.generate(name, cwd=DB)

    def set_keys(self, queue=(), db=()):
        config = tomllib.loads(self.read(".factoryops.toml"))
        config["queue"].update(queue)
        config["namespaces"][f"{DB}/drizzle"].update(db)
        self.write(".factoryops.toml", tomli_w.dumps(config))

    def do_as_told(self, hint):
        if told := re.search(r"`((?:env|prepare) = [^`]*)`", hint):
            self.set_keys(queue=tomllib.loads(told[1]))
        elif told := re.search(r"`bootstrap` .*: `(CREATE [^`]*)`", hint):
            with (self.path / DB / "platform.sql").open("a") as file:
                print(told[1], file=file)
            self.set_keys(db={"bootstrap": "platform.sql"})
        else:
            assert "`factoryops repair`" in hint, hint
            assert self.cli("repair").returncode == 0


@pytest.mark.long
def test_from_init_to_three_colliding_branches_landed(world, tmp_path):
    shop = Monorepo(tmp_path / "shop")
    shop.build()
    assert "Run `factoryops check`" in shop.cli("init").stdout
    told = []

    # First in the checkout, until it passes there.
    while (checked := shop.cli_json("check"))[0]:
        errors = [one for one in checked[1]["findings"] if one["severity"] == "error"]
        told.append(errors[-1]["hint"])
        assert len(told) < 8, told
        shop.do_as_told(told[-1])
    shop.push()
    # Then on the server, which has built nothing.
    world.register(shop)
    while faults := [
        c
        for c in world.admin.post("repositories/shop/doctor/").json()["checks"]
        if c["status"] in ("error", "warning")
        and not c["detail"].startswith("Nothing is verified")
        and c["name"] != "limits"
    ]:
        told.append(faults[0]["hint"])
        assert len(told) < 8, (told, faults)
        shop.do_as_told(told[-1])
        shop.push()
    for name in "abc":
        with shop.branch(name):
            shop.add_migration(name)
    entries = world.land(shop, *"abc")

    assert world.outcomes(entries) == ["landed"] * 3
    assert {entry["proofs"][0]["status"] for entry in entries} == {"passed"}
    assert shop.tags(path=f"{DB}/drizzle/meta/_journal.json")[4:] == ["0004_a", "0005_b", "0006_c"]
    shop.assert_kit_is_content(cwd=DB)
    assert codes(shop.cli_json("check", "--static")[1]["findings"]) == []
    for word in (
        "SHOP_REGION",
        "CREATE SCHEMA",
        "CREATE FUNCTION",
        "CREATE ROLE",
        "repair",
        "prepare",
    ):
        assert any(word in hint for hint in told), (word, told)
