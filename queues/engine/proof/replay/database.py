"""What a trial needs of a database engine."""

import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from queues.engine.proof.replay.cluster import Outage
from queues.engine.proof.replay.protocol import Failure, Hazard, Item, Script, Transaction
from queues.engine.proof.replay.rows.tables import Column, Table, Value

__all__ = ["Database", "Failed", "Outage", "Server", "free_port"]

_COMMITS = re.compile(r"^\s*(COMMIT|END TRANSACTION)\b", re.IGNORECASE | re.MULTILINE)
_NESTED = re.compile("within a transaction|inside a transaction")


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Database(ABC):
    # How a project's own commands reach it, where its server was started for that.
    url = ""
    # How a project's own code reaches it through a socket or a file: name, user, password, host.
    login: dict[str, str]
    # Whether `lost` holds also for SQL that another program has run.
    sees_all = False
    # Put before a statement, it has that parsed and not run.
    parse_only_prefix = ""

    @abstractmethod
    def execute(self, script: str, statement: str) -> None:
        """Run one piece of SQL, or raise Failed."""

    @abstractmethod
    def catalog(self) -> list[Item]: ...

    @abstractmethod
    def watch(self) -> None:
        """Remember what is here now, for `lost`."""

    @abstractmethod
    def lost(self) -> list[Item]:
        """What has been destroyed since `watch`. A rename destroys nothing."""

    @abstractmethod
    def table(self, name: str) -> Table | None:
        """None if there is no such table, or it takes no ordinary rows."""

    @abstractmethod
    def insert(self, table: Table, row: Mapping[str, Value]) -> None:
        """Raise Failed if it is refused."""

    @abstractmethod
    def read(self, table: Table, columns: Sequence[Column]) -> list[tuple[Value, ...]]: ...

    @abstractmethod
    def save(self) -> None:
        """Keep a copy, if the engine can, for `restore`."""

    @abstractmethod
    def restore(self) -> bool:
        """Go back to what was saved. False: there is no copy, and it has been emptied."""

    def watch_locks(self) -> None:  # noqa: B027 (SQLite locks everything for any write)
        """From now on, note the hazards to today's tables."""

    def hazards(self) -> list[Hazard]:
        """Those since the last call."""
        return []

    def reset_session(self) -> None:  # noqa: B027 (only PostgreSQL has any to undo)
        """Undo settings that change what a name means."""

    def prerequisites(self) -> list[str]:
        """SQL for what the migrations made and schema files take for granted."""
        return []

    def run(self, script: Script) -> None:
        for statement in script.statements:
            self.execute(script.name, statement)

    def run_atomically(self, scripts: Sequence[Script]) -> None:
        name = scripts[-1].name if scripts else ""
        self.execute(name, "BEGIN")
        try:
            for script in scripts:
                self.run(script)
            self.execute(name, "COMMIT")
        except Failed:
            with suppress(Failed):
                self.execute(name, "ROLLBACK")
            raise

    def run_as_its_tool(self, script: Script) -> bool:
        """False if the tool is not known, and the script ran only with no transaction."""
        match script.transaction:
            case Transaction.ONE:
                self.run_atomically([script])
            case Transaction.NONE:
                self.run(script)
            case Transaction.SPLIT:
                self._run_singly(script)
            case _:
                return self.run_as_it_can(script)
        return True

    def run_as_it_can(self, script: Script) -> bool:
        """Whether it ran in one transaction. Some cannot, such as CREATE INDEX CONCURRENTLY."""
        try:
            self.run_atomically([script])
        except Failed as failed:
            # A second run would only trip over what the first has committed.
            if any(map(_COMMITS.search, script.statements)) and not _NESTED.search(
                failed.failure.error
            ):
                raise
            self._run_singly(script)
            return False
        return True

    def _run_singly(self, script: Script) -> None:
        for statement in script.statements:
            for single in self.split(statement):
                self.execute(script.name, single)

    def parse(self, script: Script, skipped: re.Pattern[str] | None) -> None:
        """Raise Failed for what is no SQL, whatever this database holds or lacks."""
        for statement in (single for sql in script.statements for single in self.split(sql)):
            failure = (
                None if skipped and skipped.search(statement) else self._try(script, statement)
            )
            if failure and failure.is_syntax:
                raise Failed(replace(failure, statement=statement))

    def _try(self, script: Script, statement: str) -> Failure | None:
        try:
            self.execute(script.name, self.parse_only_prefix + statement)
        except Failed as failed:
            return failed.failure
        return None

    def split(self, sql: str) -> Iterable[str]:
        return [sql]

    def run_in_any_order(self, script: Script) -> None:
        """Generated DDL may name a thing before making it, so what fails is tried again."""
        waiting = script.statements
        while waiting:
            failures = []
            for statement in waiting:
                try:
                    self.execute(script.name, statement)
                except Failed as failed:
                    failures.append((statement, failed))
            if len(failures) == len(waiting):
                raise failures[0][1]
            waiting = [statement for statement, _ in failures]


class Server(ABC):
    description: str

    @abstractmethod
    def database(self) -> AbstractContextManager[Database]:
        """An empty database that leaves nothing behind."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
