"""A second reading of a data file, by the parser that its users have."""

from abc import abstractmethod
from typing import Any

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import Format, Unreadable
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Conflict

_ABSENT = object()
# An entry of a list goes by the first of these keys that it has.
IDENTIFYING_KEYS = ("id", "name", "key", "path")


class DataFormat(Format):
    rule, noun = "by key", "the key"

    @abstractmethod
    def load(self, text: str) -> Any:
        """Plain values. Raises Unreadable."""

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        is_dependency = dependencies.is_version(self.file_name, place)
        return dependencies.higher(texts) if is_dependency else None

    def keeps_changes(self, sides: Sides[str], result: str) -> bool:
        values = [self.load(text) for text in sides]
        try:
            return _is_merge(self.load(result), *values)
        except Unreadable:
            return False


def _is_merge(result: Any, base: Any, target: Any, branch: Any, place: Place = ()) -> bool:
    """Lists and texts that both sides have changed are taken on trust."""
    if base == branch or target == branch:
        return bool(result == target)
    if base == target:
        return bool(result == branch)
    if result is not _ABSENT and _ABSENT in (target, branch):
        raise Conflict(f"one side removes the key {'.'.join(place)[:200]}, which the other changes")
    if not all(isinstance(value, dict) for value in (result, target, branch)):
        return result is not _ABSENT
    versions = (result, base if isinstance(base, dict) else {}, target, branch)
    for key in {**versions[0], **versions[1], **target, **branch}:
        new, old, ours, theirs = (version.get(key, _ABSENT) for version in versions)
        if not _is_merge(new, old, ours, theirs, (*place, key)):
            return False
    return True
