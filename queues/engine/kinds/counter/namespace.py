"""The `counter` kind: error codes, field numbers, ports and the like. None is rewritten."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from queues.engine.change import Change
from queues.engine.config import (
    ConfigError,
    Pattern,
    RelativePath,
    Table,
    Text,
    patterns_at,
    validate,
)
from queues.engine.findings import Finding, Severity, listing, split_by_age
from queues.engine.kinds.base import Allocation, Namespace, Proof, Settlement, uniqueness
from queues.engine.kinds.counter import values
from queues.engine.kinds.counter.values import Value
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree
from registry.text import decode_text

_LARGEST_FILE_BYTES = 16 * 1024 * 1024

Group = tuple[str, str]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"it is no regular expression ({error})") from None
    return pattern


RegularExpression = Annotated[Text, Field(min_length=1, max_length=1024), AfterValidator(_compiles)]


class CounterTable(Table):
    kind: Literal["counter"] = "counter"
    workdir: RelativePath = "."
    files: Annotated[list[Pattern], Field(min_length=1)]
    # None reads .proto files, in which each message and enum counts for itself.
    pattern: RegularExpression | None = None
    scope: Literal["overall", "file"] = "overall"


class CounterNamespace(Namespace):
    kind = "counter"
    are_numbers_final = True

    def __init__(self, name: str, options: CounterTable) -> None:
        self.name, self.options = name, options
        self.sources = patterns_at(name, "files", options.workdir, options.files)

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "CounterNamespace":
        given = validate(CounterTable, table, "namespaces", name)
        if given.pattern is None and not all(pattern.endswith(".proto") for pattern in given.files):
            raise ConfigError(f"`namespaces.{name}` needs a `pattern`, such as 'code = (\\d+)'.")
        return cls(name, given)

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(exclude_defaults=True)}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return bool(self.sources.select(paths))

    def highest_number(self, tree: Tree) -> str:
        every = [value for each in self._read(tree).values() for value in each]
        padded = (re.search(r"(?<![0-9x])0[0-9]*$", value.text) for value in every)
        width = max((len(digits[0]) for digits in padded if digits), default=1)
        return str(values.next_free(every, 0) - 1).zfill(width)

    def inspect(self, tree: Tree) -> list[Finding]:
        groups = self._read(tree)
        findings = [finding for each in groups.values() for finding in self._repeats(each, 0)]
        paths = self._paths(tree)
        if not groups or len(tree.smaller_than(_LARGEST_FILE_BYTES, paths)) < len(paths):
            what = "A file of over 16 MiB was not read" if groups else "No value was found"
            message, hint = f"{what} for {self.name}.", "Check its `files` and `pattern`."
            findings.append(Finding("not_understood", message, hint, "", Severity.WARNING))
        return findings

    def inspect_change(self, change: Change) -> list[Finding]:
        return [*super().inspect_change(change), *self._overtaken(change)]

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        groups, old = self._read(merged), self._read(change.onto)
        reserved, floor = change.reserved.get(self.name), self._floor(change)
        repeats = (finding for each in groups.values() for finding in self._repeats(each, floor))
        findings = [f for f in split_by_age(repeats, self.inspect(change.onto)) if f.is_error]
        allocations = []
        for group, value in _added(old, groups):
            if reserved and value.key[1] in reserved.others:
                message = f"{value.path} takes {value.text}, which someone else has reserved."
                hint = self._advice(value, groups[group], floor)
                findings.append(
                    Finding("duplicate_number", message, hint, value.path, line=value.line)
                )
            number = "" if value.key[1] is None or value.key[1] < 0 else str(value.key[1])
            allocations.append(Allocation(self.name, value.text, value.text, number))
        return Settlement({}, allocations, findings)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return uniqueness(
            self.name, split_by_age(self.inspect(candidate), self.inspect(change.onto))
        )

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return uniqueness(self.name, self.inspect(tree))

    def _paths(self, tree: Tree) -> list[str]:
        """A file that links lead to counts once."""
        ends = {tree.route(path)[-1] for path in self.sources.select(tree.files)}
        return sorted(filter(tree.has_file, ends))

    def _read(self, tree: Tree) -> dict[Group, list[Value]]:
        """The values that must differ from each other."""
        paths = self._paths(tree)
        pattern = self.options.pattern and re.compile(self.options.pattern, re.MULTILINE)
        groups: dict[Group, list[Value]] = defaultdict(list)
        for path, content in tree.read_many(tree.smaller_than(_LARGEST_FILE_BYTES, paths)).items():
            text = decode_text(content, "replace").text
            text = text.replace("\r\n", "\n").replace("\r", "\n")
            for value in (
                values.by_pattern(path, text, pattern) if pattern else values.in_proto(path, text)
            ):
                is_local = self.options.scope == "file" or not pattern
                groups[path if is_local else "", value.block].append(value)
        return dict(groups)

    def _repeats(self, group: list[Value], floor: int) -> Iterator[Finding]:
        by_key = defaultdict(list)
        for value in (candidate for candidate in group if candidate.retired is None):
            by_key[value.key].append(value)
        ranges = [other for other in group if other.retired]
        for (_before, number), used in by_key.items():
            alike = [
                *(r for r in ranges if number is not None and number in (r.retired or ())),
                *used,
            ]
            places = listing(f"{other.path}:{other.line}" for other in alike)
            # One finding for each use too many, so that removing one adds no fault.
            for count, value in enumerate(alike[1:], 2):
                where = f" in {value.block}" if value.block else ""
                message = f"{value.text} is used {len(alike)} times{where}: {places}."
                subject = f"{value.block} {value.key} {count}"
                hint = self._advice(value, group, floor)
                yield Finding(
                    "duplicate_number", message, hint, value.path, subject=subject, line=value.line
                )

    def _advice(self, value: Value, group: list[Value], floor: int) -> str:
        if value.key[1] is None:
            return "A value is never rewritten, so choose another."
        alike = [other for other in group if other.key[0] == value.key[0]]
        free = value.with_number(values.next_free(alike, floor))
        return (
            f"A value is never rewritten. The next free one is {free}, "
            f"and `factoryops reserve number {self.name}` gives one that stays free."
        )

    def _overtaken(self, change: Change) -> Iterator[Finding]:
        """The merge cannot tell: where both wrote the same line, it holds the value only once."""
        base, onto, head = map(self._read, (change.base, change.onto, change.head))
        gained = {(group, value.key) for group, value in _added(base, onto)}
        for group, value in _added(base, head):
            if (group, value.key) in gained:
                message = (
                    f"{change.target_name} has also taken {value.text} since the branch began."
                )
                advice = self._advice(value, [*onto[group], *head[group]], self._floor(change))
                hint = f"Merge {change.target_name}, and then change it. {advice}"
                yield Finding("duplicate_number", message, hint, value.path, line=value.line)

    def _floor(self, change: Change) -> int:
        reserved = change.reserved.get(self.name)
        return reserved.highest if reserved else 0


def _added(
    old: Mapping[Group, list[Value]], new: Mapping[Group, list[Value]]
) -> Iterator[tuple[Group, Value]]:
    for group, each in new.items():
        known = {value.key for value in old.get(group, ())}
        yield from (
            (group, value) for value in each if value.key not in known and value.retired is None
        )
