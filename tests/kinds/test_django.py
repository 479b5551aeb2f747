import pytest

from queues.engine.pipeline.layout import detect
from tests.support.projects import Project, codes
from tests.support.python_tools import DjangoProject
from tests.support.trees import tree_of

FOLDER = "shop/migrations"


def migration(*parents, more="", app="shop"):
    pairs = ", ".join(f'("{app}", "{parent}")' for parent in parents)
    head = "from django.db import migrations\n\n\nclass Migration(migrations.Migration):\n"
    return f"{head}    dependencies = [{pairs}]\n{more}"


def write(project, **migrations):
    """Each keyword is `m` and a migration's name."""
    for name, text in migrations.items():
        project.write(f"{FOLDER}/{name[1:]}.py", text)


def branch(project, name, start="main", **migrations):
    with project.branch(name, start):
        write(project, **migrations)
    return name


def landed(project):
    return [path.rpartition("/")[2][:-3] for path in project.files() if path.endswith(".py")]


@pytest.fixture
def library(tmp_path):
    """An app with no manage.py, so that only its graph is judged."""
    project = Project(tmp_path / "library")
    write(project, m0001_initial=migration())
    project.push()
    return project


@pytest.fixture
def site(tmp_path):
    return DjangoProject.start(tmp_path / "site", ["shop", "blog"])


def test_only_the_parent_changes_in_a_file_that_is_renumbered(world, library):
    odd = "\ufeff# é 0001_initial\r\n" + migration("0001_initial").replace('"', "'")
    odd = odd.replace("[(", "[  # 0002\n\t(").replace("\n", "\r\n").replace("\r\r", "\r")
    branches = [
        branch(library, "a", m0002_a=migration("0001_initial")),
        branch(library, "b", m0002_b=odd, m0003_c=migration("0002_b")),
    ]

    entries = world.land(library, *branches)

    assert landed(library) == ["0001_initial", "0002_a", "0003_b", "0004_c"]
    assert library.show(f"{FOLDER}/0003_b.py").decode() == odd.replace("'0001_initial'", "'0002_a'")
    assert library.show(f"{FOLDER}/0004_c.py").decode() == migration("0003_b")
    assert [proof["status"] for proof in entries[1]["proofs"]] == ["not_run"]
    report = world.admin.get(f"repositories/{library.name}/report/").json()
    assert report["namespaces"][FOLDER]["proofs"] == {"not_run": 2}
    assert "no manage.py" in report["namespaces"][FOLDER]["unproved"]


def test_leaves_with_different_numbers_are_settled_by_the_graph(world, library):
    branch(library, "work", m0087_late=migration("0001_initial"))
    with library.on_main():
        write(library, m0084_early=migration("0001_initial"))

    world.land(library, "work")

    assert landed(library) == ["0001_initial", "0084_early", "0085_late"]
    assert library.show(f"{FOLDER}/0085_late.py").decode() == migration("0084_early")


def test_stacked_and_copied_migrations_land_once_and_only_real_edits_are_refused(world, library):
    second = migration("0001_initial", more="    atomic = False\n")
    branches = [
        branch(library, "a", m0002_a=migration("0001_initial")),
        branch(library, "b", m0002_b=second),
        branch(library, "stacked", "b", m0003_c=migration("0002_b")),
        branch(library, "copied", m0002_b=second, m0003_d=migration("0002_b")),
        branch(library, "formats", m0001_initial=f"# Formatted\n{migration()}"),
        branch(library, "edits", m0001_initial=migration(more="    atomic = False\n")),
    ]

    entries = world.land(library, *branches)

    assert world.outcomes(entries) == ["landed"] * 5 + ["rejected: history_edited"]
    assert landed(library) == ["0001_initial", "0002_a", "0003_b", "0004_c", "0005_d"]
    assert library.show(f"{FOLDER}/0005_d.py").decode() == migration("0004_c")
    assert library.show(f"{FOLDER}/0001_initial.py").startswith(b"# Formatted")


def test_a_circle_that_the_gate_cannot_see_is_rejected_by_settling(world, library):
    branch(library, "work", m0002_a=migration("0001_initial", "0002_a"))

    assert world.outcomes(world.land(library, "work")) == ["rejected: dependency_cycle"]


def test_max_migration_follows_and_is_repaired(world, library):
    path = f"{FOLDER}/max_migration.txt"
    with library.on_main():
        library.write(path, "0001_initial\n")
    for name in "ab":
        with library.branch(name):
            write(library, **{f"m0002_{name}": migration("0001_initial")})
            library.write(path, f"0002_{name}\n")

    world.land(library, "a", "b")

    assert library.show(path) == b"0003_b\n"
    library.pull()
    library.write(path, "0002_a\n")
    assert codes(library.cli_json("check")[1]["findings"]) == ["stale_max_migration"]
    library.cli("repair")
    assert library.read(path) == "0003_b\n"


def test_what_literals_cannot_settle_is_rejected_with_the_reason(world, library):
    computed = migration().replace("[]", '[("shop", "0001_initial")] + []')
    imports = 'import importlib\nimportlib.import_module("shop.migrations.0002_b")\n'
    squash = migration(more='    replaces = [("shop", "0001_initial"), ("shop", "0002_e")]\n')
    branches = [
        branch(library, "a", m0002_a=migration("0001_initial")),
        branch(library, "computed", m0002_b=computed),
        branch(
            library,
            "imports",
            m0002_b=migration("0001_initial"),
            m0003_c=imports + migration("0002_b"),
        ),
        branch(library, "squash", m0002_e=migration("0001_initial"), m0001_squashed_0002_e=squash),
        branch(library, "orphan", m0002_d=migration("0001_gone")),
    ]

    entries = world.land(library, *branches)

    said = [entry["reason"]["message"] for entry in entries[1:]]
    for message, cause in zip(
        said, ["plain list", "imports 0002_b", "squashes", "0001_gone"], strict=True
    ):
        assert cause in message
    assert landed(library) == ["0001_initial", "0002_a"]


def test_a_forked_target_blames_no_branch_and_takes_a_merge_migration(world, library):
    work = branch(library, "work", m0002_c=migration("0001_initial"))
    with library.on_main():
        write(library, m0002_a=migration("0001_initial"), m0002_b=migration("0001_initial"))
    (entry,) = world.land(library, work)
    assert world.outcome(entry) == "waiting: target_broken"

    world.land(library, branch(library, "merge", m0003_merge=migration("0002_a", "0002_b")))
    world.pass_time()

    assert world.outcome(entry["id"]) == "landed"
    assert library.show(f"{FOLDER}/0004_c.py").decode() == migration("0003_merge")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"0003_merge": migration("0002_a", "0002_b")}, []),
        ({}, ["multiple_heads"]),
        ({"0003_merge": migration("0002_a", "0002_b", "0002_gone")}, ["missing_parent"]),
        ({"0002_a": migration("0002_b"), "0002_b": migration("0002_a")}, ["dependency_cycle"]),
        ({"0002_b": migration("0001_initial", more='    run_before = [("shop", "0002_a")]')}, []),
        (
            {
                "0002_s": migration(
                    "0001_initial", more='    replaces = [("shop", "0002_a"), ("shop", "0002_b")]'
                )
            },
            [],
        ),
        ({"0003_merge": migration().replace("[]", "parents()")}, ["not_understood"]),
        ({"0003_merge": "<<<<<<< HEAD\n"}, ["unreadable_metadata", "not_understood"]),
    ],
)
def test_the_graph_decides_what_is_healthy(tmp_path, more, expected):
    forked = dict.fromkeys(["0002_a", "0002_b"], migration("0001_initial"))
    texts = {"0001_initial": migration(), **forked, **more}
    tree = tree_of(tmp_path, {f"{FOLDER}/{name}.py": text for name, text in texts.items()})

    assert [fault.code for one in detect(tree) for fault in one.inspect(tree)] == expected


def test_another_apps_new_migration_follows_the_rename(world, site):
    site.field_branch("first")
    with site.branch("second"):
        site.add_field("second")
        site.add_field("item", 'ForeignKey("shop.Item", models.CASCADE, null=True)', app="blog")
    assert b"0002_second" in site.show("blog/migrations/0002_item.py", "second")

    entries = world.land(site, "first", "second")

    assert entries[1]["lanes"] == ["blog/migrations", FOLDER]
    assert [proof["status"] for proof in entries[1]["proofs"]] == ["passed", "passed"]
    assert b"0003_second" in site.show("blog/migrations/0002_item.py")
    site.assert_django_is_content()


def test_the_proof_rejects_what_only_django_can_see(world, site):
    with site.on_main():
        spread = "\n        max_length=10,\n        null=False,\n        db_index=False,\n    "
        site.replace("shop/models.py", "max_length=10", spread)
    # git merges the two edits of the field, but each migration records all of it.
    for name, old, new in [("longer", "=10", "=20"), ("indexed", "index=False", "index=True")]:
        with site.branch(name):
            site.replace("shop/models.py", old, new)
            site.manage("makemigrations", f"--name={name}")
    site.file_branch(
        "forgot",
        "blog/models.py",
        site.read("blog/models.py") + "    x = models.TextField(null=True)\n",
    )
    failing = '    operations = [migrations.RunSQL("SELECT nothing FROM shop_item")]\n'
    site.file_branch(
        "fails", "blog/migrations/0002_f.py", migration("0001_initial", more=failing, app="blog")
    )

    entries = world.land(site, "longer", "indexed", "forgot", "fails")

    assert world.outcomes(entries) == [
        "landed",
        "rejected: schema_mismatch",
        "rejected: missing_migration",
        "rejected: migration_failed",
    ]


def test_the_projects_own_postgresql_is_never_reached(world, site):
    with site.on_main():
        address = '"django.db.backends.postgresql", "HOST": "/nowhere/production"'
        site.replace("settings.py", '"django.db.backends.sqlite3"', address)
    only_there = '    operations = [migrations.RunSQL("SELECT pg_backend_pid()")]\n'
    branch(site, "work", m0002_a=migration("0001_initial", more=only_there))

    (entry,) = world.land(site, "work")
    status, checked = site.cli_json("check", "--base=main")

    for proofs in (entry["proofs"], checked["proofs"]):
        assert [(p["status"], "PostgreSQL" in p["detail"]) for p in proofs] == [("passed", True)]
    assert status == 0


def test_a_project_that_cannot_be_loaded_is_not_proved_and_blames_nobody(world, site):
    site.field_branch("work")
    with site.on_main():
        site.write("settings.py", "import os\nos.environ['VAULT_TOKEN']\n")

    (entry,) = world.land(site, "work")

    assert (entry["state"], entry["proofs"][0]["status"]) == ("landed", "not_run")
    assert "VAULT_TOKEN" in entry["proofs"][0]["detail"]


def running(sql):
    return f"    operations = [migrations.RunSQL({sql!r})]\n"


def test_a_fresh_database_must_get_through_as_well(site):
    with site.on_main():
        seed = migration("0001_initial", more=running("SELECT note FROM blog_item"), app="blog")
        site.write(f"{FOLDER}/0002_seed.py", seed.replace("[(", '[("shop", "0001_initial"), ('))
    site.replace("blog/models.py", "    note = models.TextField(null=True)\n", "")
    site.manage("makemigrations")

    findings = site.cli_json("check", "--base=main")[1]["findings"]

    assert codes(findings) == ["migration_failed"]
    assert "A fresh database" in findings[0]["message"]


def test_each_routed_database_is_migrated_and_an_app_that_is_not_loaded_is_not_proved(site):
    router = "class R:\n  allow_migrate = lambda _, db, app, **h: (db == 'b') == (app == 'shop')"
    with site.on_main():
        more = f"DATABASES['b'] = dict(DATABASES['default'])\n{router}\nDATABASE_ROUTERS = [R()]"
        site.write("settings.py", site.read("settings.py") + more)
        site.replace(
            "manage.py",
            "execute_from_command_line(",
            "__import__('django').setup()\nexecute_from_command_line(",
        )
    write(site, m0002_a=migration("0001_initial", more=running("NOT SQL")))
    assert codes(site.cli_json("check", "--base=main")[1]["findings"]) == ["migration_failed"]

    site.remove(f"{FOLDER}/__init__.py")

    assert "passed" not in [p["status"] for p in site.cli_json("check", "--base=main")[1]["proofs"]]


def test_a_repeat_that_follows_new_work_is_not_left_out_as_a_copy(world, library):
    again = running("SELECT 1")
    branch(library, "a", m0002_rebuild=migration("0001_initial", more=again))
    branch(
        library,
        "b",
        m0002_seed=migration("0001_initial"),
        m0003_rebuild=migration("0002_seed", more=again),
    )

    assert world.outcomes(world.land(library, "a", "b")) == ["landed", "rejected: out_of_order"]
