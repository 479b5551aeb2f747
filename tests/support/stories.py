"""Each kind's side of one story: a branch takes the next value, and main is healthy afterwards."""

import json
import sqlite3
import subprocess
from contextlib import closing

from tests.support.projects import Project
from tests.support.python_tools import AlembicProject, DjangoProject


def npm(project, *arguments):
    argv = ["npm", *arguments, "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    done = subprocess.run(argv, cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Django:
    kind, lane, proof = "django", "shop/migrations", "passed"

    def __init__(self, folder, _shared_folder):
        self.project = DjangoProject.start(folder)

    def branch(self, name):
        return self.project.field_branch(name)

    def assert_healthy(self, names):
        numbered = [f"{at:04}_{name}" for at, name in enumerate(["initial", *names], 1)]
        assert self.project.names_in(self.lane) == numbered
        self.project.assert_django_is_content()


class Alembic:
    kind, lane, proof = "alembic", "db/versions", "passed"

    def __init__(self, folder, _shared_folder):
        self.project = AlembicProject.start(folder)

    def branch(self, name):
        with self.project.branch(name):
            self.project.alembic("revision", f"--message={name}")
        return name

    def assert_healthy(self, names):
        assert [line.rpartition(" ")[2] for line in self.project.history()] == ["init", *names]
        self.project.alembic("upgrade", "head")


class Sql:
    kind, lane, proof = "sql", "migrations", "not_run"

    def __init__(self, folder, _shared_folder):
        self.project = Project(folder)
        self.project.write("migrations/028_init.sql", "CREATE TABLE init (id int);\n")
        self.project.push()

    def branch(self, name):
        sql = f"CREATE TABLE {name} (id int);\n"
        return self.project.file_branch(name, f"migrations/029_{name}.sql", sql)

    def assert_healthy(self, names):
        paths = [f"migrations/{at:03}_{name}.sql" for at, name in enumerate(["init", *names], 28)]
        assert self.project.files() == paths
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript("".join(self.project.show(path).decode() for path in paths))


class Knex:
    kind, lane, proof = "code", "migrations", "not_run"

    def __init__(self, folder, _shared_folder):
        self.project = Project(folder)
        self.project.write("migrations/007_init.js", "exports.up = (knex) => knex.select(1);\n")
        self.project.push()

    def branch(self, name):
        return self.project.file_branch(name, f"migrations/008_{name}.js", "exports.up = () => {};")

    def assert_healthy(self, names):
        paths = [f"migrations/{at:03}_{name}.js" for at, name in enumerate(["init", *names], 7)]
        assert self.project.files() == paths


class Sequence:
    kind, lane, proof = "sequence", "docs/adr", "passed"

    def __init__(self, folder, _shared_folder):
        self.project = Project(folder)
        self.project.write("docs/adr/0122-start.md", "# 122. Start\n")
        self.project.write("docs/adr/README.md", "- [Start](0122-start.md)\n")
        self.project.push()

    def branch(self, name):
        project = self.project
        with project.branch(name):
            project.write(f"docs/adr/0123-{name}.md", f"---\nid: 0123\n---\n# 123. {name}\n")
            index = project.read("docs/adr/README.md")
            project.write("docs/adr/README.md", f"{index}- [{name}](0123-{name}.md)\n")
        return name

    def assert_healthy(self, names):
        index = self.project.show("docs/adr/README.md").decode().splitlines()
        for at, name in enumerate(names, 123):
            text = self.project.show(f"docs/adr/{at:04}-{name}.md").decode()
            assert text == f"---\nid: {at:04}\n---\n# {at}. {name}\n"
            assert index[at - 122] == f"- [{name}]({at:04}-{name}.md)"


class Counter:
    """A value is never rewritten, so each author reserves the next one."""

    kind, lane, proof = "counter", "codes", "passed"

    def __init__(self, folder, _shared_folder):
        self.project = Project.plain(folder)
        with self.project.on_main():
            self.project.write("errors.py", "START = 'E100'\n")
        table = {"kind": "counter", "files": ["errors.py"], "pattern": r"'E(\d+)'"}
        self.project.configure(namespaces={"codes": table})
        self.reserve = None

    def branch(self, name):
        line = f"{name.upper()} = 'E{self.reserve()}'\n"
        return self.project.file_branch(name, "errors.py", f"START = 'E100'\n{line}")

    def assert_healthy(self, names):
        lines = [f"{name.upper()} = 'E{at}'" for at, name in enumerate(["start", *names], 100)]
        assert self.project.show("errors.py").decode().splitlines() == lines


class Npm:
    kind, lane, proof = "generated", "package-lock.json", "passed"

    def __init__(self, folder, _shared_folder):
        self.project = Project(folder)
        self.project.write(".gitignore", "node_modules\n")
        self.project.write("package.json", '{\n  "name": "app"\n}\n')
        npm(self.project, "install", "--package-lock-only", "--save-exact", "wrappy@1.0.2")
        self.project.push()
        self._packages = iter(["inherits@2.0.4", "isarray@2.0.5", "ms@2.1.3"])

    def branch(self, name):
        with self.project.branch(name):
            npm(self.project, "install", "--package-lock-only", "-E", next(self._packages))
        return name

    def assert_healthy(self, names):
        self.project.pull()
        npm(self.project, "install", "--package-lock-only")
        assert self.project.git("status", "--porcelain") == ""
        npm(self.project, "ci")
        locked = json.loads(self.project.read("package-lock.json"))["packages"]
        assert len(locked[""]["dependencies"]) == len(locked) - 1 == len(names) + 1


class Exclusive:
    kind, lane, proof = "exclusive", "general", None

    def __init__(self, folder, _shared_folder):
        self.project = Project.plain(folder)
        table = {"kind": "exclusive", "files": ["dev/ACTIVE_TASK.json"], "take": "incoming"}
        self.project.configure(namespaces={"task": table})

    def branch(self, name):
        return self.project.file_branch(name, "dev/ACTIVE_TASK.json", json.dumps({"task": name}))

    def assert_healthy(self, names):
        assert json.loads(self.project.show("dev/ACTIVE_TASK.json")) == {"task": names[-1]}


class Version:
    kind, lane, proof = "version", "release", None

    def __init__(self, folder, _shared_folder):
        self.project = Project.plain(folder)
        with self.project.on_main():
            self.project.write("VERSION", "1.4.0\n")
        self.project.configure(namespaces={"release": {"kind": "version", "files": ["VERSION"]}})

    def branch(self, name):
        with self.project.branch(name):
            self.project.write("VERSION", "1.4.1\n")
            self.project.write(name, "")
        return name

    def assert_healthy(self, names):
        assert self.project.show("VERSION") == f"1.4.{len(names)}\n".encode()
