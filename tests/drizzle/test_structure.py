"""Detection and the static checks, on folders that are only skeletons."""

import csv
import json
from pathlib import Path

import pytest

from queues.engine.pipeline.layout import detect
from tests.support.projects import kit_config
from tests.support.trees import tree_of

PUBLIC = Path(__file__).parents[3] / "shared" / "data" / "migrations"


def folder(*entries, parents=None):
    """Entries are (tag, when)."""
    journal = [{"idx": at, "tag": tag, "when": when} for at, (tag, when) in enumerate(entries)]
    files = {"drizzle/meta/_journal.json": json.dumps({"entries": journal})}
    for at, (tag, _when) in enumerate(entries):
        link = {"id": f"id{at}", "prevId": f"id{parents[at] if parents else at - 1}"}
        files[f"drizzle/{tag}.sql"] = ""
        files[f"drizzle/meta/{tag.partition('_')[0]}_snapshot.json"] = json.dumps(link)
    return files


def faults(tmp_path, files):
    tree = tree_of(tmp_path, files)
    return [finding for namespace in detect(tree) for finding in namespace.inspect(tree)]


def test_a_stamp_is_compared_with_every_earlier_one(tmp_path):
    found = faults(tmp_path, folder(("0000_a", 50), ("0001_b", 10), ("0002_c", 20), ("0003_d", 50)))

    assert [(f.code, f.subject) for f in found] == [
        ("out_of_order", tag) for tag in ("0001_b", "0002_c", "0003_d")
    ]
    assert "Deployed databases skip it" in found[0].message


def test_a_fork_names_both_snapshots(tmp_path):
    (fork,) = faults(
        tmp_path, folder(("0000_a", 1), ("0001_b", 2), ("0002_c", 3), parents=[-1, 0, 0])
    )

    assert fork.code == "snapshot_fork"
    assert "0001_snapshot.json, 0002_snapshot.json" in fork.message


def test_snapshots_are_matched_by_prefix_not_idx(tmp_path):
    assert faults(tmp_path, folder(("0007_a", 1), ("20240101000000_b", 2))) == []


def test_two_migrations_with_one_number_are_found(tmp_path):
    found = faults(tmp_path, folder(("0000_a", 1), ("0001_b", 2), ("0001_c", 3)))
    assert [f.code for f in found if f.is_error] == ["duplicate_number"]


@pytest.mark.parametrize(
    "journal",
    [
        "",
        "[]",
        "{}",
        '{"entries": [1]}',
        "[" * 100_000,
        '{"entries": [{"idx": 0, "when": 1e999, "tag": "a"}]}',
        '{"entries": [{"idx": 0, "when": 1, "tag": "../../a"}]}',
    ],
    ids=lambda journal: journal[:50],
)
def test_a_journal_of_any_wrong_shape_is_unreadable(tmp_path, journal):
    (fault,) = faults(tmp_path, {"drizzle/meta/_journal.json": journal})
    assert (fault.code, fault.path) == ("unreadable_metadata", "drizzle/meta/_journal.json")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"drizzle.config.ts": "// out: 'old'\nexport default { schema: ['a.ts', 'b/*.ts'] }"},
            {"workdir": ".", "directory": "drizzle", "sources": ["a.ts", "b/*.ts"]},
        ),
        (
            {
                "api/package.json": "",
                "api/db/drizzle.config.ts": kit_config("mysql", "./db/s.ts", "./db/out"),
            },
            {"workdir": "api", "directory": "db/out", "config": "db/drizzle.config.ts"},
        ),
        (
            {
                "drizzle.config.ts": "export default { out: `${dir}/x`, schema: 's.ts' }",
                "x/meta/_journal.json": "",
            },
            {"directory": "x", "config": "drizzle.config.ts"},
        ),
        (
            {
                "drizzle.config.json": '{"dialect": "sqlite", "schema": "db/index.ts", "out": "m"}',
                "db/index.ts": 'export * from "./users.js"; import "./helper";',
                "db/users.ts": "export { a } from '../[shared]/a'; export * from '.';",
                "db/helper.ts": "",
                "[shared]/a/index.ts": "",
            },
            {"sources": ["db/index.ts", "\\[shared\\]/a/index.ts", "db/users.ts"]},
        ),
        (
            {
                "drizzle.config.ts": kit_config("sqlite", "db.ts"),
                "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"],}}} // Aliases',
                "db.ts": 'export * from "@/tables"; export * from "drizzle-orm";',
                "src/tables/index.ts": "",
            },
            {"sources": ["db.ts", "src/tables/index.ts"]},
        ),
    ],
)
def test_a_project_is_detected_from_its_files(tmp_path, files, expected):
    (namespace,) = detect(tree_of(tmp_path, files))
    assert (
        expected.items() <= {**namespace.as_table(), "sources": namespace.sources.written}.items()
    )


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the listings of public folders are not here")
@pytest.mark.parametrize(
    "name", ["abacus", "ai-chatbot", "optio", "schellingboard", "tokscale-missing-sql", "tracktor"]
)
def test_the_faults_of_public_folders_are_found(tmp_path, name):
    source = PUBLIC / f"drizzle-{name}"
    files = {f"m/{path}": "" for path in (source / "files.txt").read_text().split()}
    files["m/meta/_journal.json"] = (source / "meta/_journal.json").read_text()
    for row in csv.DictReader((source / "snapshots.tsv").read_text().splitlines(), delimiter="\t"):
        files[f"m/{row['file']}"] = json.dumps(row)
    truth = json.loads((source / "truth.json").read_text())

    errors = [finding.code for finding in faults(tmp_path, files) if finding.is_error]

    assert errors.count("out_of_order") == len(truth["when_not_above_running_max"])
    assert errors.count("sql_without_entry") == len(truth["sql_not_in_journal"])
    assert errors.count("entry_without_sql") == len(truth["entries_without_sql"])
    assert ("missing_snapshot" in errors) != truth["latest_entry_has_snapshot"]
    assert bool(errors) == (truth["verdict"]["class"] == "fault")
