"""Projects whose tool keeps a folder for each migration: drizzle-kit 1.0 and Prisma."""

import fcntl
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.support.projects import SCHEMA, Project, first_schema, kit_config

PACKAGES = Path(__file__).with_name("packages")
PRISMA_SCHEMA = "prisma/schema.prisma"
PRISMA_FOLDER = "prisma/migrations"

_PRISMA_START = """\
datasource db {{
  provider = "{provider}"
}}

model users {{
  id   Int     @id
  name String?
}}
"""


def installed(name, shared_folder):
    """The node_modules of one of the pinned package lists, installed once for each test run."""
    project = shared_folder / f"packages-{name}"
    with (shared_folder / f"packages-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (project / "node_modules" / ".package-lock.json").exists():
            shutil.copytree(PACKAGES / name, project, dirs_exist_ok=True)
            subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=project, check=True)
    return project / "node_modules"


def folders_in(project, folder, revision="main"):
    paths = (Path(path) for path in project.files(revision))
    held = (p.parent for p in paths if p.name == "migration.sql")
    return sorted(one.name for one in held if one.parent == Path(folder))


def names_of(tags):
    return [tag.partition("_")[2] for tag in tags]


class Drizzle1Project(Project):
    @classmethod
    def start(cls, folder, shared_folder, dialect, *, kit="", is_empty=False):
        project = cls(folder)
        project.use_version_1(shared_folder)
        project.write(".gitignore", "node_modules\n")
        project.write("drizzle.config.ts", kit_config(dialect, more=kit))
        project.write(SCHEMA, first_schema(dialect))
        if not is_empty:
            project.generate("init")
        project.push()
        return project

    def use_version_1(self, shared_folder):
        shutil.copytree(PACKAGES / "drizzle1", self.path, dirs_exist_ok=True)
        (self.path / "node_modules").unlink(missing_ok=True)
        (self.path / "node_modules").symlink_to(installed("drizzle1", shared_folder))

    def kit(self, *arguments, cwd="."):
        argv = ["node", self.path / "node_modules/drizzle-kit/bin.js", *arguments, "--output=json"]
        done = subprocess.run(
            argv, cwd=self.path / cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        return json.loads(done.stdout)

    def generate(self, name, *options, sql=None, cwd="."):
        reply = self.kit("generate", f"--name={name}", *options, cwd=cwd)
        assert reply["status"] == "ok", reply
        if sql is not None:
            self.write(reply["migration_path"], sql)
        return reply["migration_path"]

    def tags(self, revision="main"):
        return folders_in(self, "drizzle", revision)

    def assert_kit_is_content(self):
        self.pull()
        generated, checked = self.kit("generate"), self.kit("check")
        assert generated["status"] == "no_changes", generated
        assert (checked["status"], checked.get("warnings", [])) == ("ok", []), checked


class PrismaProject(Project):
    """Its SQL is written here, since Prisma's schema engine is not in its npm packages."""

    @classmethod
    def start(cls, folder, provider="sqlite", *, first="20240101000000_init"):
        project = cls(folder)
        project.provider = provider
        project.write(PRISMA_SCHEMA, _PRISMA_START.format(provider=provider))
        if first:
            project.migrate(first, 'CREATE TABLE "users" ("id" INTEGER PRIMARY KEY, "name" TEXT);')
        project.push()
        return project

    def migrate(self, tag, sql):
        self.write(f"{PRISMA_FOLDER}/{tag}/migration.sql", sql)
        if not (self.path / PRISMA_FOLDER / "migration_lock.toml").exists():
            self.write(f"{PRISMA_FOLDER}/migration_lock.toml", f'provider = "{self.provider}"\n')

    def add_model(self, name, prefix):
        model = f"\nmodel {name} {{\n  id Int @id\n}}\n"
        self.write(PRISMA_SCHEMA, self.read(PRISMA_SCHEMA) + model)
        self.migrate(f"{prefix}_{name}", f'CREATE TABLE "{name}" ("id" INTEGER PRIMARY KEY);\n')

    def model_branch(self, name, prefix):
        with self.branch(name):
            self.add_model(name, prefix)
        return name

    def tags(self, revision="main"):
        return folders_in(self, PRISMA_FOLDER, revision)


class Drizzle1:
    kind = "drizzle"
    lane = "drizzle"
    proof = "passed"

    def __init__(self, folder, shared_folder):
        self.project = Drizzle1Project.start(folder, shared_folder, "sqlite")

    def branch(self, name):
        return self.project.table_branch(name)

    def assert_healthy(self, names):
        assert names_of(self.project.tags()) == ["init", *names]
        self.project.assert_kit_is_content()


class Prisma:
    kind = "prisma"
    lane = PRISMA_FOLDER
    # The SQL is replayed. Only Prisma's schema engine could compare it with the schema.
    proof = "weaker"

    def __init__(self, folder, shared_folder):
        self.project = PrismaProject.start(folder)
        self._stamp = f"{datetime.now(UTC):%Y%m%d%H%M%S}"

    def branch(self, name):
        return self.project.model_branch(name, self._stamp)

    def assert_healthy(self, names):
        project = self.project
        project.pull()
        tags = project.tags()
        assert names_of(tags) == ["init", *names]
        assert len({tag.partition("_")[0] for tag in tags}) == len(tags)
        with closing(sqlite3.connect(":memory:")) as database:
            for tag in tags:
                database.executescript(project.read(f"{PRISMA_FOLDER}/{tag}/migration.sql"))
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_schema")]
        assert tables == ["users", *names]
        assert all(f"model {name} {{" in project.read(PRISMA_SCHEMA) for name in tables)
