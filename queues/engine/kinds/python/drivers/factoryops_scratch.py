"""What both drivers share. They are copied into the project and run by its Python, from 3.8."""

from __future__ import annotations

import importlib.util
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable, Iterable

from factoryops_cluster import Outage, started_postgres

_HERE = Path(__file__).resolve().parent


class NoDatabase(BaseException):
    """Not an Exception, so that no code of the project's takes it for its own."""


class Scratch:
    def __init__(self, cleanup: ExitStack) -> None:
        self.request: dict[str, Any] = json.loads((_HERE / "request.json").read_text())
        self.outcome: dict[str, Any] = {"stage": "load"}
        self._cleanup = cleanup
        self._files = cleanup.enter_context(tempfile.TemporaryDirectory())
        self._databases: set[str] = set()

    def begin(self, stage: str) -> None:
        self.outcome["stage"] = stage

    def sqlite(self, name: str) -> str:
        """The path of its file."""
        self.outcome.setdefault("server", f"SQLite {sqlite3.sqlite_version}")
        return os.path.join(self._files, f"{name}.sqlite3")

    def postgres(self, name: str) -> str:
        """The folder of the socket behind which it is. The user is `postgres`."""
        if not self.request["binaries"]:
            raise NoDatabase("this machine has no PostgreSQL server programs.")
        binaries, folder = Path(self.request["binaries"][0]), Path(self.request["folder"])
        if not self._databases:
            self._cleanup.enter_context(started_postgres(binaries, folder))
            version = (folder / "data" / "PG_VERSION").read_text().strip()
            self.outcome["server"] = f"PostgreSQL {version}"
        if name not in self._databases:
            create = [str(binaries / "createdb"), f"--host={folder}", "--username=postgres", name]
            if subprocess.call(create, env={}):
                raise Outage("createdb failed.")
            self._databases.add(name)
        return str(folder)

    def note_loaded(self, folders: Iterable[str]) -> None:
        self.outcome["loaded"] = [os.path.relpath(os.path.realpath(folder)) for folder in folders]


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def run(work: Callable[[Scratch], None]) -> None:
    here = os.getcwd()
    # An installed copy of the project may be another commit's.
    sys.path[:1] = [here, *filter(os.path.isdir, [os.path.join(here, "src")])]
    for name in ("SECRET_KEY", "DJANGO_SECRET_KEY"):
        os.environ.setdefault(name, "placeholder")
    with ExitStack() as cleanup:
        scratch = Scratch(cleanup)
        try:
            work(scratch)
            scratch.begin("done")
        except NoDatabase as reason:
            scratch.outcome["no_database"] = str(reason)
        except Outage as error:
            scratch.outcome["outage"] = str(error)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            said = " ".join(f"{type(error).__name__}: {error}".split())
            scratch.outcome["error"] = said.replace(here, ".")[:1000]
        (_HERE / "outcome.json").write_text(json.dumps(scratch.outcome))
