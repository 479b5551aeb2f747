"""Serve scratch databases to the driver that started this program, in a project's own Python.

Each line of input is a call, as JSON, and each line of output is its answer.
"""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from queues.engine.proof.replay import servers
from queues.engine.proof.replay.database import Database, Failed, Outage, Server
from queues.engine.proof.replay.protocol import Item, Script
from queues.engine.proof.replay.rows import second_run
from queues.engine.proof.replay.rows.filling import Hints


class _Host:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._servers: dict[str, Server] = {}
        self._databases: dict[str, Database] = {}
        self._before: dict[str, list[Item]] = {}
        self._runs: dict[str, second_run.SecondRun] = {}

    def database(self, name: str, engine: str) -> dict[str, str]:
        if engine not in self._servers:
            running = servers.running(engine, is_open=engine == "sqlite")
            self._servers[engine] = self._cleanup.enter_context(running)
        server = self._servers[engine]
        if name not in self._databases:
            self._databases[name] = self._cleanup.enter_context(server.database())
        return {"server": server.description, **self._databases[name].login}

    def begin_upgrade(self, name: str, with_rows: bool) -> None:
        database = self._databases[name]
        self._before[name] = database.catalog()
        if with_rows:
            database.save()
        database.watch_locks()

    def end_upgrade(self, name: str, sql: list[str]) -> dict[str, Any]:
        database, before = self._databases[name], self._before[name]
        after, statements = database.catalog(), second_run.plain_statements(database, sql)
        run = self._runs[name] = second_run.SecondRun(database, before, after, statements)
        return {"hazards": database.hazards(), "needs_rows": run.is_needed}

    def restore(self, name: str) -> bool:
        return self._databases[name].restore()

    def fill(self, name: str, seed: list[Any] | None, hints: Hints) -> dict[str, Any]:
        run = self._runs[name]
        run.fill(Script(*seed) if seed else None, hints)
        return asdict(run.outcome)

    def compare(self, name: str, sql: list[str]) -> list[str]:
        run = self._runs[name]
        run.compare(second_run.plain_statements(self._databases[name], sql))
        return run.outcome.losses


def main() -> None:
    with ExitStack() as cleanup:
        host = _Host(cleanup)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            try:
                answer = {"result": getattr(host, method)(*arguments)}
            except Outage as error:
                answer = {"outage": str(error)}
            except Failed as failed:
                answer = {"outage": str(failed.failure)}
            print(json.dumps(answer), flush=True)
