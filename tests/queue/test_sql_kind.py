import pytest

from queues.engine.layout import detect
from tests.support.projects import codes
from tests.support.trees import tree_of


def with_migrations(project, *names):
    with project.on_main():
        for name in names:
            project.write(f"migrations/{name}", f"-- {name}\n")


def migration_branch(project, branch, *names, start="main"):
    with project.branch(branch, start):
        for name in names:
            project.write(f"migrations/{name}", f"\ufeff-- {name}\r\n")
    return branch


def migrations(project):
    return [path.partition("/")[2] for path in project.files() if path.startswith("migrations/")]


@pytest.mark.parametrize(
    ("old", "authored", "landed"),
    [
        (["008_a.sql", "009_b.sql"], ["009_c.sql", "010_d.sql"], ["010_c.sql", "011_d.sql"]),
        (["1_a.sql"], ["7_b.sql"], ["2_b.sql"]),
        (["010-a.sql", "020-b.sql"], ["020-c.sql"], ["030-c.sql"]),
        (["01_a.up.sql"], ["01_b.down.sql", "01_b.up.sql"], ["02_b.down.sql", "02_b.up.sql"]),
        (["20990101000059_a.sql"], ["20200101000000_b.sql"], ["20990101000100_b.sql"]),
        (["20200101000000_a.sql"], ["20210101000000_b.sql"], ["20210101000000_b.sql"]),
    ],
)
def test_migrations_land_behind_the_targets_last_in_its_own_style(
    world, plain, old, authored, landed
):
    migration_branch(plain, "work", *authored)
    with_migrations(plain, *old)

    (entry,) = world.land(plain, "work")

    assert (entry["lanes"], migrations(plain)) == (["migrations"], old + landed)
    assert plain.show(f"migrations/{landed[0]}") == plain.show(f"migrations/{authored[0]}", "work")
    assert [proof["status"] for proof in entry["proofs"]] == ["not_run"]


def test_a_stacked_or_copied_migration_lands_once_and_history_is_not_edited(world, plain):
    with_migrations(plain, "001_a.sql")
    branches = [
        migration_branch(plain, "first", "002_b.sql"),
        migration_branch(plain, "second", "002_c.sql"),
        migration_branch(plain, "stacked", "003_d.sql", start="second"),
        migration_branch(plain, "copied", "002_c.sql", "003_e.sql"),
        migration_branch(plain, "edits", "001_a.sql"),
    ]

    entries = world.land(plain, *branches)

    assert world.outcomes(entries) == ["landed"] * 4 + ["rejected: history_edited"]
    assert migrations(plain) == ["001_a.sql", "002_b.sql", "003_c.sql", "004_d.sql", "005_e.sql"]
    waiver = {"by": world.admin, "waive": ["history_edited"], "reason": "A comment"}
    world.land(plain, plain.file_branch("mends", "migrations/002_c.sql", start="second"), **waiver)
    assert plain.show("migrations/003_c.sql") == b"text\n"


def test_check_and_restack_treat_it_like_any_kind(plain):
    with_migrations(plain, "001_a.sql", "002_b.sql")
    migration_branch(plain, "work", "002_c.sql")
    assert codes(plain.cli_json("check")[1]["findings"]) == ["duplicate_number"]

    assert plain.cli_json("restack", "--onto=main")[1]["allocations"][0]["new"] == "003_c"

    assert plain.cli("check").returncode == 0


def test_only_migration_folders_are_detected(tmp_path):
    paths = [
        "db/migrate/1_a.sql",
        "seeds/01_a.sql",
        "atlas/migrations/1_a.sql",
        "atlas/migrations/atlas.sum",
    ]
    paths += ["migrations/0000_a.sql", "migrations/meta/_journal.json"]

    found = detect(tree_of(tmp_path, dict.fromkeys(paths, "")))

    assert {one.name: one.kind for one in found} == {
        "migrations": "drizzle",
        "db/migrate": "sql",
        "atlas/migrations": "sql",
    }


def test_an_edit_that_a_rename_carries_into_a_landed_migration_is_refused(world, plain):
    plain.file_branch("edit", "notes.txt", "one\ntwo\nthree\nfour\n")
    with plain.on_main():
        (plain.path / "migrations").mkdir()
        plain.git("mv", "notes.txt", "migrations/001_a.sql")

    assert world.outcomes(world.land(plain, "edit")) == ["rejected: conflict"]
