"""Carry out one trial."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from queues.engine.proof.replay import commands, servers
from queues.engine.proof.replay.database import Database, Failed, Outage, Server
from queues.engine.proof.replay.protocol import (
    OUTCOME_FILE,
    PLACEHOLDER,
    TRIAL_FILE,
    Item,
    Migrator,
    Outcome,
    Script,
    Trial,
)

_SHARED_OBJECTS = ("CREATE SCHEMA ", "CREATE ROLE ")


def main() -> None:
    trial = _read_trial()
    try:
        with servers.running(trial.engine, is_open=trial.migrator is not None) as server:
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
        if trial.is_parse_only:
            return self._parse()
        try:
            self._upgrade_history()
        except Failed as failed:
            outcome.history_failure = failed.failure
            if trial.schema_before is not None:
                with suppress(Failed), self._from_schema(trial.schema_before) as database:
                    # It has no record of what has run, so the project's command would start over.
                    self._upgrade(database, None)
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
                    self._run(database, trial.fresh, trial.migrator)
            except Failed as failed:
                outcome.fresh_failure = failed.failure
        return outcome

    def _parse(self) -> Outcome:
        skipped = PLACEHOLDER if self._trial.has_placeholders else None
        try:
            with self._server.database() as database:
                for script in self._trial.upgrade:
                    database.parse(script, skipped)
        except Failed as failed:
            self._outcome.upgrade_failure = failed.failure
        return self._outcome

    def _upgrade_history(self) -> None:
        with self._prepared() as database:
            try:
                if (migrator := self._trial.migrator) and self._trial.history:
                    with commands.with_targets_folder(migrator):
                        commands.migrate(migrator, database)
                for script in () if migrator else self._trial.history:
                    database.run_as_it_can(script)
                self._upgrade(database, migrator)
            finally:
                self._prerequisites = database.prerequisites()

    def _upgrade(self, database: Database, migrator: Migrator | None) -> None:
        outcome = self._outcome
        outcome.before = database.catalog()
        database.watch()
        try:
            self._run(database, self._trial.upgrade, migrator)
        except Failed as failed:
            outcome.upgrade_failure = failed.failure
        else:
            outcome.after = database.catalog()
            outcome.lost = database.lost() if database.sees_all or not migrator else []
            self._prerequisites += database.prerequisites()

    def _run(self, database: Database, scripts: list[Script], migrator: Migrator | None) -> None:
        if migrator:
            commands.migrate(migrator, database)
        elif self._trial.is_atomic:
            database.run_atomically(scripts)
        else:
            for script in scripts:
                database.run_as_it_can(script)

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
    values["migrator"] = values["migrator"] and Migrator(*values["migrator"])
    return Trial(**values)
