"""What goes into the sandbox and what comes back, both as JSON."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

TRIAL_FILE = ".factoryops-trial.json"
OUTCOME_FILE = ".factoryops-outcome.json"
HISTORY_FOLDER = ".factoryops-history"
MISSING_EXTENSION = re.compile(r'extension "[^"]+" is not available|extension control file')
PLACEHOLDER = re.compile(r"\$\{[\w:.-]+(:?-[^}]*)?\}")


class Script(NamedTuple):
    name: str
    statements: list[str]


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
    schema_after: Script
    fresh: list[Script] | None = None
    # False where each of the upgrade's scripts has a transaction of its own, or none.
    is_atomic: bool = True
    migrator: Migrator | None = None
    # The upgrade is only parsed, on an empty database.
    is_parse_only: bool = False
    # Statements with a PLACEHOLDER are not parsed.
    has_placeholders: bool = False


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
        statement = " ".join(self.statement.split())[:200]
        where = f", at `{statement}`." if statement else "."
        return f"{self.script} fails: {self.error[:500]}{where}{mark}"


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
