"""Each kind's own tool and the queue, on populated tables."""

import pytest

from queues.engine.proof import binaries, extensions
from tests.support.folder_tools import PrismaProject
from tests.support.projects import SCHEMA, codes
from tests.support.python_tools import AlembicProject, DjangoProject


def warnings(entry):
    return codes(entry["findings"], "warning")


def status(entry):
    return entry["proofs"][0]["status"]


def test_drizzle_after_init_rejects_a_new_required_column_and_warns_of_a_lock(world, drizzle):
    shop = drizzle("postgresql")
    with shop.on_main():
        assert shop.cli("init").returncode == 0
        assert 'rows = "reject"' in shop.read(".factoryops.toml")
    with shop.branch("tenant"):
        shop.replace(SCHEMA, "  city:", '  tenant: integer("tenant").notNull(),\n  city:')
        shop.generate("tenant")
    with shop.branch("index"):
        shop.custom("index", "CREATE INDEX by_city ON users (city);")

    tenant, index = world.land(shop, "tenant", "index")

    assert world.outcomes([tenant, index]) == ["rejected: fails_on_rows", "landed"]
    assert 'ADD COLUMN "tenant" integer NOT NULL' in tenant["reason"]["message"]
    assert "default" in tenant["reason"]["hint"]
    assert (status(index), warnings(index)) == ("passed", ["lock_hazard"])


def test_drizzle_warns_of_two_migrations_that_fail_when_deployed_together(world, drizzle):
    shop = drizzle("postgresql")
    with shop.on_main():
        shop.custom("mood", "CREATE TYPE mood AS ENUM ('sad');")
        shop.custom("glad", "ALTER TYPE mood ADD VALUE 'glad';")
    with shop.branch("use"):
        shop.custom("use", "SELECT 'glad'::mood;")

    (entry,) = world.land(shop, "use")

    assert (entry["state"], warnings(entry)) == ("landed", ["migration_failed"])
    assert "It works once 0002_glad is deployed" in str(entry["findings"])


def test_drizzles_rebuild_wipes_the_children_where_the_driver_enforces_foreign_keys(drizzle):
    posts = 'export const posts = table("posts", { user: integer("user")'
    posts += '.references(() => users.id, { onDelete: "cascade" }) });\n'
    shop = drizzle("sqlite", schema=posts)
    shop.replace(SCHEMA, 'text("name")', 'text("name").default("anonymous")')
    assert "DROP TABLE `users`" in shop.read(shop.generate("default"))
    with shop.json("package.json") as manifest:
        manifest["optionalDependencies"] = {"better-sqlite3": "12"}

    findings = shop.cli_json("check", "--base=main")[1]["findings"]

    (loss,) = (one for one in findings if one["code"] == "data_loss")
    assert ("posts loses" in loss["message"], "SQLite ignores" in loss["hint"]) == (True, True)


def test_prisma_by_default_lands_what_fails_on_rows_but_never_calls_it_passed(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", "postgresql")
    with shop.on_main():
        shop.migrate("20240102000000_mood", "CREATE TYPE mood AS ENUM ('sad');")
    for name, sql in {
        "label": "ALTER TYPE mood ADD VALUE 'glad'; CREATE TABLE t (m mood DEFAULT 'glad');",
        "unique": 'CREATE UNIQUE INDEX "users_name_key" ON "users"("name");',
    }.items():
        with shop.branch(name):
            shop.migrate(f"20240103000000_{name}", sql)

    label, unique = world.land(shop, "label", "unique")

    assert world.outcomes([label, unique]) == ["rejected: migration_failed", "landed"]
    assert (status(unique), warnings(unique)) == ("weaker", ["fails_on_rows", "lock_hazard"])


_FIELDS = "    contact = models.EmailField()\n    tags = models.JSONField(default=list)\n"
_BACKFILL = """\
    def fill(apps, editor):
        for item in apps.get_model("shop", "Item").objects.filter(note=None):
            item.tags.append(item.contact.split("@")[1])
            item.note = ""
            item.save()

    operations.insert(0, migrations.RunPython(fill))
"""


def test_django_runs_its_own_data_migration_on_the_rows(world, tmp_path):
    site = DjangoProject.start(tmp_path / "site")
    with site.on_main():
        site.write("shop/models.py", site.read("shop/models.py") + _FIELDS)
        site.remove("shop/migrations/0001_initial.py")
        site.manage("makemigrations")
    table = {"kind": "django", "directory": "shop/migrations", "rows": "reject"}
    site.configure(namespaces={"shop": table})
    with site.branch("unique"):
        site.replace("shop/models.py", "max_length=10", "max_length=10, unique=True")
        site.manage("makemigrations", "--name=unique")
    with site.branch("filled"):
        site.replace("shop/models.py", "TextField(null=True)", "TextField()")
        site.manage("makemigrations", "--name=filled", "--noinput")
        path = "shop/migrations/0002_filled.py"
        site.write(path, site.read(path) + _BACKFILL)

    unique, filled = world.land(site, "unique", "filled")

    assert world.outcomes([unique, filled]) == ["rejected: fails_on_rows", "landed"]
    assert "two rows with the same value" in unique["reason"]["message"]
    assert (status(filled), warnings(filled)) == ("passed", [])
    assert "with rows in shop_item" in filled["proofs"][0]["detail"]


def test_alembic_on_postgresql(world, tmp_path):
    site = AlembicProject.start(tmp_path / "site", url="postgresql+psycopg://localhost/app")
    site.configure(
        namespaces={"db": {"kind": "alembic", "directory": "db/versions", "rows": "reject"}}
    )
    for name, default in (("bare", None), ("given", "0")):
        with site.branch(name):
            site.add_revision(name, "aaa111", name)
            column = f'sa.Column("tenant", sa.Integer, nullable=False, server_default={default!r})'
            path = f"db/versions/{name}_{name}.py"
            site.write(path, f'{site.read(path)}    op.add_column("init", {column})\n')

    bare, given = world.land(site, "bare", "given")

    assert world.outcomes([bare, given]) == ["rejected: fails_on_rows", "landed"]
    assert "ADD COLUMN tenant INTEGER NOT NULL" in bare["reason"]["message"]
    assert (status(given), warnings(given)) == ("passed", [])


_KEYS_ON = """\
import sqlalchemy as sa
sa.event.listen(sa.Engine, "connect", lambda sqlite, _: sqlite.execute("PRAGMA foreign_keys=ON"))
"""
_CHILD = """\
    key = sa.ForeignKey("users.id", ondelete="CASCADE")
    op.create_table("users", sa.Column("id", sa.Integer, primary_key=True))
    op.create_table("posts", sa.Column("user_id", sa.Integer, key, nullable=False))
"""
_REBUILD = """\
    with op.batch_alter_table("users", recreate="always") as batch:
        batch.add_column(sa.Column("city", sa.Text))
"""


@pytest.mark.parametrize(("env", "outcome"), [(_KEYS_ON, "rejected: data_loss"), ("", "landed")])
def test_alembics_rebuild_wipes_the_children_if_foreign_keys_are_on(world, tmp_path, env, outcome):
    site = AlembicProject.start(tmp_path / "site")
    with site.on_main():
        site.write("db/env.py", env + site.read("db/env.py"))
        site.write(path := "db/versions/aaa111_init.py", site.read(path) + _CHILD)
    site.configure(
        namespaces={"db": {"kind": "alembic", "directory": "db/versions", "rows": "reject"}}
    )
    with site.branch("city"):
        site.add_revision("city", "aaa111", "city")
        site.write(path := "db/versions/city_city.py", site.read(path) + _REBUILD)

    (entry,) = world.land(site, "city")

    assert world.outcome(entry) == outcome
    if env:
        assert "posts loses" in entry["reason"]["message"]
    else:
        assert "with rows in users, posts" in entry["proofs"][0]["detail"]


def numbered_sql(project, first, dialect):
    with project.on_main():
        project.write("db/1_start.sql", first)
    table = {"kind": "sql", "directory": "db", "dialect": dialect, "rows": "reject"}
    project.configure(namespaces={"db": table})
    return lambda name, sql: project.file_branch(name, f"db/2_{name}.sql", sql)


def test_mysql_itself_proves_what_mariadb_cannot_parse(world, plain, mysql_programs, monkeypatch):
    monkeypatch.setenv("FACTORYOPS_MYSQL_BIN", str(mysql_programs))
    branch = numbered_sql(plain, "CREATE TABLE t (a varchar(50), j json);", "mysql")
    own = "CREATE INDEX i ON t ((CAST(j->'$.ids' AS UNSIGNED ARRAY)));"

    entries = world.land(plain, branch("a", own), branch("b", "ALTER TABLE t ADD UNIQUE (a);"))

    assert world.outcomes(entries) == ["landed", "rejected: fails_on_rows"]
    assert (status(entries[0]), "MySQL 8" in entries[0]["proofs"][0]["detail"]) == ("passed", True)


def test_pgvector_needs_no_setting_up_and_another_extension_names_its_package(world, plain):
    stock = binaries.postgres_folders()[0]
    if not (extensions.has_extension(stock, "vector") or extensions.can_fetch_pgvector()):
        pytest.skip("there is no pgvector, and no micromamba or conda to install it with")
    first = "CREATE EXTENSION vector; CREATE TABLE t (v vector(3) NOT NULL);"
    branch = numbered_sql(plain, first, "postgresql")

    entries = world.land(
        plain,
        branch("a", "ALTER TABLE t ADD near boolean;"),
        branch("b", "CREATE EXTENSION pg_cron;"),
    )

    assert world.outcomes(entries) == ["landed", "verifying: unavailable"]
    assert status(entries[0]) == "passed"
    assert extensions.install_command(stock, "pg_cron") in entries[1]["reason"]["hint"]
