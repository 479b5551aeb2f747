"""The layout of drizzle-kit 1.0, on folders that are only skeletons."""

import csv
import json
from pathlib import Path

import pytest

from queues.engine.kinds.drizzle.detect import pins_version_1
from queues.engine.kinds.drizzle.v1.renames import answer
from queues.engine.pipeline.layout import detect
from tests.support.projects import Project, codes
from tests.support.trees import tree_of

ZEITWORD = Path(__file__).parents[3] / "shared" / "data" / "migrations" / "drizzle-zeitword"


def migration(day, own, *parents, kind="diff"):
    snapshot = {"type": kind if parents else "base", "id": own, "prevIds": parents}
    folder = f"drizzle/202401{day:02}000000_{own}"
    return {f"{folder}/migration.sql": own, f"{folder}/snapshot.json": json.dumps(snapshot)}


def faults(tmp_path, files):
    tree = tree_of(tmp_path, files)
    (namespace,) = detect(tree)
    return namespace.inspect(tree)


START = migration(2, "a")


def test_a_fork_and_its_merge_are_no_fault(tmp_path):
    fork = START | migration(3, "b", "a") | migration(3, "c", "a")
    assert faults(tmp_path, fork) == []
    assert faults(tmp_path, fork | migration(4, "d", "b", "c")) == []


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"drizzle/20240103000000_b/migration.sql": ""}, "missing_snapshot"),
        (dict([migration(3, "b", "a").popitem()]), "entry_without_sql"),
        ({"drizzle/0001_b.sql": ""}, "sql_without_entry"),
        ({"drizzle/20240102000000_a/snapshot.json": "<<<<<<< ours"}, "unreadable_metadata"),
        (migration(3, "c", "deleted"), "snapshot_mismatch"),
        (migration(1, "b", "a"), "out_of_order"),
        (migration(3, "b"), "snapshot_fork"),
    ],
)
def test_each_fault_is_named_with_a_way_out(tmp_path, files, code):
    (fault,) = faults(tmp_path, START | files)
    assert (fault.code, fault.is_error, bool(fault.hint)) == (code, True, True)


def test_only_new_faults_and_edits_count_against_a_branch(tmp_path):
    shop = Project(tmp_path)
    for path, text in (START | migration(3, "c", "deleted")).items():
        shop.write(path, text)
    shop.push()
    with shop.json("drizzle/20240103000000_c/snapshot.json"):
        pass
    with shop.json("drizzle/20240102000000_a/snapshot.json") as snapshot:
        snapshot["ddl"] = [{"name": "users"}]

    findings = shop.cli_json("check", "--static", "--base", "main")[1]["findings"]

    assert (codes(findings), codes(findings, "info")) == (["history_edited"], ["snapshot_mismatch"])


@pytest.mark.parametrize(
    ("wanted", "locked", "expected"),
    [
        ("^1.0.0-rc.6", "", True),
        ("beta", "", True),
        ("^0.31.4", "", False),
        ("catalog:", "  drizzle-kit@1.0.0-rc.6:", True),
        ("catalog:", "  drizzle-kit@0.31.4:", False),
    ],
)
def test_an_empty_folder_goes_by_the_pinned_version(tmp_path, wanted, locked, expected):
    manifest = json.dumps({"devDependencies": {"drizzle-kit": wanted}})
    tree = tree_of(tmp_path, {"db/package.json": manifest, "pnpm-lock.yaml": locked})
    assert pins_version_1(tree, "db") is expected


@pytest.mark.parametrize(
    ("kind", "entity", "sql", "origin"),
    [
        ("column", "public.t.c", "ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME b TO c", "t.a"),
        ("column", "public.u.b", "ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME TO u", "u.a"),
        ("table", "public.u", "RENAME TABLE `t` TO `u`", "t"),
        ("table", "crm.t", 'ALTER TABLE "t" SET SCHEMA "crm"', "t"),
        ("index", "public.t.j", 'ALTER INDEX "i" RENAME TO "j"', "t.i"),
        ("column", "public.t.b", "EXEC sp_rename 't.a', [b], 'COLUMN'", "t.a"),
        ("column", "public.t.b", "ALTER TABLE other RENAME COLUMN a TO b", None),
        ("column", "public.t.b", "-- ALTER TABLE t RENAME COLUMN a TO b", None),
        ("table", "public.t", "ALTER TABLE `__new_t` RENAME TO `t`", None),
    ],
)
def test_the_sql_says_what_was_renamed(kind, entity, sql, origin):
    hint = answer({"kind": kind, "entity": entity.split(".")}, sql)
    assert hint.get("from") == (origin and ["public", *origin.split(".")])


@pytest.mark.skipif(not ZEITWORD.is_dir(), reason="the listings of public folders are not here")
def test_a_public_folder_has_the_faults_that_it_is_known_to_have(tmp_path):
    truth = json.loads((ZEITWORD / "truth.json").read_text())
    files = dict.fromkeys((ZEITWORD / "files.txt").read_text().split(), "")
    for row in csv.DictReader(
        (ZEITWORD / "snapshots.tsv").read_text().splitlines(), delimiter="\t"
    ):
        files[row["file"]] = json.dumps({"id": row["id"], "prevIds": [row["prevId"]]})

    found = faults(tmp_path, {f"db/{path}": text for path, text in files.items()})

    assert [(fault.code, fault.severity, fault.path) for fault in found] == [
        ("missing_snapshot", "error", f"db/{truth['entries_without_snapshot'][0]}/snapshot.json"),
        ("snapshot_mismatch", "warning", f"db/{truth['prev_dangling'][0]}"),
    ]
