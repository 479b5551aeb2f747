"""Scratch databases: for MySQL, for a project's own commands, and where history does not replay."""

import pytest

from queues.engine.proof.binaries import mariadb_folder
from tests.support.projects import SCHEMA

needs_mariadb = pytest.mark.skipif(not mariadb_folder(), reason="MariaDB is not installed")
QUERY = """node -e '
const client = new (require("pg").Client)(process.env.DATABASE_URL);
client.connect().then(() => client.query(process.argv[1])).then(() => client.end())' """


def sql_project(project, first, **table):
    with project.on_main():
        project.write("db/001_start.sql", first)
        project.write("roles.sql", "CREATE ROLE app;")
        project.write("dump.sql", "CREATE TABLE users (id int);")
    table = {"kind": "sql", "directory": "db", "dialect": "postgresql", **table}
    project.configure(namespaces={"db": table})
    return lambda name, sql: project.file_branch(name, f"db/002_{name}.sql", sql)


@needs_mariadb
def test_mysql_is_proved_on_mariadb(world, drizzle):
    logs = 'import { serial } from "drizzle-orm/mysql-core";\n'
    logs += 'export const logs = table("logs", { id: serial("id").primaryKey() });\n'
    shop = drizzle("mysql", schema=logs)
    shop.column_branch("bio")
    with shop.branch("unmade"):
        shop.add_table("posts")
        shop.generate("unmade", sql="SELECT 1;")

    first, second = world.land(shop, "bio", "unmade")

    assert world.outcomes([first, second]) == ["landed", "rejected: missing_migration"]
    assert (first["proofs"][0]["status"], "MariaDB 1" in first["proofs"][0]["detail"]) == (
        "passed",
        True,
    )


@needs_mariadb
def test_on_mariadb_a_rename_loses_nothing_and_a_drop_is_seen(drizzle):
    shop = drizzle("mysql")
    shop.replace(SCHEMA, 'name: text("name")', 'name: text("full_name")')
    path = shop.custom("rename", "ALTER TABLE `users` RENAME COLUMN `name` TO `full_name`;")
    assert shop.cli("repair").returncode == 0

    def losses():
        findings = shop.cli_json("check", "--base=main")[1]["findings"]
        return [one["message"] for one in findings if one["code"] == "data_loss"]

    assert losses() == []
    shop.write(path, "ALTER TABLE users DROP name; ALTER TABLE users ADD full_name text;")
    assert losses() == ["The branch drops column users.name, as it did on its own base."]


@needs_mariadb
@pytest.mark.long
def test_numbered_sql_for_mysql(world, plain):
    branch = sql_project(plain, "CREATE TABLE t (a text); CREATE USER app;", dialect="mysql")
    add = "ALTER TABLE t ADD b text DEFAULT ';'; -- ;"
    foreign = "CREATE TABLE u (a text) COLLATE utf8mb4_9999_unknown;"

    entries = world.land(plain, branch("a", add), branch("b", add), branch("c", foreign))

    assert world.outcomes(entries) == ["landed", "rejected: migration_failed", "landed"]
    assert [entries[at]["proofs"][0]["status"] for at in (0, 2)] == ["passed", "not_run"]


def test_verify_gets_a_scratch_database_with_the_bootstrap_in_it(world, drizzle):
    shop = drizzle("postgresql")
    with shop.on_main():
        shop.write("roles.sql", "CREATE ROLE app;")
    command = f"{QUERY} 'CREATE TABLE t (); GRANT ALL ON t TO app'"
    table = {"kind": "drizzle", "bootstrap": "roles.sql"}
    queue = {"database": "postgresql", "verify": [command, command, "test ! -e broken.txt"]}
    shop.configure(queue=queue, namespaces={"db": table})

    entries = world.land(shop, shop.file_branch("work"), shop.file_branch("broken"))

    assert world.outcomes(entries) == ["landed", "rejected: verify_failed"]
    assert "`test ! -e broken.txt` exited with status 1" in entries[1]["reason"]["message"]


@pytest.mark.long
def test_the_projects_own_command_migrates(world, drizzle):
    shop = drizzle("postgresql")
    config = shop.read("drizzle.config.ts").replace(
        "};", "dbCredentials: { url: process.env.DATABASE_URL } };"
    )
    with shop.on_main():
        shop.write("drizzle.config.ts", config)
    command = f"{QUERY} 'CREATE SCHEMA IF NOT EXISTS own' && npx drizzle-kit migrate"
    shop.configure(namespaces={"db": {"kind": "drizzle", "migrate": command}})
    for name in ("a", "b"):
        with shop.branch(name):
            shop.custom(name, "CREATE FUNCTION own.f() RETURNS int LANGUAGE sql AS 'SELECT 1';")

    entries = world.land(shop, "a", "b")

    assert world.outcomes(entries) == ["landed", "rejected: migration_failed"]
    assert entries[0]["proofs"][0]["status"] == "passed"


def test_its_own_command_sees_the_targets_folder_and_then_the_candidates(world, plain):
    script = "import os, sqlite3; db = sqlite3.connect(os.environ['DATABASE_URL'], uri=True)\n"
    script += "print('sees', sorted(os.listdir('db')))\n"
    script += "done = db.execute('PRAGMA user_version').fetchone()[0]\n"
    script += (
        "for name in sorted(os.listdir('db'))[done:]: db.executescript(open(f'db/{name}').read())\n"
    )
    script += "db.execute(f'PRAGMA user_version = {len(os.listdir(\"db\"))}')\n"
    with plain.on_main():
        plain.write("migrate.py", script)
    branch = sql_project(
        plain, "CREATE TABLE t (a);", dialect="sqlite", migrate="python3 migrate.py"
    )

    entries = world.land(plain, *(branch(name, "ALTER TABLE t ADD b;") for name in "ab"))

    assert world.outcomes(entries) == ["landed", "rejected: migration_failed"]
    (log,) = world.admin.get(f"entries/{entries[0]['id']}/logs/").json()["results"]
    assert "sees ['001_start.sql']\n\nsees ['001_start.sql', '002_a.sql']" in log["output"]

    (wipe,) = world.land(plain, plain.file_branch("c", "db/003_c.go", "DELETE FROM t;"))
    assert [finding["code"] for finding in wipe["findings"]] == ["data_loss"]


@pytest.mark.long
def test_a_history_that_fails_is_proved_weakly_and_a_namespace_can_refuse_that(world, plain):
    first = "CREATE TABLE users (id int); GRANT ALL ON users TO app;"
    branch = sql_project(plain, first, reference="dump.sql")
    (weak,) = world.land(plain, branch("a", "ALTER TABLE users ADD a int;"))
    assert (weak["state"], weak["proofs"][0]["status"]) == ("landed", "weaker")
    assert '`CREATE ROLE "app";`' in weak["proofs"][0]["detail"]

    sql_project(plain, first, reference="dump.sql", require_proof=True)
    (held,) = world.land(plain, plain.file_branch("b", "db/003_b.sql", "CREATE ROLE other;"))
    assert (world.outcome(held), "requires a full proof" in held["reason"]["message"]) == (
        "verifying: unavailable",
        True,
    )

    sql_project(plain, first, bootstrap="roles.sql", require_proof=True)
    world.pass_time()
    assert world.entry(held["id"])["proofs"][0]["status"] == "passed"
    assert world.outcome(held["id"]) == "landed"


@needs_mariadb
@pytest.mark.long
def test_where_mariadb_is_the_real_database_a_typo_is_the_authors(world, plain):
    branch = sql_project(plain, "", dialect="mariadb")

    entries = world.land(plain, branch("a", "CREAT TABLE t (a text);"))

    assert world.outcomes(entries) == ["rejected: migration_failed"]
