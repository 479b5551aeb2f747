"""Carry out one trial."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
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
from queues.engine.proof.replay.rows import second_run

_SHARED_OBJECTS = ("CREATE SCHEMA ", "CREATE ROLE ")


def main() -> None:
    trial = _read_trial()
    try:
        with servers.running(trial.engine, is_open=trial.migrator is not None) as server:
            outcome = carry_out(trial, server)
    except Outage as error:
        outcome = Outcome(outage=str(error))
    Path(OUTCOME_FILE).write_text(json.dumps(asdict(outcome)))
    for name, value in vars(outcome).items():
        if value and name.endswith(("server", "outage", "failure")):
            print(f"{name.replace('_', ' ')}: {value}")


def carry_out(trial: Trial, server: Server) -> Outcome:
    return _Run(server, trial).outcome()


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
                with suppress(Failed), self._server.database() as database:
                    # It has no record of what has run, so the project's command would start over.
                    self._upgrade(database, partial(self._load, trial.schema_before), None)
        if outcome.after is None:
            return outcome
        if trial.schema_before is not None:
            with suppress(Failed):
                outcome.schema_before = self._catalog_of(trial.schema_before)
        try:
            if trial.schema_after is not None:
                outcome.schema_after = self._catalog_of(trial.schema_after)
        except Failed as failed:
            outcome.schema_failure = failed.failure
        if trial.fresh is not None:
            try:
                with self._server.database() as database:
                    self._prepare(database)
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
        with self._server.database() as database:
            try:
                self._upgrade(database, self._replay_history, self._trial.migrator)
            finally:
                self._prerequisites = self._prerequisites or database.prerequisites()

    def _replay_history(self, database: Database) -> None:
        self._prepare(database)
        if (migrator := self._trial.migrator) and self._trial.history:
            with commands.with_targets_folder(migrator):
                commands.migrate(migrator, database)
        for script in () if migrator else self._trial.history:
            database.run_as_it_can(script)

    def _upgrade(
        self, database: Database, start: Callable[[Database], None], migrator: Migrator | None
    ) -> None:
        """`start` takes an empty database to where the upgrade begins."""
        trial, outcome = self._trial, self._outcome
        start(database)
        outcome.before = before = database.catalog()
        statements = self._statements(database)
        if trial.with_rows and (
            statements is None or second_run.touched_tables(before, before, statements)
        ):
            database.save()
        database.watch()
        if trial.watches_locks:
            database.watch_locks()
        try:
            outcome.unwrapped = self._run(database, trial.upgrade, migrator)
        except Failed as failed:
            outcome.upgrade_failure = failed.failure
            return
        outcome.after = after = database.catalog()
        outcome.lost = database.lost() if database.sees_all or not migrator else []
        outcome.hazards = database.hazards()
        self._prerequisites += database.prerequisites()
        run = second_run.SecondRun(database, before, after, statements)
        if not (trial.with_rows and run.is_needed):
            return
        if not database.restore():
            start(database)
        outcome.rows = run.outcome
        if run.fill(trial.seed, {}):
            try:
                if trial.enforces_keys:
                    database.execute("", "PRAGMA foreign_keys = ON")
                self._run(database, trial.upgrade, migrator)
                run.compare(statements)
            except Failed as failed:
                run.outcome.failure = failed.failure
            outcome.hazards += database.hazards()

    def _statements(self, database: Database) -> list[str] | None:
        """None if some of the upgrade is code, which only the project's command can run."""
        scripts = self._trial.upgrade
        if self._trial.migrator and not all(script.statements for script in scripts):
            return None
        return second_run.plain_statements(
            database, (s for each in scripts for s in each.statements)
        )

    def _run(
        self, database: Database, scripts: list[Script], migrator: Migrator | None
    ) -> list[str]:
        """Returns the scripts that ran only with no transaction."""
        if migrator:
            commands.migrate(migrator, database)
        elif self._trial.is_atomic:
            database.run_atomically(scripts)
        else:
            return [script.name for script in scripts if not database.run_as_its_tool(script)]
        return []

    def _catalog_of(self, schema: Script) -> list[Item]:
        with self._server.database() as database:
            self._load(schema, database)
            return database.catalog()

    def _load(self, schema: Script, database: Database) -> None:
        # Preparation or the prerequisites may have made these already.
        shared = [text for text in schema.statements if text.lstrip().startswith(_SHARED_OBJECTS)]
        rest = [text for text in schema.statements if text not in shared]
        self._prepare(database)
        for statement in dict.fromkeys([*self._prerequisites, *shared]):
            with suppress(Failed):
                database.execute(schema.name, statement)
        database.run_in_any_order(Script(schema.name, rest))

    def _prepare(self, database: Database) -> None:
        for script in self._trial.preparation:
            database.run(script)


def _read_trial() -> Trial:
    values = json.loads(Path(TRIAL_FILE).read_text())
    for name in ("preparation", "history", "upgrade", "fresh"):
        values[name] = values[name] and [Script(*script) for script in values[name]]
    for name in ("schema_before", "schema_after", "seed"):
        values[name] = values[name] and Script(*values[name])
    values["migrator"] = values["migrator"] and Migrator(*values["migrator"])
    return Trial(**values)
