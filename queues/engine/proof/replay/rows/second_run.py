"""Once an upgrade has worked on empty tables, go back, put rows into them, and run it again."""

import re
from collections.abc import Iterable, Sequence

from queues.engine.proof.replay.database import Database, Failed
from queues.engine.proof.replay.protocol import Item, RowsOutcome, Script
from queues.engine.proof.replay.rows import filling, losses
from queues.engine.proof.replay.rows.tables import names

# A row in one of these would tell the tool that a migration has run.
_BOOKKEEPING = re.compile(r"(django|drizzle|prisma|schema)_migrations$|alembic_version$")
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?\*/|('[^']*')", re.DOTALL)
_REFERENCE = re.compile(r"\bREFERENCES [^ (]+", re.IGNORECASE)
_DROPPED = re.compile(r"\bDROP TABLE (?:IF EXISTS )?([^;\n]+)", re.IGNORECASE)
_DOMAIN = re.compile(r"\bALTER DOMAIN ([^ ]+)", re.IGNORECASE)


def plain_statements(database: Database, sql: Iterable[str]) -> list[str]:
    """Each on one line, with no comments."""
    singles = (single for text in sql for single in database.split(text))
    return [" ".join(_COMMENT_OR_STRING.sub(r"\1 ", single).split()) for single in singles]


def touched_tables(
    before: Sequence[Item], after: Sequence[Item], statements: Sequence[str]
) -> list[str]:
    """The old tables that the statements name, or that have changed."""
    text = _REFERENCE.sub("", "\n".join(statements))
    changed = {item.owner for item in {*before} ^ {*after}}
    domains = " ".join(_DOMAIN.findall(text))
    changed |= {item.owner for item in before if item.kind == "type" and names(domains, item.value)}
    return [
        name
        for name in _tables(before)
        if (name in changed or names(text, name.rpartition(".")[2]))
        and not _BOOKKEEPING.search(name)
    ]


def _children_of_dropped(before: Sequence[Item], statements: Sequence[str]) -> list[str]:
    """In SQLite, a table that is dropped in order to be rebuilt can take their rows with it."""
    dropped = " ".join(_DROPPED.findall("\n".join(statements)))
    keys = (item for item in before if item.name.startswith("foreign key ("))
    return sorted({key.owner for key in keys if names(dropped, key.name.rpartition(" to ")[2])})


class SecondRun:
    """Planned from the first run. `statements` is None if code ran, whose SQL is not known."""

    def __init__(
        self,
        database: Database,
        before: Sequence[Item],
        after: Sequence[Item],
        statements: Sequence[str] | None,
    ) -> None:
        touched = touched_tables(before, after, statements or [])
        children = _children_of_dropped(before, statements or [])
        self.outcome = RowsOutcome(cascades=[name for name in children if name not in touched])
        self.is_needed = bool(touched) or statements is None
        self._database, self._touched = database, [*touched, *self.outcome.cascades]
        self._new = _tables({*after} - {*before})
        self._within_reach = _tables(before) if statements is None else []
        self._before: dict[str, losses.Contents] = {}

    def fill(self, seed: Script | None, hints: filling.Hints) -> bool:
        """Once the database is back at the end of the history. False: there is no row to run on."""
        if self._within_reach:
            found = losses.contents_of(self._database, self._within_reach)
            self._touched = sorted({*self._touched, *(n for n in found if not found[n].size)})
        outcome, reasons = self.outcome, {}
        try:
            if seed:
                self._database.run_as_it_can(seed)
                self._database.reset_session()
            else:
                reasons = filling.fill(self._database, self._touched, hints)
            self._before = losses.contents_of(self._database, self._touched)
        except Failed as failed:
            outcome.obstacle = str(failed.failure)
            return False
        for name, held in self._before.items():
            (outcome.filled if held.size else outcome.empty).append(name)
        if reasons.keys() & self._touched:
            outcome.obstacle = " ".join(f"{name}: {why}." for name, why in reasons.items())[:600]
        return bool(outcome.filled)

    def compare(self, statements: Sequence[str] | None) -> None:
        self._database.reset_session()
        after = losses.contents_of(self._database, [*self._touched, *self._new])
        self.outcome.losses = list(losses.losses(self._before, after, statements))


def _tables(items: Iterable[Item]) -> list[str]:
    return [item.name for item in items if item.kind == "table"]
