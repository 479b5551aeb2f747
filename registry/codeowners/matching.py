"""Which rules match a path.

The patterns form one tree of segments. A path walks down it, at every node that fits at once, so
nothing is tried twice. Where a directory's walk ends is remembered for the other files in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from registry.codeowners.patterns import Depth, Glob, Segment, meaning_of
from registry.codeowners.rules import Dialect, Rule

_REMEMBERED_DIRECTORIES = 50_000
# How much of a glob's plain text files it in the index, if it has none at either end.
_INNER_KEY_LENGTH = 3


class _Node:
    __slots__ = ("any_depth", "contents_rules", "file_rules", "globs", "names", "repeats")

    def __init__(self, *, repeats: bool = False) -> None:
        self.repeats = repeats
        self.names: dict[str, _Node] = {}
        self.globs: _Globs | None = None
        self.any_depth: _Node | None = None
        # Positions of the rules that end here.
        self.file_rules: list[int] = []
        self.contents_rules: list[int] = []

    def child(self, segment: Segment) -> "_Node":
        if isinstance(segment, Depth):
            self.any_depth = self.any_depth or _Node(repeats=True)
            return self.any_depth
        if isinstance(segment, Glob):
            self.globs = self.globs or _Globs()
            return self.globs.child(segment)
        if segment not in self.names:
            self.names[segment] = _Node()
        return self.names[segment]


_Shelf = dict[str, list[tuple[Glob, _Node]]]


class _Globs:
    """A node's wildcard children, filed by plain text that a matching name must hold."""

    def __init__(self) -> None:
        self._children: dict[Glob, _Node] = {}
        # By the length of the text, then by the text.
        self._starts: dict[int, _Shelf] = {}
        self._ends: dict[int, _Shelf] = {}
        self._insides: _Shelf = {}

    def child(self, glob: Glob) -> _Node:
        if glob not in self._children:
            self._children[glob] = _Node()
            start, end = glob.literals[0], glob.literals[-1]
            inside = max(glob.literals, key=len)
            if not start and not end and len(inside) >= _INNER_KEY_LENGTH:
                keys = _inner_keys(inside)
                shelf, key = self._insides, min(keys, key=lambda k: len(self._insides.get(k, ())))
            elif len(start) >= len(end):
                shelf, key = self._starts.setdefault(len(start), {}), start
            else:
                shelf, key = self._ends.setdefault(len(end), {}), end
            shelf.setdefault(key, []).append((glob, self._children[glob]))
        return self._children[glob]

    def fitting(self, name: str) -> list[_Node]:
        candidates: list[tuple[Glob, _Node]] = []
        for length, shelf in self._starts.items():
            candidates += shelf.get(name[:length], ())
        for length, shelf in self._ends.items():
            candidates += shelf.get(name[-length:], ())
        if self._insides:
            for key in self._insides.keys() & _inner_keys(name):
                candidates += self._insides[key]
        return [node for glob, node in candidates if glob.expression.fullmatch(name)]


def _inner_keys(text: str) -> list[str]:
    return [text[end - _INNER_KEY_LENGTH : end] for end in range(_INNER_KEY_LENGTH, len(text) + 1)]


class _Directory(NamedTuple):
    # Where patterns can go on from here.
    nodes: tuple[_Node, ...]
    # The rules that cover everything inside.
    covering: frozenset[int]

    @classmethod
    def at(cls, verified: Iterable[_Node], covering: frozenset[int]) -> "_Directory":
        nodes = set(verified)
        nodes.update([node.any_depth for node in nodes if node.any_depth])
        if more := [position for node in nodes for position in node.contents_rules]:
            covering = covering.union(more)
        return cls(tuple(node for node in nodes if node.names or node.globs), covering)

    def step(self, name: str) -> Iterator[_Node]:
        for node in self.nodes:
            if name in node.names:
                yield node.names[name]
            if node.globs:
                yield from node.globs.fitting(name)

    def enter(self, name: str) -> "_Directory":
        staying = [node for node in self.nodes if node.repeats]
        return self.at([*staying, *self.step(name)], self.covering)


class Matcher:
    """Paths start at the root, with no leading slash.

    One that ends with a slash stands for a file of no particular name in that directory.
    """

    def __init__(self, rules: Sequence[Rule], dialect: Dialect) -> None:
        self._rules = tuple(rules)
        self._sections = [rule.section.casefold() for rule in rules]
        root = _Node()
        for position, rule in enumerate(rules):
            pattern, node = meaning_of(rule.pattern, dialect), root
            for segment in pattern.segments:
                node = node.child(segment)
            if pattern.covers_file:
                node.file_rules.append(position)
            if pattern.covers_contents:
                node.contents_rules.append(position)
        self._root = _Directory.at([root], frozenset())
        self._directories: dict[str, _Directory] = {}

    def matching(self, path: str) -> list[Rule]:
        """Every rule that matches, exclusions included, in order."""
        return [self._rules[position] for position in self.positions(path)]

    def winning(self, path: str) -> list[Rule]:
        """The deciding rule of each section that does not exclude the path, in order."""
        deciding = sorted(self.deciding(self.positions(path)).values())
        return [self._rules[at] for at in deciding if not self._rules[at].is_exclusion]

    def positions(self, path: str) -> list[int]:
        """Where the rules that match stand among the rules."""
        parent, _, name = path.rpartition("/")
        directory = self._directories.get(parent) or self._walk_to(parent)
        own = (node.file_rules for node in directory.step(name))
        return sorted(directory.covering.union(*own))

    def deciding(self, positions: Iterable[int]) -> dict[str, int]:
        """Of these ascending matches, each section's first exclusion, or else its last rule."""
        deciding: dict[str, int] = {}
        for position in positions:
            section = self._sections[position]
            if section not in deciding or not self._rules[deciding[section]].is_exclusion:
                deciding[section] = position
        return deciding

    def _walk_to(self, path: str) -> _Directory:
        if len(self._directories) > _REMEMBERED_DIRECTORIES:
            self._directories.clear()
        if not path:
            return self._root
        parent, _, last = path.rpartition("/")
        if known := self._directories.get(parent):
            directory = known.enter(last)
        else:
            above = self._root
            for name in parent.split("/") if parent else ():
                above = above.enter(name)
            self._directories[parent] = above
            directory = above.enter(last)
        self._directories[path] = directory
        return directory
