"""What must be known of a table in order to put rows into it, whatever the engine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

Value = str | bytes | None


class Column(NamedTuple):
    name: str
    # As the database spells it, such as `character varying(20)`.
    type: str
    is_nullable: bool
    has_default: bool
    # The only values that it takes, as for an enum.
    labels: Sequence[str] = ()
    # Such as `email`, where the project's models know more than its name tells.
    meaning: str = ""


class Rule(NamedTuple):
    """A check or a key. `text` is its definition, or anything else that names its columns."""

    name: str
    text: str
    is_unique: bool = False


class ForeignKey(NamedTuple):
    columns: Sequence[str]
    parent: str
    parent_columns: Sequence[str]


@dataclass(frozen=True)
class Table:
    name: str
    quoted: str
    # Without the generated ones.
    columns: Sequence[Column]
    rules: Sequence[Rule]
    foreign_keys: Sequence[ForeignKey]

    def columns_in(self, text: str) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if names(text, column.name))

    @cached_property
    def unique_keys(self) -> list[frozenset[str]]:
        return [self.columns_in(rule.text) for rule in self.rules if rule.is_unique]

    def checks_on(self, column: str) -> list[str]:
        return [rule.text for rule in self.rules if not rule.is_unique and names(rule.text, column)]

    def blamed_by(self, error: str) -> frozenset[str]:
        """The columns of the rule that an error names, or those that it names itself, or all."""
        broken = " ".join(rule.text for rule in self.rules if names(error, rule.name))
        everything = frozenset(column.name for column in self.columns)
        return self.columns_in(broken or error) or everything


def names(text: str, name: str) -> bool:
    """Whether the text has that name as a word."""
    text, name = text.lower(), name.lower()
    return bool(name and name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
