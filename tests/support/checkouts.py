"""A repository on a laptop: local branches and worktrees, and no remote unless it is pushed to."""

import json
from contextlib import chdir, contextmanager

import tomli_w
from typer.testing import CliRunner

from factoryops.cli.app import app
from tests.support.projects import Project

ROUTES = "from app import home\n\nROUTES = [\n    home,\n]\n\n\ndef price():\n    return 1\n"


class Laptop(Project):
    @classmethod
    def shop(cls, folder, **config):
        shop = cls(folder)
        shop.write("CHANGELOG.md", "# Changelog\n\n## Unreleased\n\n- The start\n")
        shop.write("routes.py", ROUTES)
        shop.write("migrations/001_start.sql", "CREATE TABLE start (id int);\n")
        shop.write("migrations/002_users.sql", "CREATE TABLE users (id int);\n")
        shop.write("notes.txt", "one\ntwo\nthree\n")
        shop.write(".gitignore", ".env\n")
        if config:
            shop.write(".factoryops.toml", tomli_w.dumps(config))
        shop.commit("Start")
        return shop

    @contextmanager
    def local_branch(self, name, start="main"):
        self.git("switch", "--create", name, start)
        yield
        self.commit(f"Work on {name}")
        self.git("switch", "main")

    def with_file(self, name, path=None, content="text\n", start="main"):
        with self.local_branch(name, start):
            self.write(path or f"{name}.txt", content)
        return name

    def feature(self, name, start="main"):
        """It collides with every other in a migration's number, a changelog and a list."""
        with self.local_branch(name, start):
            number = len(list(self.path.glob("migrations/*"))) + 1
            self.write(f"migrations/{number:03}_{name}.sql", f"CREATE TABLE {name} (id int);\n")
            self.replace("CHANGELOG.md", "- The start\n", f"- The start\n- Add {name}\n")
            self.replace("routes.py", "    home,\n", f'    home,\n    "{name}",\n')
        return name

    def repriced(self, name, price):
        with self.local_branch(name):
            self.replace("routes.py", "return 1", f"return {price}")
        return name

    def worktree(self, branch):
        self.git("worktree", "add", folder := self.path.parent / f"at-{branch}", branch)
        return folder

    def at(self, name="main"):
        return self.git("rev-parse", name)

    def listed(self, folder=".", revision="main"):
        return self.git("ls-tree", "--name-only", f"{revision}:{folder.strip('.')}").split("\n")

    def run(self, *arguments, cwd=None):
        """In this process, which spares the start of Python."""
        with chdir(cwd or self.path):
            return CliRunner().invoke(app, list(arguments), catch_exceptions=False)

    def ask(self, *arguments, cwd=None):
        done = self.run(*arguments, "--json", cwd=cwd)
        return done.exit_code, json.loads(done.stdout)

    def land(self, *arguments, cwd=None):
        return outcomes(self.ask("land", *arguments, cwd=cwd)[1])


def outcomes(answer):
    return [
        f"{one['state']}: {one['reason']['code']}" if one["reason"] else one["state"]
        for one in answer["results"]
    ]
