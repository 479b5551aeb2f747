"""What goes into the sandbox and what comes back, both as JSON."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

TRIAL_FILE = ".factoryops-trial.json"
OUTCOME_FILE = ".factoryops-outcome.json"
TEMPLATE_FILE = "empty-server.tar"
HISTORY_FOLDER = ".factoryops-history"
MISSING_EXTENSION = re.compile(
    r'extension \\?"([\w-]+)\\?" is not available|extension control file "[^"]*/([\w-]+)\.control'
)
PLACEHOLDER = re.compile(r"\$\{[\w:.-]+(:?-[^}]*)?\}")
# pg_dump writes these for psql. The last would keep later SQL from finding its tables.
_PSQL_COMMAND = re.compile(
    r"^(\\(un)?restrict |SELECT pg_catalog.set_config\('search_path').*", re.M
)
_LEADING_COMMENTS = re.compile(r"\A(?>\s*(?:--[^\n]*|/\*.*?\*/))*", re.DOTALL)


class Programs(NamedTuple):
    """Those of a database server."""

    # postgresql, mysql or mariadb.
    product: str
    folder: str
    # An archive of an empty server's files, if there is one.
    template: str = ""


class Transaction(StrEnum):
    """How a tool runs one migration."""

    ONE = "one"
    # Each of the script's statements is one query. If that holds several, they commit together.
    NONE = "none"
    # Each statement is sent alone, wherever the script's pieces end.
    SPLIT = "split"
    # The tool is not known, so there is one unless that fails.
    IF_POSSIBLE = "if possible"


class Script(NamedTuple):
    name: str
    statements: list[str]
    transaction: str = Transaction.IF_POSSIBLE

    def without_psql(self) -> "Script":
        return self._replace(statements=[_PSQL_COMMAND.sub("", sql) for sql in self.statements])


class Item(NamedTuple):
    """One thing in a database's catalog, such as a column, or one property of it."""

    kind: str
    # The table or type that it is part of; empty for those themselves.
    owner: str
    name: str
    value: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.owner, self.name

    @property
    def is_property(self) -> bool:
        return self.kind in ("type", "nullability", "default", "row security")

    @property
    def holds_data(self) -> bool:
        """Such a thing is lost once it is dropped, even if its name comes back."""
        return self.kind in ("table", "column")


class Migrator(NamedTuple):
    """The project's own command, which is run in place of the history and of the upgrade."""

    command: str
    cwd: str
    # Its migrations. The target's copy of that folder lies in HISTORY_FOLDER.
    folder: str


@dataclass(frozen=True)
class Trial:
    engine: str
    # Runs first on every database.
    preparation: list[Script]
    # Each in its own transaction, as they were deployed over time.
    history: list[Script]
    # All in one transaction, as the migrator runs them.
    upgrade: list[Script]
    # These create the schema at one go. The first also stands in for a history that fails.
    schema_before: Script | None
    schema_after: Script | None
    fresh: list[Script] | None = None
    # False where each of the upgrade's scripts has a transaction of its own, or none.
    is_atomic: bool = True
    migrator: Migrator | None = None
    # The upgrade is only parsed, on an empty database.
    is_parse_only: bool = False
    # Statements with a PLACEHOLDER are not parsed.
    has_placeholders: bool = False
    watches_locks: bool = False
    # The upgrade runs a second time, on the rows of `seed` or else on generated ones.
    with_rows: bool = False
    seed: Script | None = None
    # Whether SQLite's connection has foreign keys on when that run begins.
    enforces_keys: bool = False


@dataclass(frozen=True)
class Failure:
    script: str
    statement: str
    error: str
    is_syntax: bool = False
    is_missing_object: bool = False
    # An extension or module that this machine's database lacks.
    is_missing_feature: bool = False

    def __str__(self) -> str:
        mark = " It begins with a byte order mark." if self.statement.startswith("\ufeff") else ""
        # Generated SQL begins with comments that would leave no room for the statement.
        code = self.statement if self.is_syntax else _LEADING_COMMENTS.sub("", self.statement)
        statement = " ".join(code.split())[:200]
        where = f", at `{statement}`." if statement else "."
        return f"{self.script} fails: {self.error[:500]}{where}{mark}"


class Hazard(NamedTuple):
    """Work on a whole table, done while no other session can write to it."""

    # rewrite, index or validation.
    kind: str
    table: str
    # Of the index or the constraint.
    name: str
    statement: str


@dataclass
class RowsOutcome:
    # The tables that the upgrade touches.
    filled: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    # Why some could not be filled.
    obstacle: str = ""
    failure: Failure | None = None
    losses: list[str] = field(default_factory=list)
    # The tables that are filled only because they refer to one that is dropped.
    cascades: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    server: str = ""
    # Set if no database could be started at all.
    outage: str = ""
    history_failure: Failure | None = None
    upgrade_failure: Failure | None = None
    schema_failure: Failure | None = None
    fresh_failure: Failure | None = None
    before: list[Item] | None = None
    after: list[Item] | None = None
    schema_before: list[Item] | None = None
    schema_after: list[Item] | None = None
    lost: list[Item] = field(default_factory=list)
    # The scripts that ran only once they had no transaction.
    unwrapped: list[str] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    rows: RowsOutcome | None = None
