"""How `prisma migrate diff` is called and judged, with a stand-in for Prisma's CLI."""

import json

import pytest

from tests.support.folder_tools import PRISMA_SCHEMA, PrismaProject
from tests.support.projects import codes, run_cli

# Records what it is given, and reports each model that asks for an index.
CLI = """
const fs = require("node:fs");
const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
const schema = fs.readdirSync("schema").map((name) => read(`schema/${name}`)).join("");
const given = [process.argv, process.env, schema, read("prisma.config.mjs")];
fs.appendFileSync(`${__dirname}/given`, JSON.stringify(given));
const indexes = [...schema.matchAll(/@@index\\(\\[(\\w+)/g)];
if (schema.includes("nonsense")) process.exit(1);
if (indexes.length) console.log("[*] Changed the `users` table");
for (const [, column] of indexes) console.log(`  [+] Added index on columns (${column})`);
process.exit(indexes.length ? 2 : 0);
"""
OWN_DATABASE = "file:the-users-own.db"


def project_with_prisma(tmp_path, provider, version, *, engine=True):
    shop = PrismaProject.start(tmp_path / "shop", provider)
    shop.write("node_modules/prisma/package.json", json.dumps({"version": version}))
    shop.write("node_modules/prisma/build/index.js", CLI)
    shop.write("node_modules/@prisma/engines/package.json", "{}")
    if engine:
        shop.write("node_modules/@prisma/engines/schema-engine-linux", "")
    with shop.on_main():
        shop.write(".gitignore", "node_modules\n")
        shop.write("package.json", json.dumps({"devDependencies": {"prisma": version}}))
    return shop


def add_index(shop, column):
    shop.replace(PRISMA_SCHEMA, "String?\n", f"String?\n  @@index([{column}])\n")


@pytest.mark.parametrize(
    ("provider", "version"),
    [("sqlite", "6.19.3"), pytest.param("postgresql", "7.10.1", marks=pytest.mark.long)],
)
def test_prisma_never_hears_of_the_users_database(tmp_path, provider, version):
    shop = project_with_prisma(tmp_path, provider, version)
    shop.replace(PRISMA_SCHEMA, "db {\n", f'db {{\n  shadowDatabaseUrl = "{OWN_DATABASE}"\n')
    shop.write("prisma.config.ts", f'export default {{ datasource: {{ url: "{OWN_DATABASE}" }} }};')

    done = run_cli("check", "--json", cwd=shop.path, env={"DATABASE_URL": OWN_DATABASE})

    assert [one["status"] for one in json.loads(done.stdout)["proofs"]] == ["passed"]
    given = shop.read("node_modules/prisma/build/given")
    assert "--from-migrations" in given
    assert OWN_DATABASE not in given


def test_a_difference_that_the_target_has_blames_nobody(tmp_path):
    shop = project_with_prisma(tmp_path, "sqlite", "7.10.1")
    with shop.on_main():
        add_index(shop, "name")
    add_index(shop, "id")

    status, told = shop.cli_json("check", "--base", "main")

    assert (status, told["proofs"][0]["status"]) == (1, "failed")
    messages = {one["severity"]: one["message"] for one in told["findings"]}
    assert "(id)" in messages["error"]
    assert "(name)" in messages["info"]
    assert "(name)" not in messages["error"]


@pytest.mark.long
def test_a_schema_that_prisma_refuses_is_the_branchs_fault(tmp_path):
    shop = project_with_prisma(tmp_path, "sqlite", "7.10.1")
    shop.write(PRISMA_SCHEMA, shop.read(PRISMA_SCHEMA) + "nonsense\n")
    assert codes(shop.cli_json("check", "--base", "main")[1]["findings"]) == ["verify_failed"]


def test_without_its_engine_prisma_is_not_run_and_the_proof_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("PRISMA_SCHEMA_ENGINE_BINARY", raising=False)
    shop = project_with_prisma(tmp_path, "sqlite", "7.10.1", engine=False)
    (proof,) = shop.cli_json("check")[1]["proofs"]
    assert proof["status"] == "weaker"
    assert "schema engine is not installed" in proof["detail"]
