"""Carry out one trial."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path

from queues.engine.proof.replay.database import Database, Failed, Outage, Server
from queues.engine.proof.replay.protocol import (
    OUTCOME_FILE,
    TRIAL_FILE,
    Item,
    Outcome,
    Script,
    Trial,
)

_SHARED_OBJECTS = ("CREATE SCHEMA ", "CREATE ROLE ")


def main() -> None:
    trial = _read_trial()
    try:
        with _server(trial.engine) as server:
            outcome = _Run(server, trial).outcome()
    except Outage as error:
        outcome = Outcome(outage=str(error))
    Path(OUTCOME_FILE).write_text(json.dumps(asdict(outcome)))
    for name, value in vars(outcome).items():
        if value and name.endswith(("server", "outage", "failure")):
            print(f"{name.replace('_', ' ')}: {value}")


class _Run:
    def __init__(self, server: Server, trial: Trial) -> None:
        self._server = server
        self._trial = trial
        self._outcome = Outcome(server.description)
        self._prerequisites: list[str] = []

    def outcome(self) -> Outcome:
        trial, outcome = self._trial, self._outcome
        try:
            self._upgrade_history()
        except Failed as failed:
            outcome.history_failure = failed.failure
            if trial.schema_before is not None:
                with suppress(Failed), self._from_schema(trial.schema_before) as database:
                    self._upgrade(database)
        if outcome.after is None:
            return outcome
        if trial.schema_before is not None:
            with suppress(Failed):
                outcome.schema_before = self._catalog_of(trial.schema_before)
        try:
            outcome.schema_after = self._catalog_of(trial.schema_after)
        except Failed as failed:
            outcome.schema_failure = failed.failure
        if trial.fresh is not None:
            try:
                with self._prepared() as database:
                    database.run_atomically(trial.fresh)
            except Failed as failed:
                outcome.fresh_failure = failed.failure
        return outcome

    def _upgrade_history(self) -> None:
        with self._prepared() as database:
            try:
                for script in self._trial.history:
                    database.run_as_it_can(script)
                self._upgrade(database)
            finally:
                self._prerequisites = database.prerequisites()

    def _upgrade(self, database: Database) -> None:
        outcome = self._outcome
        outcome.before = database.catalog()
        database.watch()
        try:
            if self._trial.is_atomic:
                database.run_atomically(self._trial.upgrade)
            for script in () if self._trial.is_atomic else self._trial.upgrade:
                database.run_as_it_can(script)
        except Failed as failed:
            outcome.upgrade_failure = failed.failure
        else:
            outcome.after, outcome.lost = database.catalog(), database.lost()
            self._prerequisites += database.prerequisites()

    def _catalog_of(self, schema: Script) -> list[Item]:
        with self._from_schema(schema) as database:
            return database.catalog()

    @contextmanager
    def _from_schema(self, schema: Script) -> Iterator[Database]:
        # Preparation or the prerequisites may have made these already.
        shared = [text for text in schema.statements if text.lstrip().startswith(_SHARED_OBJECTS)]
        rest = [text for text in schema.statements if text not in shared]
        with self._prepared() as database:
            for statement in dict.fromkeys([*self._prerequisites, *shared]):
                with suppress(Failed):
                    database.execute(schema.name, statement)
            database.run_in_any_order(Script(schema.name, rest))
            yield database

    @contextmanager
    def _prepared(self) -> Iterator[Database]:
        with self._server.database() as database:
            for script in self._trial.preparation:
                database.run(script)
            yield database


def _read_trial() -> Trial:
    values = json.loads(Path(TRIAL_FILE).read_text())
    for name in ("preparation", "history", "upgrade", "fresh"):
        values[name] = values[name] and [Script(*script) for script in values[name]]
    for name in ("schema_before", "schema_after"):
        values[name] = values[name] and Script(*values[name])
    return Trial(**values)


def _server(engine: str) -> AbstractContextManager[Server]:
    # Imported late, since psycopg takes longer to load than a SQLite trial takes to run.
    if engine == "sqlite":
        from queues.engine.proof.replay.sqlite import SqliteServer

        return nullcontext(SqliteServer())
    from queues.engine.proof.replay.postgres import running_postgres

    return running_postgres(binaries=Path(sys.argv[1]), folder=Path(sys.argv[2]))
