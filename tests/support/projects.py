"""Real git repositories, worked on with the real drizzle-kit, as an author would."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import tomli_w

from factoryops.demo.shop import PROJECT

SCHEMA = "src/schema.ts"
JOURNAL = "drizzle/meta/_journal.json"
DAY_MS = 86_400_000
# Drizzle's own migrator, for a PostgreSQL whose login is the argument.
MIGRATE = """
import { drizzle } from "drizzle-orm/node-postgres";
import { migrate } from "drizzle-orm/node-postgres/migrator";
const database = drizzle({ connection: JSON.parse(process.argv[1]) });
await migrate(database, { migrationsFolder: "drizzle" });
await database.$client.end();
"""

_CORES = {"sqlite": "sqlite", "postgresql": "pg", "mysql": "mysql"}
_SCHEMA = """\
import {{ {integer}, {core}Table as table, text }} from "drizzle-orm/{core}-core";

export const users = table("users", {{
  id: integer("id").primaryKey(),
  name: text("name"),
  city: text("city"),
}});
"""


def kit_config(dialect, schema=f"./{SCHEMA}", out="./drizzle", more=""):
    return f'export default {{ dialect: "{dialect}", schema: "{schema}", out: "{out}", {more} }};\n'


def first_schema(dialect):
    integer = "int as integer" if dialect == "mysql" else "integer"
    return _SCHEMA.format(core=_CORES[dialect], integer=integer)


class Project:
    def __init__(self, folder):
        self.name = folder.name
        self.remote = folder / "remote.git"
        self.path = folder / "clone"
        self.path.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main", self.remote)
        self.git("init", "--initial-branch=main")
        self.git("remote", "add", "origin", self.remote)

    @classmethod
    def plain(cls, folder):
        project = cls(folder)
        project.write("notes.txt", "one\ntwo\nthree\n")
        project.push()
        return project

    @classmethod
    def copy_of(cls, template, folder):
        project = cls(folder)
        shutil.copytree(template, folder, symlinks=True, dirs_exist_ok=True)
        project.git("remote", "set-url", "origin", project.remote)
        return project

    @classmethod
    def with_packages(cls, folder, node_modules):
        project = cls(folder)
        shutil.copytree(PROJECT, project.path, dirs_exist_ok=True)
        (project.path / "node_modules").symlink_to(node_modules)
        project.write(".gitignore", "node_modules\n")
        return project

    @classmethod
    def drizzle(cls, folder, node_modules, dialect, *, kit="", schema=""):
        project = cls.with_packages(folder, node_modules)
        project.write("drizzle.config.ts", kit_config(dialect, more=kit))
        project.write(SCHEMA, first_schema(dialect) + schema)
        project.generate("init")
        project.push()
        return project

    def git(self, *arguments, cwd=None):
        done = subprocess.run(["git", *arguments], cwd=cwd or self.path, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).strip()

    def write(self, path, content):
        file = self.path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, path):
        return (self.path / path).read_text()

    def replace(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new, 1))

    def remove(self, path):
        (self.path / path).unlink()

    @contextmanager
    def json(self, path):
        value = json.loads(self.read(path))
        yield value
        self.write(path, json.dumps(value, indent=2))

    def commit(self, message="Work"):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", f"--message={message}")
        return self.git("rev-parse", "HEAD")

    def push(self, message="Work"):
        head = self.commit(message)
        self.git("push", "--force", "origin", "HEAD")
        return head

    @contextmanager
    def branch(self, name, start="main"):
        """Work on a branch from `start` as this clone last saw it, then commit and push."""
        self.git("switch", "--force-create", name, start)
        yield
        self.push(f"Work on {name}")

    @contextmanager
    def on_main(self):
        """Push straight to main, as someone who does not use the queue."""
        self.pull()
        yield
        self.push("Direct push")

    def pull(self):
        self.git("fetch", "origin")
        self.git("switch", "--force-create", "main", "origin/main")

    def configure(self, **tables):
        with self.on_main():
            self.write(".factoryops.toml", tomli_w.dumps(tables))

    def file_branch(self, name, path=None, content="text\n", start="main"):
        with self.branch(name, start):
            self.write(path or f"{name}.txt", content)
        return name

    def table_branch(self, name, start="main"):
        with self.branch(name, start):
            self.add_table(name)
            self.generate(name)
        return name

    def column_branch(self, name, column=None, kind="text"):
        with self.branch(name):
            self.add_column(column or name, kind)
            self.generate(name)
        return name

    def add_table(self, name, path=SCHEMA):
        columns = '  id: integer("id").primaryKey(),\n'
        self.write(
            path, f'{self.read(path)}\nexport const {name} = table("{name}", {{\n{columns}}});\n'
        )

    def add_column(self, name, kind="text"):
        last = '  city: text("city"),\n'
        self.replace(SCHEMA, last, f'{last}  {name}: {kind}("{name}"),\n')

    def kit(self, *arguments, cwd="."):
        argv = ["node", self.path / "node_modules/drizzle-kit/bin.cjs", *arguments]
        return subprocess.run(
            argv, cwd=self.path / cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def generate(self, name, *options, sql=None, cwd="."):
        """Generate a migration, perhaps put other SQL in it, and return that file's path."""
        done = self.kit("generate", f"--name={name}", *options, cwd=cwd)
        assert "Your SQL migration file" in done.stdout, done.stdout + done.stderr
        file = self.path / cwd / done.stdout.rpartition("➜ ")[2].rpartition(" ")[0]
        if sql is not None:
            file.write_bytes(sql.encode())
        return str(file.relative_to(self.path))

    def custom(self, name, sql):
        return self.generate(name, "--custom", sql=sql)

    def tip(self, branch="main"):
        return self.git("rev-parse", f"refs/heads/{branch}", cwd=self.remote)

    def show(self, path, revision="main"):
        argv = ["git", "show", f"{revision}:{path}"]
        return subprocess.run(argv, cwd=self.remote, capture_output=True, check=True).stdout

    def files(self, revision="main"):
        return self.git("ls-tree", "-r", "-z", "--name-only", revision, cwd=self.remote).split(
            "\0"
        )[:-1]

    def journal(self, revision="main", path=JOURNAL):
        return json.loads(self.show(path, revision))["entries"]

    def tags(self, revision="main", path=JOURNAL):
        return [entry["tag"] for entry in self.journal(revision, path)]

    def assert_kit_is_content(self, *options, cwd="."):
        self.pull()
        generated, checked = (self.kit(verb, *options, cwd=cwd) for verb in ("generate", "check"))
        assert "No schema changes" in generated.stdout, generated.stdout + generated.stderr
        assert (checked.returncode, checked.stderr) == (0, "")
        assert "Everything's fine" in checked.stdout

    def cli(self, *arguments, cwd="."):
        return run_cli(*arguments, cwd=self.path / cwd)

    def cli_json(self, *arguments, cwd="."):
        done = self.cli(*arguments, "--json", cwd=cwd)
        return done.returncode, json.loads(done.stdout)


def run_cli(*arguments, cwd=None, env=None):
    argv = [sys.executable, "-P", "-m", "factoryops", *map(str, arguments)]
    done = subprocess.run(
        argv, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def codes(findings, severity="error"):
    return sorted(finding["code"] for finding in findings if finding["severity"] == severity)
