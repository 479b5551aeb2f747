"""Projects whose authors add packages with the real package managers."""

import fcntl
import json
import os
import subprocess
from importlib.metadata import version

import pytest

from factoryops.demo.shop import PROJECT
from tests.support.projects import SCHEMA, Project, first_schema, kit_config
from tests.support.python_tools import DjangoProject

# The package that holds each manager, how it adds a dependency, and how CI installs.
MANAGERS = {
    "npm": ("", "install --prefer-offline --no-audit", "ci --prefer-offline --no-audit"),
    "pnpm": ("pnpm@9.15.4", "add", "install --frozen-lockfile"),
    "pnpm-12": ("pnpm@12.31.0", "add", "install --frozen-lockfile"),
    "yarn": ("yarn@1.22.22", "add", "install --frozen-lockfile"),
    "yarn-4": ("@yarnpkg/cli-dist@4.9.2", "add", "install --immutable"),
    "bun": ("bun@1.3.0", "add", "install --frozen-lockfile"),
}


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


def fetched(shared_folder, name, command):
    """A folder in which `command` has run, once in a test run."""
    folder = shared_folder / f"tool-{name}"
    with (shared_folder / f"tool-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            folder.mkdir(exist_ok=True)
            subprocess.run(f"{command} && touch done", shell=True, cwd=folder, check=True)
    return folder


def install_uv(shared_folder, monkeypatch):
    """For the authors and the worker alike, which would otherwise fetch it for each command."""
    folder = fetched(shared_folder, "uv", "python3 -m pip install --quiet --target . uv")
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("FACTORYOPS_SANDBOX_PATHS", str(folder))


class NodeProject(Project):
    """Its package.json pins the manager, unless that is npm."""

    def __init__(self, folder, shared_folder, manager):
        super().__init__(folder)
        package, self._add, self._install = MANAGERS[manager]
        self.program, self._env = manager.partition("-")[0], dict(os.environ)
        self.manifest = {"name": "shop", "private": True}
        if package:
            tools = fetched(shared_folder, manager, f"npm install --silent --prefix . {package}")
            self._env["PATH"] = f"{tools}/node_modules/.bin:{os.environ['PATH']}"
            self.manifest["packageManager"] = f"{self.program}@{package.rpartition('@')[2]}"
        self._env |= {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
        self._env |= {"pnpm_config_strict_dep_builds": "false"}
        self.write(".gitignore", "node_modules\n.yarn\n")

    def write_manifest(self, path="package.json", **keys):
        own = self.manifest if path == "package.json" else {}
        self.write(path, json.dumps(own | keys, indent=2) + "\n")

    def manager(self, arguments, cwd="."):
        argv = [self.program, *arguments.split()]
        done = subprocess.run(
            argv, cwd=self.path / cwd, env=self._env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start_with_drizzle(self):
        self.write_manifest(**drizzle_packages())
        self.write("drizzle.config.ts", kit_config("sqlite"))
        self.write(SCHEMA, first_schema("sqlite"))
        self.manager("install")
        self.generate("init")
        self.push()
        return self

    def package_branch(self, table, package):
        """Its schema imports the package, so drizzle-kit fails wherever that is not installed."""
        with self.branch(table):
            self.manager(f"{self._add} {package}")
            self.write(SCHEMA, f'import "{package.rpartition("@")[0]}";\n{self.read(SCHEMA)}')
            self.add_table(table)
            self.generate(table)
        return table

    def assert_installs_as_locked(self):
        self.pull()
        self.manager(self._install)
        assert self.git("status", "--porcelain") == ""


class UvProject(DjangoProject):
    """A Django project whose packages uv keeps, in a .venv of its own."""

    def __init__(self, folder):
        Project.__init__(self, folder)
        self.write(".gitignore", "*.sqlite3\n.venv\n")
        project = 'name = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
        needs = f'dependencies = ["django=={version("django")}"]\n'
        self.write("pyproject.toml", f"[project]\n{project}{needs}")

    def uv(self, *arguments):
        kept = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        argv = ["uv", *arguments]
        done = subprocess.run(argv, cwd=self.path, env=kept, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, *arguments):
        return self.uv("run", "python", "-B", *arguments)

    def package_branch(self, table, package):
        with self.branch(table):
            self.uv("add", package)
            model = f"class {table.title()}(models.Model):\n    title = models.TextField()\n"
            self.write(
                "shop/models.py", f"import {package}\n{self.read('shop/models.py')}\n\n{model}"
            )
            self.manage("makemigrations", "shop", f"--name={table}")
        return table


def drizzle_packages():
    pinned = json.loads((PROJECT / "package.json").read_text())
    kit = {"drizzle-kit": pinned["devDependencies"]["drizzle-kit"]}
    return {"dependencies": pinned["dependencies"], "devDependencies": kit}
