"""`Format`: how one kind of file is read, and what its merge must satisfy."""

from abc import ABC, abstractmethod
from typing import ClassVar

from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Merger, Place, reads_back
from queues.engine.merge.structure.nodes import Conflict, Node
from queues.engine.merge.structure.repeats import new_repeats

MIB = 1024 * 1024


class Unreadable(Conflict):
    """The text is not of this format, or passes one of its limits."""


class Format(ABC):
    """An instance serves one file, and remembers each version that it has read."""

    # In words that follow "merged".
    rule: ClassVar[str] = "by entry"
    noun: ClassVar[str] = "the entry"
    # Whether more than insertions may be merged only if something will judge the result.
    is_code: ClassVar[bool] = False
    size_limit: ClassVar[int] = 2 * MIB

    def __init__(self, path: str, *, keeps_rivals: bool = False) -> None:
        self.path, self.file_name = path, path.rpartition("/")[2]
        self.keeps_rivals = keeps_rivals
        self._trees: dict[str, Node] = {}

    @abstractmethod
    def parse(self, text: str) -> Node: ...

    def read(self, text: str) -> Node:
        if text not in self._trees:
            self._trees[text] = self.parse(text)
        return self._trees[text]

    def read_sides(self, sides: Sides[str]) -> Sides[Node]:
        return Sides(*map(self.read, sides))

    def finer(self) -> "Format | None":
        """A reading in smaller parts, for the syntax rung of a format that is not code."""
        return None

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        """The format's own answer where both sides have changed one text."""
        return None

    def merge(self, sides: Sides[str]) -> str:
        merged = Merger(self.settle, self.noun, self.keeps_rivals).merge(self.read_sides(sides))
        if not reads_back(merged, self.read_result(merged.text)):
            raise Conflict
        return merged.text

    def check(self, sides: Sides[str], result: str) -> None:
        """Refuse a result, git's or ours, that has a fault which neither side has."""
        known = self.read_sides(sides)[1:]
        for repeat in new_repeats(self.read_result(result), known):
            if not (self.keeps_rivals and repeat.place):
                name = ".".join((*repeat.place, repeat.name))
                raise Conflict(f"both add {self.noun} {name[:200]}")

    def suits_its_tools(self, sides: Sides[str], result: str) -> bool:
        """False if a reader that is stricter than ours takes the sides, and not the result."""
        return True

    def keeps_changes(self, sides: Sides[str], result: str) -> bool:
        """False if a second reading shows a change to be lost, or in another place."""
        return True

    def read_result(self, text: str) -> Node:
        try:
            return self.read(text)
        except Unreadable:
            raise Conflict("the merge would not parse") from None
