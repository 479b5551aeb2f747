import base64
import hashlib

import pytest

from queues.engine.pipeline.layout import Layout, detect
from tests.support.projects import codes
from tests.support.staging import staged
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
        (["20990131_01_a.sql"], ["20990131_01_b.sql"], ["20990131_02_b.sql"]),
        (["20990131_a.sql"], ["20990131_b.sql"], ["20990201_b.sql"]),
        (["1_scale_down.sql"], ["1_b_down.sql", "1_b_up.sql"], ["2_b_down.sql", "2_b_up.sql"]),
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
        "docs/migration-guide/01-after.sql",
        "dated/migrations/2026-03-01-a.sql",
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


FLYWAY = "src/main/resources/db/migration"
JAVA = "src/main/java/db/migration"


def files_branch(project, branch, files):
    with project.branch(branch):
        for path, text in files.items():
            project.write(path, text)
    return branch


def on_main(project, files):
    with project.on_main():
        for path, text in files.items():
            project.write(path, text)


def test_flyway_versions_are_free_across_all_folders_and_an_undo_moves_along(world, plain):
    on_main(plain, {f"{FLYWAY}/V1_9__a.sql": "", f"{FLYWAY}/V1_251__b.sql": ""})
    first = {f"{FLYWAY}/V1_252__c.sql": "", f"{JAVA}/V1_253__Backfill.java": ""}
    second = {f"{FLYWAY}/{name}.sql": name for name in ("V1_252__d", "U1_252__d", "R__views")}
    branches = [
        files_branch(plain, "first", first),
        files_branch(plain, "second", second),
        files_branch(plain, "class", {f"{JAVA}/V1_252__Late.java": ""}),
    ]

    entries = world.land(plain, *branches)

    assert world.outcomes(entries) == ["landed", "landed", "rejected: duplicate_number"]
    assert "V1_255" in entries[2]["reason"]["message"].replace("version ", "V")
    assert plain.show(f"{FLYWAY}/V1_254__d.sql") == b"V1_252__d"
    assert plain.show(f"{FLYWAY}/U1_254__d.sql") == b"U1_252__d"
    assert plain.show(f"{FLYWAY}/R__views.sql") == b"R__views"


def test_where_disorder_is_allowed_only_a_taken_version_moves(world, plain):
    with_migrations(plain, "V1__a.sql", "V5__b.sql")
    plain.configure(
        namespaces={"db": {"kind": "sql", "directory": "migrations", "out_of_order": True}}
    )

    world.land(plain, *(migration_branch(plain, name, f"V3__{name}.sql") for name in "cd"))

    assert migrations(plain) == ["V1__a.sql", "V3__c.sql", "V5__b.sql", "V6__d.sql"]


def test_a_number_is_final_only_at_landing(world, plain):
    with_migrations(plain, "0038_a.sql")
    for name, number in {"b": "0039", "c": "0040", "replacement": "0040"}.items():
        migration_branch(plain, name, f"{number}_{name}.sql")

    world.land(plain, "b", "c", "replacement")

    assert migrations(plain) == ["0038_a.sql", "0039_b.sql", "0040_c.sql", "0041_replacement.sql"]


def test_atlas_sum_is_written_afresh(world, plain):
    with_migrations(plain, "1_a.sql", "atlas.sum")
    assert codes(plain.cli_json("check")[1]["findings"]) == ["checksum_mismatch"]

    world.land(plain, *(migration_branch(plain, n, f"2_{n}.sql") for n in "bc"))

    hashed, lines = hashlib.sha256(), []
    for name in ("1_a.sql", "2_b.sql", "3_c.sql"):
        hashed.update(name.encode() + plain.show(f"migrations/{name}"))
        lines.append(f"{name} h1:{base64.b64encode(hashed.digest()).decode()}")
    assert plain.show("migrations/atlas.sum").decode().splitlines()[1:] == lines


@pytest.mark.parametrize(
    ("dialect", "up", "down"),
    [
        ("sqlite", "+goose Up\n-- ${NOTHING}", "+goose Down"),
        ("sqlite", "+migrate Up", "+migrate Down"),
        ("postgresql", "migrate:up", "migrate:down"),
    ],
)
def test_with_a_dialect_the_way_up_is_replayed(world, plain, dialect, up, down):
    def creating(table):
        return f"-- {up}\nCREATE TABLE {table} (id int);\n-- {down}\nDROP TABLE {table};\n"

    on_main(plain, {"migrations/1_a.sql": creating("a")})
    plain.configure(
        namespaces={"db": {"kind": "sql", "directory": "migrations", "dialect": dialect}}
    )
    branches = [plain.file_branch(n, f"migrations/2_{n}.sql", creating("twice")) for n in "bc"]

    entries = world.land(plain, *branches)

    assert world.outcomes(entries) == ["landed", "rejected: migration_failed"]
    assert [proof["status"] for proof in entries[0]["proofs"]] == ["passed"]


def test_a_file_in_a_down_folder_moves_with_its_migration(world, plain):
    with_migrations(plain, "up/1_a.sql", "down/1_a.sql")
    migration_branch(plain, "b", "up/2_b.sql")

    world.land(plain, "b", migration_branch(plain, "c", "up/2_c.sql", "down/2_c.sql"))

    assert migrations(plain) == [
        "down/1_a.sql",
        "down/3_c.sql",
        "up/1_a.sql",
        "up/2_b.sql",
        "up/3_c.sql",
    ]


def test_folders_for_different_databases_count_apart(tmp_path):
    paths = [f"{FLYWAY}/mysql/V1__a.sql", f"{FLYWAY}/postgresql/V4__a.sql"]
    assert len(detect(tree_of(tmp_path, dict.fromkeys(paths, "")))) == 2


def test_a_reference_among_the_migrations_is_not_taken_for_a_misnamed_one(tmp_path):
    config = '[namespaces.db]\nkind = "sql"\ndirectory = "db"\nreference = "db/dump.sql"\n'
    files = {".factoryops.toml": config, "db/1_a.sql": "", "db/dump.sql": "", "db/stray.sql": ""}
    tree = tree_of(tmp_path, files)

    (namespace,) = Layout.read(tree).namespaces

    assert [finding.path for finding in namespace.inspect(tree)] == ["db/stray.sql"]


def test_dates_with_dashes_are_versions_where_the_whole_folder_has_them(tmp_path):
    target = {f"{FLYWAY}/V2099-01-31__a.sql": ""}

    files, findings = staged(
        tmp_path, target, target, target | {f"{FLYWAY}/V2099-01-31__b.sql": ""}
    )

    assert list(files) == [*target, f"{FLYWAY}/V2099-02-01__b.sql"]
    assert "not_understood" in findings


def test_among_flyways_own_versions_a_dashed_date_is_named_as_skipped(tmp_path):
    paths = [f"{FLYWAY}/{name}.sql" for name in ("V1__a", "V2026-03-01__b")]
    tree = tree_of(tmp_path, dict.fromkeys(paths, ""))

    (namespace,) = detect(tree)

    (finding,) = namespace.inspect(tree)
    assert (finding.path, namespace.highest_number(tree)) == (paths[1], "1")
    assert f"{FLYWAY}/V2026.03.01__b.sql" in finding.hint
