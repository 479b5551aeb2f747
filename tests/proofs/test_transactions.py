"""A proof runs SQL under its tool's own rules. Where that tool can be had, it has to agree."""

import shutil
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from queues.engine.kinds.prisma import transactions as prisma_rules
from queues.engine.kinds.sql.atlas import sum_of
from queues.engine.proof import replaying
from queues.engine.workbench import Workbench
from tests.support.conda import conda_program
from tests.support.folder_tools import installed
from tests.support.migrators import new_database, run
from tests.support.trees import tree_of

START = "CREATE TYPE mood AS ENUM ('sad');\nCREATE TABLE t (a int, m mood);\n"
INDEX = "CREATE INDEX CONCURRENTLY i ON t (a);\n"
COLUMN = "ALTER TABLE t ADD b int;\n"
LABEL = "ALTER TYPE mood ADD VALUE 'glad';\nALTER TABLE t ALTER m SET DEFAULT 'glad';\n"
BLOCK = "DO $$ BEGIN\n  PERFORM 1;\nEND $$;\n"

UP, BARE = "-- +goose Up\n", "-- +goose NO TRANSACTION\n-- +goose Up\n"
GOOSE = {
    "plain": (UP + COLUMN, True),
    "CRLF": ((UP + COLUMN + "-- +goose Down\nnonsense;\n").replace("\n", "\r\n"), True),
    "index in a transaction": (UP + INDEX, False),
    "index outside one": (BARE + COLUMN + INDEX, True),
    "index on a shared line": (BARE + COLUMN.strip() + INDEX, False),
    "label in a transaction": (UP + LABEL, False),
    "label outside one": (BARE + LABEL, True),
    "block that is cut": (UP + BLOCK, False),
    "marked block": (f"{UP}-- +goose StatementBegin\n{BLOCK}-- +goose StatementEnd\n", True),
    "no semicolon": (UP + COLUMN.strip(";\n"), False),
    "no annotation": (COLUMN, False),
    "misspelt": ("-- +goose NOTRANSACTION\n" + UP + COLUMN, False),
    "SQL before the way up": (COLUMN + UP, False),
}
DOWN = "-- migrate:down\n"
DBMATE = {
    "plain": (f"-- migrate:up\n{COLUMN}{BLOCK}{DOWN}", True),
    "index in a transaction": (f"-- migrate:up\n{INDEX}{DOWN}", False),
    "index outside one": (f"-- migrate:up transaction:false\n{INDEX}{DOWN}", True),
    "index in company": (f"-- migrate:up transaction:false\n{COLUMN}{INDEX}{DOWN}", False),
    "label": (f"-- migrate:up\n{LABEL}{DOWN}", False),
    "no way down": (f"-- migrate:up\n{COLUMN}", False),
    "SQL before the way up": (f"{COLUMN}-- migrate:up\n{DOWN}", False),
}
ATLAS = {
    "plain": (COLUMN + BLOCK, True),
    "index in a transaction": (INDEX, False),
    "index outside one": (f"-- atlas:txmode none\n\n{COLUMN}{INDEX}", True),
    "label in a transaction": (LABEL, False),
    "label outside one": (f"-- atlas:txmode none\n\n{LABEL}", True),
}


def each_of(cases):
    return pytest.mark.parametrize(("sql", "works"), cases.values(), ids=cases)


def assert_verdict(proof, works):
    errors = [finding.code for finding in proof.findings if finding.is_error]
    assert (proof.status, errors) == (("passed", []) if works else ("failed", ["migration_failed"]))


@pytest.fixture
def deploys(postgres, tmp_path):
    """Whether a command succeeds in a folder with those files. URL stands for a new database."""
    project = SimpleNamespace(path=tmp_path / "deployed")

    def succeeds(files, *argv):
        for path, text in files.items():
            (project.path / path).parent.mkdir(parents=True, exist_ok=True)
            (project.path / path).write_bytes(text.encode())
        login = new_database(postgres)
        options = urlencode({"host": login["host"], "sslmode": "disable"})
        url = f"postgres://{login['user']}:{login['password']}@/{login['dbname']}?{options}"
        argv = [url if word == "URL" else word for word in argv]
        done = run(project, *argv, login=login, check=False)
        print(done.stdout, done.stderr[-2000:])
        return done.returncode == 0

    return succeeds


@each_of(GOOSE)
def test_gooses_rules(prove, sql, works):
    landed = {"db/1_start.sql": UP + START, "db/2_more.sql": UP + "SELECT 1;\n"}
    assert_verdict(prove(landed, {"db/3_new.sql": sql}), works)


@pytest.mark.skipif(not shutil.which("goose"), reason="goose is not on the PATH")
@each_of(GOOSE)
def test_goose_agrees(deploys, sql, works):
    files = {"db/1_start.sql": UP + START, "db/2_new.sql": sql}
    assert deploys(files, "goose", "-dir", "db", "postgres", "URL", "up") == works


@each_of(DBMATE)
def test_dbmate_agrees(prove, deploys, shared_folder, sql, works):
    programs = installed("migrators", shared_folder).glob("@dbmate/*/bin/dbmate")
    dbmate = next(programs, None) or pytest.skip("dbmate is pinned only for Linux")
    landed, new = {"db/1_start.sql": f"-- migrate:up\n{START}{DOWN}"}, {"db/2_new.sql": sql}

    assert_verdict(prove(landed, new), works)
    options = ["--url", "URL", "--no-dump-schema", "--migrations-dir=db"]
    assert deploys(landed | new, dbmate, *options, "migrate") == works


@each_of(ATLAS)
def test_atlas_agrees(prove, deploys, tmp_path, monkeypatch, sql, works):
    for name in ("ATLAS_NO_UPDATE_NOTIFIER", "ATLAS_NO_ANON_TELEMETRY"):
        monkeypatch.setenv(name, "true")
    atlas = shutil.which("atlas") or conda_program("atlas", "atlasgo=1.1")
    landed, new = {"db/1_start.sql": START}, {"db/2_new.sql": sql}
    # Atlas refuses a folder whose sum is wrong, so it judges ours too.
    total = {"db/atlas.sum": sum_of(tree_of(tmp_path, landed | new), "db").decode()}

    assert_verdict(prove(landed | total, new), works)
    arguments = ["migrate", "apply", "--dir=file://db", "--url", "URL"]
    assert deploys(landed | new | total, atlas, *arguments) == works


@pytest.mark.parametrize(
    ("version", "sql", "works"),
    [
        ("6.19", LABEL, False),
        ("6.19", INDEX, True),
        ("6.19", COLUMN + INDEX, False),
        ("7.10", LABEL, True),
        ("7.10", COLUMN + INDEX, True),
        ("7.10", BLOCK + LABEL, False),
    ],
)
def test_prismas_rules_by_version(prove, deploys, shared_folder, tmp_path, version, sql, works):
    landed = {"db/1_start/migration.sql": START}
    files = landed | {"db/2_new/migration.sql": sql}
    manifest = {"package.json": f'{{"devDependencies": {{"prisma": "^{version}.0"}}}}'}
    start, end = tree_of(tmp_path, landed | manifest), tree_of(tmp_path, files | manifest)
    splits = prisma_rules.splits_scripts(SimpleNamespace(workdir="."), end)

    def chain_at(tree):
        held = filter(tree.has_file, files)
        return replaying.Chain([prisma_rules.script(p, files[p], splits=splits) for p in held])

    replay = replaying.Replay("db", "postgresql", chain_at, Workbench(None, None, None))
    assert_verdict(replay.prove(start, end), works)
    # Only the native engine splits a script, and npm has only the WebAssembly one.
    if not splits:
        script = Path(__file__).parents[1] / "support/prisma_deploy.mjs"
        assert deploys(files, "node", script, installed("prisma", shared_folder), "db") == works


@pytest.mark.parametrize(
    ("landed", "new", "works"),
    [
        # golang-migrate sends a file as one query.
        ({"db/1_a.up.sql": START}, {"db/2_b.up.sql": INDEX}, True),
        ({"db/1_a.up.sql": START}, {"db/2_b.up.sql": COLUMN + INDEX}, False),
        ({"db/1_a.sql": f"-- +migrate Up\n{START}"}, f"-- +migrate Up\n{INDEX}", False),
        (START, f"-- +migrate Up notransaction\n{COLUMN}{INDEX}", True),
        ({"db/V1__a.sql": START}, {"db/V2__b.sql": INDEX}, True),
        ({"db/V1__a.sql": START}, {"db/V2__b.sql": LABEL}, False),
        ({"db/V1__a.sql": START}, {"db/V2__b.sql": COLUMN + INDEX}, False),
        (
            {"db/V1__a.sql": START},
            {"db/V2__b.sql": COLUMN + INDEX, "db/V2__b.sql.conf": "executeInTransaction=false"},
            True,
        ),
        (
            {"db/V1__a.sql": START, "flyway.conf": "flyway.mixed=true"},
            {"db/V2__b.sql": COLUMN + INDEX},
            True,
        ),
    ],
)
def test_the_rules_of_golang_migrate_sql_migrate_and_flyway(prove, landed, new, works):
    assert_verdict(prove(landed, new), works)


def test_where_the_tool_is_unknown_the_proof_says_what_needs_no_transaction(prove):
    proof = prove(START, COLUMN + INDEX)

    assert_verdict(proof, True)
    assert "db/2_new.sql can run only outside a transaction" in proof.detail
