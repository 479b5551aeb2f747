"""Make the lock file of a merge, with the versions that each side pinned."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from queues.engine.change import Change
from queues.engine.findings import (
    CommandFailed,
    Fault,
    Finding,
    Rejected,
    Severity,
    TargetBroken,
    Unavailable,
    listing,
)
from queues.engine.hints import restack_command, restack_hint
from queues.engine.kinds.generated import locks
from queues.engine.kinds.generated.formats.entries import Entries, lost_pins, merge_entries
from queues.engine.kinds.generated.generating import Generator, Outage
from queues.engine.kinds.settlement import Settlement
from queues.engine.merge.lines import merge_lines
from queues.engine.merge.sides import Sides
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Edits, Tree


@dataclass(frozen=True)
class Relocking:
    generator: Generator
    lock: locks.Lock
    path: str
    change: Change

    def settle(self, start: Tree, bench: Workbench, *, is_upgrade_only: bool) -> Settlement:
        """`start` is the merge. `is_upgrade_only`: the branch changes no manifest."""
        if is_upgrade_only and self._seed() is None:
            raise self._upgrade_undone()
        try:
            with blame_by(lambda: self.generator.generate(self.change.onto, bench)):
                edits = self._signed_as_before(self._generate(start, bench), start)
        except (Unavailable, TargetBroken) as fault:
            if self.lock.is_fetched:
                raise
            return self._without_tool(fault)
        lost = dict(self._lost(start.edit(edits)))
        if is_upgrade_only and "the branch" in lost:
            raise self._upgrade_undone()
        return Settlement(edits, findings=[self._dropped(*each) for each in lost.items()])

    def _generate(self, start: Tree, bench: Workbench) -> Edits:
        sides = (self.change.onto, self.change.head)
        if (seed := self._seed()) is not None:
            seeded = start.edit({self.path: start.store(seed)})
            # Pins that do not fit together are no reason to refuse the change.
            with suppress(CommandFailed):
                edits = self.generator.generate(seeded, bench, sides=sides)
                if self._entries_in(start.edit(edits)) is not None:
                    return edits
        return self.generator.generate(start, bench, sides=sides)

    def _signed_as_before(self, edits: Edits, start: Tree) -> Edits:
        if not (self.lock.signature and (made := edits.get(self.path))):
            return edits
        base, target, branch = (re.findall(self.lock.signature, each) for each in self._contents)
        if not (authors := branch if target == base else target):
            return edits
        content = start.git.read_blobs([made.id])[0]
        content = re.sub(self.lock.signature, lambda _own: authors[0], content)
        return edits | {self.path: start.store(content, made.mode)}

    def _seed(self) -> bytes | None:
        """None where the tool is to start from the merge's copy."""
        contents, read = self._contents, self._entries
        # A seed is made for what the usual command does with it.
        if self.generator.command or not (read and self.lock.format):
            return None
        if contents.base in (contents.target, contents.branch):
            return None
        try:
            text = self.lock.format.write(merge_entries(*read), locks.text_of(contents.target))
            return text.replace("\n", "\r\n" if b"\r\n" in contents.target else "\n").encode()
        except locks.MISSHAPEN:
            return None

    @property
    def _trees(self) -> Sides[Tree]:
        return Sides(self.change.base, self.change.onto, self.change.head)

    @cached_property
    def _contents(self) -> Sides[bytes]:
        return Sides(*(t.read(self.path) if t.has_file(self.path) else b"" for t in self._trees))

    @cached_property
    def _entries(self) -> Sides[Entries] | None:
        read = [self._entries_in(tree) for tree in self._trees]
        return None if None in read else Sides(*(entries or {} for entries in read))

    def _entries_in(self, tree: Tree) -> Entries | None:
        return locks.entries_of(self.path, tree.read(self.path)) if tree.has_file(self.path) else {}

    def _lost(self, settled: Tree) -> Iterator[tuple[str, list[str]]]:
        if (read := self._entries) and (result := self._entries_in(settled)):
            for who, side, other in (
                ("the branch", read.branch, read.target),
                (self.change.target_name, read.target, read.branch),
            ):
                if pins := list(lost_pins(read.base, side, other, result)):
                    yield who, pins

    def _dropped(self, who: str, pins: list[str]) -> Finding:
        message = f"Making {self.path} afresh has dropped what {who} pinned: {listing(pins)}."
        hint = "If those versions matter, ask for them in a change of its own."
        return Finding("upgrade_dropped", message, hint, self.path, Severity.WARNING)

    def _upgrade_undone(self) -> Rejected:
        target = self.change.target_name
        message = (
            f"The branch changes {self.path} and no manifest, and {target} has changed it too. "
            "Making it afresh would drop the branch's change."
        )
        hint = (
            f"Run `git restore --source={target} {self.path}`, commit, run "
            f"`{restack_command(self.change)}`, and make the upgrade again."
        )
        return Rejected(Finding("conflict", message, hint, self.path))

    def _without_tool(self, fault: Fault) -> Settlement:
        """A worker need not have every language's tools for its repositories to land."""
        content: bytes | None = merge_lines(self.change.git, self._contents)
        how = "by git"
        if b"\n<<<<<<< " in b"\n" + (content or b""):
            is_complete = self.lock.format and self.lock.format.is_complete
            content, how = self._seed() if is_complete else None, "by its lines"
        why = f"`{self.generator.shown}` does not work here. {fault}"
        if content is None:
            if isinstance(fault, Outage):
                raise fault
            message = (
                f"The branch conflicts with {self.change.target_name} in {self.path}, and {why}"
            )
            raise Rejected(Finding("conflict", message, restack_hint(self.change), self.path))
        message = f"{self.path} was only merged {how}, since {why}"
        note = Finding("not_regenerated", message, fault.finding.hint, self.path, Severity.WARNING)
        return Settlement({self.path: self.change.head.store(content)}, findings=[note])
