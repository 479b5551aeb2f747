"""A changelog: what a branch has added under Unreleased stays there, whatever is released."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from os.path import commonprefix

from queues.engine.merge.formats.base import Unreadable
from queues.engine.merge.formats.markdown import RELEASE, UNRELEASED, Markdown
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict, Item, Node

# The link of Unreleased, where it compares from the same tag as the release beneath it.
_STALE_LINK = re.compile(
    r"(?im)^(\[unreleased\]: (\S{1,300}/compare/))(\S{1,100}?)"
    r"(\.\.\.HEAD\s++\[[^]\n]++\]: \2\3\.\.\.(\S+))"
)
_PENDING = re.compile(r"(?im)^[ *_(]*unreleased\W*$")
_UNINDENTED = re.compile(r"(?m)^[#\w].*")


class Changelog(Markdown):
    def merge(self, sides: Sides[str]) -> str:
        history = _history(*sides)
        text = self._merge(Sides(*(side.removesuffix(history) for side in sides))) + history
        return text if any(map(_STALE_LINK.search, sides)) else _STALE_LINK.sub(r"\1\5\4", text)

    def _merge(self, sides: Sides[str]) -> str:
        if (found := self._after_release(sides)) is None:
            if self._may_be_released(sides):
                raise Unreadable("the branch's entry may fall under a release")
            return super().merge(sides)
        old, new, added = found
        if not _entries(old) <= _entries(new):
            raise Conflict("the branch changes entries that the target has released")
        # As if the branch had begun with nothing unreleased.
        title = _heading(old)
        target = sides.target
        if _unreleased(self.read(target)) is None:
            latest = self._new_releases(sides)[0].text
            target = target.replace(latest, f"{title}\n\n{latest}", 1)
        base = sides.base.replace(old.text, title, 1)
        return super().merge(Sides(base, target, sides.branch.replace(new.text, added.text, 1)))

    def finer(self) -> None:
        return None

    def check(self, sides: Sides[str], result: str) -> None:
        history = _history(*sides, result)
        sides = Sides(*(side.removesuffix(history) for side in sides))
        result = result.removesuffix(history)
        if found := self._after_release(sides):
            section = _unreleased(self.read(result))
            if section is None or not _entries(found[2]) <= _entries(section):
                raise Conflict("the branch's entry would fall under a release")
        known = [_repeated_headings(self.read(side)) for side in sides]
        if repeated := _repeated_headings(self.read(result)).difference(*known):
            raise Conflict(f"both add the heading {min(repeated)}")

    def _after_release(self, sides: Sides[str]) -> tuple[Node, Node, Node] | None:
        """Unreleased in the base, in the branch, and with only what the branch has added."""
        releases = self._new_releases(sides)
        old, new = (_unreleased(self.read(text)) for text in (sides.base, sides.branch))
        if not (releases and old and new) or len(_entries(new)) <= len(_entries(old)):
            return None
        known = _entries(old).union(*map(_entries, releases))
        return old, new, self.read(_without(new, known) or _heading(new))

    def _may_be_released(self, sides: Sides[str]) -> bool:
        """Where "Unreleased" is a line beneath a version, or a heading that Markdown lacks."""
        if not _PENDING.search(sides.base) or _unreleased(self.read(sides.base)):
            return False
        base, target, _ = (set(_UNINDENTED.findall(side)) for side in sides)
        return any(map(RELEASE.search, target - base))

    def _new_releases(self, sides: Sides[str]) -> list[Node]:
        base, target, _ = self.read_sides(sides)
        known = {section.name for section in _sections(base)}
        return [
            section
            for section in _sections(target)
            if section.name not in known
            and RELEASE.search(section.name)
            and not UNRELEASED.match(section.name)
        ]


def _history(*texts: str) -> str:
    """The old releases with which all versions end. They need no reading."""
    shared = commonprefix([text[::-1] for text in texts])[::-1]  # noqa: RUF071 (no paths)
    second = shared.find("\n## ", shared.find("\n## ") + 1)
    return shared[second:] if second >= 0 else ""


def _items(node: Node) -> list[Item]:
    is_group = node.kind == "section" or node.kind.endswith("_list")
    return node.parts.items if is_group and node.parts else []


def _heading(section: Node) -> str:
    return _items(section)[0].node.text


def _sections(node: Node) -> Iterator[Node]:
    for item in _items(node):
        if item.node.kind == "section":
            yield item.node
            yield from _sections(item.node)


def _unreleased(document: Node) -> Node | None:
    return next((each for each in _sections(document) if UNRELEASED.match(each.name)), None)


def _entries(node: Node) -> set[str]:
    if not (items := _items(node)):
        return {node.text}
    return {text for item in items if item.is_entry for text in _entries(item.node)}


def _without(node: Node, entries: set[str]) -> str:
    """Its text without those entries, and without the groups that this leaves empty."""
    if not (items := _items(node)):
        return "" if node.text in entries else node.text
    texts = [(i, _without(i.node, entries) if i.is_entry else i.node.text) for i in items]
    kept = [replace(item, node=Node(text)) for item, text in texts if text]
    return "".join(item.text for item in kept).strip() if any(i.is_entry for i in kept) else ""


def _repeated_headings(document: Node) -> set[str]:
    """Those that Unreleased has twice."""
    section = _unreleased(document)
    names = Counter(inner.name for inner in _sections(section)) if section else Counter()
    return {name for name, count in names.items() if count > 1}
