"""Detection and the static checks, on folders that are only skeletons."""

import json
from pathlib import Path

import pytest

from queues.engine.config import ConfigError
from queues.engine.pipeline.layout import Layout, detect
from tests.support.projects import kit_config
from tests.support.trees import tree_of

UMAMI = Path(__file__).parents[3] / "shared" / "data" / "migrations" / "prisma-umami"
SOURCE = 'datasource db {\n  provider = "postgresql"\n}\n'
LOCK = 'provider = "postgresql"\n'
USUAL = {"prisma/schema.prisma": SOURCE, "prisma/migrations/migration_lock.toml": LOCK}
CONFIG = """export default defineConfig({
  // schema: "old.prisma",
  schema: path.join("db", "models"),
  migrations: { seed: "tsx seed.ts", path: "db/history" },
});"""


def found(tmp_path, files):
    tree = tree_of(tmp_path, files)
    return [(one.kind, one.name, one.sources.select(tree.files)) for one in detect(tree)]


def faults(tmp_path, files):
    tree = tree_of(tmp_path, files)
    return [(f.code, f.severity) for one in detect(tree) for f in one.inspect(tree)]


@pytest.mark.parametrize(
    ("files", "folder", "sources"),
    [
        (USUAL, "prisma/migrations", ["prisma/schema.prisma"]),
        (
            {"prisma/schema.prisma": SOURCE, "src/generated/prisma/schema.prisma": SOURCE},
            "prisma/migrations",
            ["prisma/schema.prisma"],
        ),
        (
            {"db/models/a/b.prisma": "", "db/models/c.prisma": SOURCE, "prisma.config.ts": CONFIG},
            "db/history",
            ["db/models/a/b.prisma", "db/models/c.prisma"],
        ),
        (
            {
                "api/package.json": "{}",
                "api/prisma/schema/main.prisma": SOURCE,
                "api/prisma/schema/user.prisma": "",
                "api/prisma/migrations/0_init/migration.sql": "",
            },
            "api/prisma/migrations",
            ["api/prisma/schema/main.prisma", "api/prisma/schema/user.prisma"],
        ),
        (
            {"package.json": '{"prisma": {"schema": "db/a.prisma"}}', "db/a.prisma": SOURCE},
            "db/migrations",
            ["db/a.prisma"],
        ),
        ({"history/migration_lock.toml": LOCK}, "history", []),
        (
            USUAL | {"drizzle.config.ts": kit_config("postgresql", out="prisma/migrations")},
            "prisma/migrations",
            ["prisma/schema.prisma"],
        ),
    ],
)
def test_a_project_is_found_without_running_it(tmp_path, files, folder, sources):
    assert found(tmp_path, files) == [("prisma", folder, sources)]


def test_drizzles_folders_and_mongodb_are_left_alone(tmp_path):
    files = {
        "prisma/schema.prisma": SOURCE,
        "prisma/migrations/20240101000000_a/migration.sql": "",
        "prisma/migrations/20240101000000_a/snapshot.json": "{}",
        "docs/package.json": "{}",
        "docs/prisma/schema.prisma": SOURCE.replace("postgresql", "mongodb"),
    }
    assert found(tmp_path, files) == [("drizzle", "prisma/migrations", [])]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["1_a/migration.sql", "2_b/notes.md"], ("entry_without_sql", "error")),
        (["9_a/migration.sql", "10_b/migration.sql"], ("out_of_order", "error")),
        (["1_a/migration.sql", "1_b/migration.sql"], ("duplicate_number", "warning")),
        (["init/migration.sql"], ("not_understood", "warning")),
        (["migration_lock.toml"], ("unreadable_metadata", "error")),
    ],
)
def test_faults_in_the_folder_are_named(tmp_path, paths, expected):
    assert faults(tmp_path, USUAL | {f"prisma/migrations/{p}": "" for p in paths}) == [expected]


@pytest.mark.parametrize(
    ("line", "problem"),
    [("directory = 'typo'", "holds no migrations"), ("schema_path = 'typo'", "no schema at")],
)
def test_a_table_that_names_nothing_is_refused(tmp_path, line, problem):
    files = USUAL | {".factoryops.toml": f"[namespaces.db]\nkind = 'prisma'\n{line}"}
    with pytest.raises(ConfigError, match=problem):
        Layout.read(tree_of(tmp_path, files))


@pytest.mark.skipif(not UMAMI.is_dir(), reason="the listings of public folders are not here")
def test_a_healthy_public_folder_raises_no_alarm(tmp_path):
    listed = (UMAMI / "files.txt").read_text().split()
    tree = tree_of(tmp_path, {f"prisma/migrations/{path}": LOCK for path in listed})
    (namespace,) = detect(tree)
    assert len(namespace.read(tree)) == json.loads((UMAMI / "truth.json").read_text())["migrations"]
    assert namespace.inspect(tree) == []
