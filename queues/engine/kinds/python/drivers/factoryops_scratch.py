"""What both drivers share. They are copied into the project and run by its Python, from 3.8."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable, Iterable

_HERE = Path(__file__).resolve().parent
_FOREIGN = re.compile(r"^\.\.|-packages/|^\.factoryops|^<")


class NoDatabase(BaseException):
    """Not an Exception, so that no code of the project's takes it for its own."""


class Outage(BaseException):
    """The scratch database itself does not work."""


class Scratch:
    """Databases come from another program, which FactoryOps's own Python runs."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.request: dict[str, Any] = json.loads((_HERE / "request.json").read_text())
        self.outcome: dict[str, Any] = {"stage": "load"}
        # What the migrations have sent, as the driver notes it.
        self.statements: list[str] = []
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._host = cleanup.enter_context(subprocess.Popen(self.request["host"], **pipes))

    def begin(self, stage: str) -> None:
        self.outcome["stage"] = stage

    def database(self, name: str, engine: str) -> dict[str, str]:
        """How to log in: `name`, and for a server `user`, `password` and a socket as `host`."""
        if engine not in self.request["engines"]:
            raise NoDatabase(f"this machine has no server programs for {engine}.")
        login: dict[str, str] = self._ask("database", name, engine)
        server = login.pop("server")
        if engine != "sqlite" or "server" not in self.outcome:
            self.outcome["server"] = server
        return login

    def migrate(
        self,
        name: str,
        history: Callable[[], Any],
        upgrade: Callable[[], None],
        hints_from: Callable[[Any], dict[str, Any]] = lambda state: {},
    ) -> Callable[[], None]:
        """Run both on that database. Returns the second run, on rows, which undoes the first.

        Each must close its connections.
        """
        self.begin("history")
        state, asked = history(), self.request.get("rows")
        self.begin("upgrade")
        if not asked:
            upgrade()
            return lambda: None
        self._ask("begin_upgrade", name, asked["level"] != "off")
        self.statements.clear()
        upgrade()
        seen = self._ask("end_upgrade", name, self.statements)
        self.outcome.setdefault("hazards", []).extend(seen["hazards"])

        def on_rows() -> None:
            earlier = self.outcome.get("rows", {})
            is_decided = any(map(earlier.get, ("failure", "losses", "obstacle")))
            if asked["level"] == "off" or not seen["needs_rows"] or is_decided:
                return
            self.begin("rows")
            if not self._ask("restore", name):
                history()
            rows = self.outcome["rows"] = self._ask("fill", name, asked["seed"], hints_from(state))
            if rows["filled"]:
                rows.update(self._upgrade_rows(name, upgrade))

        return on_rows

    def _upgrade_rows(self, name: str, upgrade: Callable[[], None]) -> dict[str, Any]:
        self.statements.clear()
        try:
            upgrade()
        except Exception as error:
            traceback.print_exc()
            # The innermost frame that is the project's own is the migration.
            files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
            own = [file for file in map(os.path.relpath, files) if not _FOREIGN.search(file)]
            script = getattr(error, "migration", None) or (own[-1] if own else "The upgrade")
            statement = getattr(error, "statement", None) or ""
            cause = _told(getattr(error, "orig", None) or error)
            return {"failure": {"script": script, "statement": statement, "error": cause}}
        return {"losses": self._ask("compare", name, self.statements)}

    def _ask(self, *call: Any) -> Any:
        assert self._host.stdout
        print(json.dumps(call), file=self._host.stdin, flush=True)
        answer = json.loads(self._host.stdout.readline() or '{"outage": "Its program ended."}')
        if "outage" in answer:
            raise Outage(answer["outage"])
        return answer["result"]

    def note_loaded(self, folders: Iterable[str]) -> None:
        self.outcome["loaded"] = [os.path.relpath(os.path.realpath(folder)) for folder in folders]


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _told(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).replace(os.getcwd(), ".")[:1000]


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
            scratch.outcome["error"] = _told(error)
        (_HERE / "outcome.json").write_text(json.dumps(scratch.outcome))
