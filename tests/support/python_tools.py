"""Django and Alembic projects, worked on with the real tools."""

import os
import subprocess
import sys
from importlib.metadata import version

from tests.support.projects import Project, run_cli

# One list for both, so that the queue installs it once in a test run.
_PACKAGES = ("django", "alembic", "sqlalchemy", "psycopg", "psycopg-binary")
REQUIREMENTS = "".join(f"{name}=={version(name)}\n" for name in _PACKAGES)

_MANAGE = """\
import os
import sys

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
execute_from_command_line(sys.argv)
"""
_SETTINGS = """\
SECRET_KEY = "test"
INSTALLED_APPS = {apps}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}}}
"""
_MODELS = """\
from django.db import models


class Item(models.Model):
    name = models.CharField(max_length=10)
    note = models.TextField(null=True)
"""
_REVISION = '''\
"""{name}

Revision ID: {id}
Revises: {shown}
"""
import sqlalchemy as sa
from alembic import op

revision = "{id}"
down_revision = {parent!r}
{more}

def upgrade():
    op.create_table("{table}", sa.Column("id", sa.Integer, primary_key=True))
'''


class PythonProject(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.write("requirements.txt", REQUIREMENTS)
        self.write(".gitignore", "*.sqlite3\n.venv\n")
        # As an author's checkout has one.
        (self.path / ".venv").symlink_to(sys.prefix)

    def python(self, *arguments):
        env = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        argv = [sys.executable, "-B", *arguments]
        done = subprocess.run(argv, cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def cli(self, *arguments, cwd="."):
        # Not the tests' own settings.
        return run_cli(*arguments, cwd=self.path / cwd, env={"DJANGO_SETTINGS_MODULE": "settings"})

    def names_in(self, folder):
        own = (path.removeprefix(f"{folder}/") for path in self.files() if path.startswith(folder))
        return [name[:-3] for name in own if name.endswith(".py") and name != "__init__.py"]


class DjangoProject(PythonProject):
    @classmethod
    def start(cls, folder, apps=("shop",)):
        project = cls(folder)
        project.write("manage.py", _MANAGE)
        project.write("settings.py", _SETTINGS.format(apps=list(apps)))
        for app in apps:
            project.write(f"{app}/__init__.py", "")
            project.write(f"{app}/models.py", _MODELS)
        project.manage("makemigrations", *apps)
        project.push()
        return project

    def manage(self, *arguments):
        return self.python("manage.py", *arguments)

    def add_field(self, name, field="TextField(null=True)", app="shop"):
        path = f"{app}/models.py"
        self.write(path, f"{self.read(path)}    {name} = models.{field}\n")
        self.manage("makemigrations", app, f"--name={name}")

    def field_branch(self, name, start="main"):
        with self.branch(name, start):
            self.add_field(name)
        return name

    def assert_django_is_content(self):
        self.pull()
        assert "No changes detected" in self.manage("makemigrations", "--check")
        self.manage("migrate")


class AlembicProject(PythonProject):
    @classmethod
    def start(cls, folder, first="aaa111", url="sqlite:///db.sqlite3"):
        project = cls(folder)
        project.alembic("init", "db")
        project.replace("alembic.ini", "driver://user:pass@localhost/dbname", url)
        project.add_revision(first, None, "init")
        project.push()
        return project

    def alembic(self, *arguments):
        return self.python("-m", "alembic", *arguments)

    def add_revision(self, id_, parent, name, *, table=None, more=""):
        shown = ", ".join(parent) if isinstance(parent, tuple) else parent or ""
        facts = {"id": id_, "parent": parent, "shown": shown, "table": table or name}
        self.write(f"db/versions/{id_}_{name}.py", _REVISION.format(name=name, more=more, **facts))

    def revision_branch(self, name, id_, parent, start="main", **more):
        with self.branch(name, start):
            self.add_revision(id_, parent, name, **more)
        return name

    def history(self):
        """Alembic's own account, oldest first."""
        self.pull()
        return self.alembic("history").splitlines()[::-1]
