"""One odd file on the target must not switch a proof off, and where it must, that is shown."""

import os

import pytest
from django.urls import reverse

from queues.models import Queue
from tests.support.browser import staff
from tests.support.folder_tools import PRISMA_FOLDER, PrismaProject
from tests.support.projects import codes
from tests.support.python_tools import AlembicProject, DjangoProject
from tests.support.trees import tree_of

NOT_SQL = "this is not sql"
TABLE = "CREATE TABLE t (a text);\n"
GREETING = f"{TABLE}INSERT INTO t VALUES ('Hello ${{name}}');\n"
FAILED = "rejected: migration_failed"


def link(project, path, target):
    """Make `path` a link to `target`, both from the repository's root."""
    file = project.path / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.symlink_to(os.path.relpath(project.path / target, file.parent))


def move_behind_link(project, path, target):
    project.write(target, project.read(path))
    project.remove(path)
    link(project, path, target)


def with_history(project, files, dialect="sqlite"):
    with project.on_main():
        for name, sql in files.items():
            project.write(f"db/{name}", sql)
    project.configure(namespaces={"db": {"kind": "sql", "directory": "db", "dialect": dialect}})


def land_sql(world, project, name, *texts):
    """A branch for each text, all from the same commit."""
    branches = [project.file_branch(f"b{at}", f"db/{name}", sql) for at, sql in enumerate(texts)]
    return world.land(project, *branches)


def statuses(entry):
    return [proof["status"] for proof in entry["proofs"]]


@pytest.mark.parametrize(
    ("dialect", "first", "sql", "second"),
    [
        ("sqlite", "1_a.sql", GREETING, "2_b.sql"),
        ("sqlite", "V1__a.sql", GREETING, "V2__b.sql"),
        ("postgresql", "1_a.sql", f"{TABLE}COMMENT ON TABLE t IS $$ ${{name}} $$;", "2_b.sql"),
        (
            "postgresql",
            "1_dump.sql",
            "\\restrict key\nSELECT pg_catalog.set_config('search_path', '', false);\n"
            "CREATE TABLE public.t (a text);\n\\unrestrict key\n",
            "2_b.sql",
        ),
    ],
)
def test_what_only_looks_odd_is_replayed(world, plain, dialect, first, sql, second):
    with_history(plain, {first: sql}, dialect)

    entries = land_sql(world, plain, second, "DROP TABLE missing;", "ALTER TABLE t ADD b text;")

    assert world.outcomes(entries) == [FAILED, "landed"]
    assert statuses(entries[1]) == ["passed"]


@pytest.mark.parametrize(
    ("dialect", "history", "name", "why"),
    [
        ("sqlite", {"1_a.sql": TABLE, "2_fill.go": ""}, "3_b.sql", "db/2_fill.go is not SQL"),
        ("sqlite", {"1_a.sql": NOT_SQL}, "2_b.sql", "db/1_a.sql fails"),
        ("sqlite", {"V1__a.sql": "CREATE TABLE ${schema}.t (a);"}, "V2__b.sql", "${schema}"),
        ("sqlite", {"1_a.sql": "-- +goose ENVSUB ON\nDROP TABLE ${OLD};"}, "2_b.sql", "${OLD}"),
        ("postgresql", {"1_a.sql": f"{TABLE}GRANT ALL ON t TO app;"}, "2_b.sql", "CREATE ROLE"),
        ("postgresql", {"V1__a.sql": "SELECT '${day}'::date;"}, "V2__b.sql", "value for ${day}"),
    ],
)
def test_where_the_chain_cannot_run_new_sql_is_still_parsed(
    world, plain, dialect, history, name, why
):
    with_history(plain, history, dialect)
    sound = "ALTER TABLE t ADD b text DEFAULT ';'; -- ;\nINSERT INTO t VALUES ('a', 'b');\n"

    bad, good = land_sql(world, plain, name, sound + NOT_SQL, sound)

    assert world.outcomes([bad, good]) == [FAILED, "landed"]
    assert NOT_SQL in bad["reason"]["message"]
    assert statuses(good) == ["not_run"]
    assert why in good["proofs"][0]["detail"]


def test_parsing_refuses_no_placeholder_rule_or_function_that_needs_the_history(world, plain):
    with_history(plain, {"V1__a.sql": "CREATE TABLE ${schema}.t (a text);"}, "postgresql")
    sql = """
        ALTER TABLE ${schema}.t ADD b varchar(${length});
        CREATE RULE r AS ON INSERT TO t DO ALSO (NOTIFY a; NOTIFY b);
        CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ DECLARE x t.a%TYPE; BEGIN END $$;
    """

    assert world.outcomes(land_sql(world, plain, "V2__b.sql", sql)) == ["landed"]


def test_stopped_proofs_show_on_the_page_and_in_doctor_until_mended(world, plain, client):
    with_history(plain, {"1_a.sql": "DROP TABLE <b>"})
    client.force_login(staff("admin"))

    def shown():
        page = client.get(reverse("admin:queues_queue_change", args=[Queue.objects.get().pk]))
        checks = world.admin.post("repositories/plain/doctor/").json()["checks"]
        return page.text, " ".join(check["detail"] for check in checks)

    assert world.outcomes(land_sql(world, plain, "2_b.sql", TABLE, NOT_SQL)) == ["landed", FAILED]
    page, doctor = shown()
    assert "The last change to db landed without a proof" in page
    assert "DROP TABLE &lt;b&gt;" in page
    for text in (page, doctor):
        assert "Proofs have stopped" in text
        assert "db/1_a.sql fails" in text

    waiver = {"by": world.admin, "waive": ["history_edited"], "reason": "It never ran"}
    (mend,) = world.land(plain, plain.file_branch("mend", "db/1_a.sql", "SELECT 1;"), **waiver)
    assert statuses(mend) == ["passed"]
    assert "Proofs have stopped" not in "".join(shown())


def test_a_linked_migration_is_replayed_and_its_file_is_history(world, plain):
    with_history(plain, {"1_a.sql": TABLE})
    with plain.on_main():
        move_behind_link(plain, "db/1_a.sql", "shared/t.sql")
    edit = plain.file_branch("edit", "shared/t.sql", "CREATE TABLE other (a text);")
    with plain.branch("linked"):
        plain.write("shared/more.sql", NOT_SQL)
        link(plain, "db/2_more.sql", "shared/more.sql")
    with plain.branch("unlink"):
        plain.remove("db/1_a.sql")
        plain.write("db/1_a.sql", TABLE)
    sound = plain.file_branch("sound", "db/2_b.sql", "ALTER TABLE t ADD b text;")

    entries = world.land(plain, edit, "linked", sound, "unlink")

    assert world.outcomes(entries) == ["rejected: history_edited", FAILED, "landed", "landed"]
    assert "shared/t.sql" in entries[0]["reason"]["hint"]
    assert statuses(entries[2]) == ["passed"]


@pytest.mark.parametrize(
    ("links", "is_followed"),
    [
        ({"db/a": "../shared/t.sql"}, True),
        ({"db/a": "b", "db/b": "./../alias/t.sql", "alias": "shared"}, True),
        ({"db/a": "../../shared/t.sql"}, False),
        ({"db/a": "/shared/t.sql"}, False),
        ({"db/a": "../shared"}, False),
        ({"db/a": "b", "db/b": "a"}, False),
    ],
)
def test_only_a_link_to_a_file_of_the_repository_is_followed(tmp_path, links, is_followed):
    tree = tree_of(tmp_path, {"shared/t.sql": TABLE})
    tree = tree.edit({path: tree.store(to.encode(), "120000") for path, to in links.items()})

    assert tree.read_followed(["db/a"]) == ({"db/a": TABLE.encode()} if is_followed else {})


def test_drizzle_follows_a_link(world, drizzle):
    shop = drizzle()
    with shop.on_main():
        move_behind_link(shop, "drizzle/0000_init.sql", "shared/init.sql")
    edit = shop.file_branch("edit", "shared/init.sql", TABLE)

    edited, added = world.land(shop, edit, shop.column_branch("bio"))

    assert world.outcomes([edited, added]) == ["rejected: history_edited", "landed"]
    assert (statuses(added), added["findings"]) == (["passed"], [])


def test_prisma_follows_a_link_and_parses_after_a_history_that_fails(world, tmp_path):
    shop = PrismaProject.start(tmp_path / "shop", first="01_init")
    with shop.on_main():
        shop.migrate("02_odd", "ALTER TABLE users ADD a; DROP TABLE elsewhere;")
        move_behind_link(shop, f"{PRISMA_FOLDER}/01_init/migration.sql", "shared/init.sql")
    with shop.branch("junk"):
        shop.migrate("03_junk", NOT_SQL)
    edit = shop.file_branch("edit", "shared/init.sql", TABLE)

    entries = world.land(shop, "junk", edit, shop.model_branch("posts", "03"))

    assert world.outcomes(entries) == [FAILED, "rejected: history_edited", "landed"]
    assert "no such table: elsewhere" in entries[2]["proofs"][0]["detail"]


@pytest.mark.long
def test_django_follows_a_link_and_checks_models_after_a_history_that_fails(world, tmp_path):
    site = DjangoProject.start(tmp_path / "site")
    with site.on_main():
        site.manage("makemigrations", "shop", "--empty", "--name=odd")
        odd = "operations = [migrations.RunSQL('DROP TABLE elsewhere')"
        site.replace("shop/migrations/0002_odd.py", "operations = [", odd)
        move_behind_link(site, "shop/migrations/0002_odd.py", "shared/odd.py")
    with site.branch("unloadable"):
        site.add_field("a")
        site.write(
            "shop/migrations/0003_a.py", "import absent\n" + site.read("shop/migrations/0003_a.py")
        )
    models = site.read("shop/models.py") + "    b = models.TextField(null=True)\n"
    forgetful = site.file_branch("forgetful", "shop/models.py", models)
    edit = site.file_branch("edit", "shared/odd.py", site.read("shared/odd.py") + "a = 1\n")

    entries = world.land(site, "unloadable", forgetful, edit, site.field_branch("sound"))

    rejected = [FAILED, "rejected: missing_migration", "rejected: history_edited"]
    assert world.outcomes(entries) == [*rejected, "landed"]
    assert (statuses(entries[3]), entries[3]["findings"]) == (["not_run"], [])
    assert "elsewhere" in entries[3]["proofs"][0]["detail"]


@pytest.mark.long
def test_alembic_loads_new_revisions_after_a_history_that_fails(world, tmp_path):
    project = AlembicProject.start(tmp_path / "app")
    with project.on_main():
        project.add_revision("bbb222", "aaa111", "odd", table="init")
        move_behind_link(project, "db/versions/bbb222_odd.py", "shared/odd.py")
    with project.branch("unloadable"):
        project.add_revision("ccc333", "bbb222", "c")
        path = "db/versions/ccc333_c.py"
        project.write(path, f"{project.read(path)}\nimport absent\n")
    project.revision_branch("sound", "ddd444", "bbb222")
    with project.branch("linked"):
        project.add_revision("eee555", "bbb222", "e")
        move_behind_link(project, "db/versions/eee555_e.py", "shared/e.py")

    entries = world.land(project, "unloadable", "sound", "linked")

    assert world.outcomes(entries) == [FAILED, "landed", "landed"]
    assert (statuses(entries[1]), codes(entries[1]["findings"], "info")) == (["not_run"], [])
    project.pull()
    assert project.alembic("heads").split() == ["eee555", "(head)"]


def test_one_stale_generated_file_excuses_no_other_fault(world, plain):
    with plain.on_main():
        for path in ("src/a", "src/b", "out/b"):
            plain.write(path, "1")
        plain.write("out/a", "stale")
    table = {"kind": "generated", "files": ["out/*"], "sources": ["src/*"]}
    plain.configure(namespaces={"out": {**table, "command": "cp src/a src/b out"}})
    with plain.branch("breaks"):
        plain.remove("src/b")
    spoils, harmless = (plain.file_branch(name, f"src/{name}", "2") for name in "bc")

    entries = world.land(plain, spoils, "breaks", harmless)

    assert world.outcomes(entries) == [
        "rejected: stale_output",
        "rejected: verify_failed",
        "landed",
    ]
    assert statuses(entries[2]) == ["not_run"]


def test_a_branch_cannot_stop_the_proofs_with_a_link_to_nowhere(world, plain):
    with_history(plain, {"1_a.sql": TABLE})
    with plain.branch("dead"):
        link(plain, "db/2_b.sql", "missing.sql")

    assert world.outcomes(world.land(plain, "dead")) == [FAILED]
