"""Projects whose migrations are run by the real dbmate, Active Record and JavaScript tools."""

import itertools
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import psycopg
import pytest

from queues.engine.proof import binaries
from tests.support.folder_tools import installed
from tests.support.projects import Project

_RAKE = Path(__file__).with_name("active_record.rb")
_databases = itertools.count()


def new_database(postgres):
    """The login to an empty one."""
    name = f"migrated_{next(_databases)}"
    with psycopg.connect(**postgres, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return postgres | {"dbname": name}


def query(login, sql):
    with psycopg.connect(**login) as connection:
        return [value for (value,) in connection.execute(sql)]


def run(project, *argv, login=None, check=True):
    """libpq and node-postgres both read these variables."""
    keys = {"host": "PGHOST", "user": "PGUSER", "password": "PGPASSWORD", "dbname": "PGDATABASE"}
    env = os.environ | {keys[key]: value for key, value in (login or {}).items()}
    env["PATH"] = f"{binaries.postgres_folders()[0]}{os.pathsep}{env['PATH']}"
    done = subprocess.run(argv, cwd=project.path, env=env, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class DumpedProject(Project):
    """Each step has a database of its own, so that no branch sees another's tables."""

    def __init__(self, folder, postgres=None):
        super().__init__(folder)
        self._postgres = postgres
        self.write(".gitignore", "*.sqlite3\n")

    def fresh_database(self):
        (self.path / "app.sqlite3").unlink(missing_ok=True)
        self.login = self._postgres and new_database(self._postgres)

    def migration_branch(self, name, version, *statements, start="main"):
        with self.branch(name, start):
            self.add_migration(name, version, *statements)
            self.fresh_database()
            self.tool("migrate")
        return name

    def begin(self, version, *statements):
        self.add_migration("init", version, *statements)
        self.fresh_database()
        self.tool("migrate")
        self.push()
        return self

    def assert_dump_is_the_tools_own(self):
        """Whether a database is migrated from nothing, or loaded from the dump and migrated."""
        self.pull()
        landed = self.read(self.dump)
        for steps in (["migrate"], ["load", "migrate"]):
            self.fresh_database()
            self.tool(*steps)
            assert _without_keys(self.read(self.dump)) == _without_keys(landed), steps
            self.git("restore", self.dump)


def _without_keys(dump):
    return [
        line for line in dump.split("\n") if not line.startswith(("\\restrict", "\\unrestrict"))
    ]


class DbmateProject(DumpedProject):
    dump = "db/schema.sql"

    def __init__(self, folder, shared_folder, postgres=None):
        super().__init__(folder, postgres)
        programs = installed("migrators", shared_folder).glob("@dbmate/*/bin/dbmate")
        self._program = next(programs, None) or pytest.skip("dbmate is pinned only for Linux")

    def add_migration(self, name, version, *statements):
        sql = "".join(f"{statement};\n" for statement in statements)
        self.write(f"db/migrations/{version}_{name}.sql", f"-- migrate:up\n{sql}-- migrate:down\n")

    def tool(self, *steps):
        url = "sqlite:app.sqlite3"
        if login := self.login:
            options = urlencode({"socket": login["host"], "sslmode": "disable"})
            url = f"postgres://{login['user']}:{login['password']}@/{login['dbname']}?{options}"
        for step in (*steps, "dump"):
            run(self, self._program, "--url", url, "--no-dump-schema", step)


@cache
def _has_gem(name):
    return subprocess.run(["gem", "list", "-ie", name], capture_output=True).returncode == 0


class RailsProject(DumpedProject):
    def __init__(self, folder, postgres, dump):
        if not (shutil.which("gem") and _has_gem("activerecord")):
            pytest.skip("Active Record is not installed")
        super().__init__(folder, postgres)
        self.dump = dump

    def add_migration(self, name, version, *statements):
        body = "".join(f"    {statement}\n" for statement in statements)
        text = (
            f"class {name.title()} < ActiveRecord::Migration[6.1]\n  def change\n{body}  end\nend\n"
        )
        self.write(f"db/migrate/{version}_{name}.rb", text)

    def tool(self, *steps):
        run(self, "ruby", _RAKE, self.dump, *steps, login=self.login)


_LOG = "CREATE TABLE IF NOT EXISTS ran (id serial, name text); INSERT INTO ran (name) VALUES ('%s')"
# For each tool: a migration, the file that sets the tool up, and what Node.js runs to migrate.
CODE_TOOLS = {
    "knex": (
        'exports.up = (knex) => knex.raw("SQL");\nexports.down = async () => {};\n',
        {
            "knexfile.js": 'module.exports = { client: "pg", '
            "connection: process.env.DATABASE_URL ?? {} };"
        },
        ["node_modules/knex/bin/cli.js", "migrate:latest"],
    ),
    "sequelize": (
        'exports.up = (queryInterface) => queryInterface.sequelize.query("SQL");\n',
        {
            "config/config.js": "const { PGHOST, PGUSER, PGPASSWORD, PGDATABASE } = process.env;\n"
            'module.exports = { dialect: "postgres", host: PGHOST, username: PGUSER, '
            "password: PGPASSWORD, database: PGDATABASE };"
        },
        ["node_modules/sequelize-cli/lib/sequelize", "db:migrate"],
    ),
    "kysely": (
        'const { sql } = require("kysely");\nexports.up = (db) => sql.raw("SQL").execute(db);\n',
        {
            "migrate.mjs": """\
import fs from "node:fs/promises";
import path from "node:path";
import { FileMigrationProvider, Kysely, Migrator, PostgresDialect } from "kysely";
import pg from "pg";
const db = new Kysely({ dialect: new PostgresDialect({ pool: new pg.Pool() }) });
const migrationFolder = path.resolve("migrations");
const provider = new FileMigrationProvider({ fs, path, migrationFolder });
const { error } = await new Migrator({ db, provider }).migrateToLatest();
await db.destroy();
if (error) throw error;
"""
        },
        ["migrate.mjs"],
    ),
    "node-pg-migrate": (
        'exports.up = (pgm) => { pgm.sql("SQL"); };\n',
        {},
        ["node_modules/node-pg-migrate/bin/node-pg-migrate.js", "up"],
    ),
    "typeorm": (
        'exports.CLASS = class CLASS {\n  name = "CLASS";\n'
        '  up(queryRunner) { return queryRunner.query("SQL"); }\n};\n',
        {
            "source.js": 'const { DataSource } = require("typeorm");\n'
            'module.exports = new DataSource({ type: "postgres", '
            'migrations: ["migrations/*.js"] });'
        },
        ["node_modules/typeorm/cli.js", "migration:run", "--dataSource=source.js"],
    ),
}


class CodeProject(Project):
    """Each migration notes its name in a table, which so shows the order in which they ran."""

    def __init__(self, folder, shared_folder, tool):
        super().__init__(folder)
        self._template, files, self._arguments = CODE_TOOLS[tool]
        (self.path / "node_modules").symlink_to(installed("migrators", shared_folder))
        for path, text in (files | {".gitignore": "node_modules\n"}).items():
            self.write(path, text)

    def add_migration(self, name, version, sql=None):
        code = self._template.replace("SQL", sql or _LOG % name)
        self.write(f"migrations/{version}-{name}.js", code.replace("CLASS", name.title() + version))

    def migration_branch(self, name, version, sql=None):
        with self.branch(name):
            self.add_migration(name, version, sql)
        return name

    def deploy(self, login):
        """Migrate to main, and return the names of all that have ever run there."""
        self.pull()
        run(self, "node", *self._arguments, login=login)
        return query(login, "SELECT name FROM ran ORDER BY id")
