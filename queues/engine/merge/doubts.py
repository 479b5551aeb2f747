"""Signs that a merge which is right by its structure is not what its authors would want.

They read words, and know no language. A phrase is four words or signs in a row.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from queues.engine.merge.sides import Sides

_TOKEN = re.compile(r"""\w+|""|''|[^\w\s,;"']""")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?://|#|\*|/\*).*")
_WORD = re.compile(r"[^\W\d]\w\w")
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(?:import|from|use|using) ")
_VERSION = re.compile(r"\b\d+\.\d")
# One that follows a dot is a member of something else, often of a library.
_OWN_NAME = re.compile(r"(?<![\w.\\])[^\W\d]\w{0,100}\b")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# At the start of a line, before a type or a value.
_DEFINED_NAME = re.compile(r"(?m)^[ \t]*+(?>\w++\.)*+(\w++)(?: +[\w*\[]|\??:| +=)")
_PHRASE_LENGTH = 4
_MOST_SHARED_WORDS = 19
_MOST_SHARED_PHRASES = 2
_MOST_DOUBLED_WORDS = 2
_MOST_EDITED_CONFLICTS = 2
_FEWEST_MOVED_VERSIONS = 3

Phrase = tuple[str, ...]


class Doubts:
    """Each method returns a reason to leave the file to people, or None."""

    def __init__(
        self, sides: Sides[str], conflicts: Sequence[Sides[str]], result: str, *, is_code: bool
    ) -> None:
        def read(text: str) -> str:
            return _COMMENT_LINE.sub("", text) if is_code else text

        self._is_code = is_code
        self._tokens = [_TOKEN.findall(read(text)) for text in (*sides, result)]
        self._counts = list(map(Counter, self._tokens))
        self._conflicts = [Sides(*map(read, conflict)) for conflict in conflicts]

    def of_any_merge(self) -> str | None:
        return (
            self._outdated_phrase(least=2)
            or self._copied_work()
            or self._doubled_text()
            or (self._rival_names() if self._is_code else self._moved_versions())
        )

    def of_edits(self) -> str | None:
        edited = [conflict for conflict in self._conflicts if conflict.base.strip()]
        if len(edited) > _MOST_EDITED_CONFLICTS:
            return f"both sides rework it, in {len(edited)} places"
        if any(map(self._is_removal_against_addition, edited)):
            return "one side takes something out where the other adds"
        base, target, branch, result = self._phrases
        both = (phrase for phrase in target if phrase in branch and phrase not in base)
        if sum(result[p] > max(target[p], branch[p]) for p in both) > _MOST_SHARED_PHRASES:
            return "both sides seem to add one thing, each in its own way"
        return self._outdated_phrase(least=1)

    def _outdated_phrase(self, *, least: int) -> str | None:
        """As when one side gives every call an argument, and the other adds a call without it."""
        base, target, branch, result = self._phrases
        for phrase in (each for each, count in base.items() if count >= least and result[each]):
            counts = target[phrase], branch[phrase]
            if min(counts) == 0 and max(counts) > base[phrase] and any(map(_WORD.match, phrase)):
                shown = " ".join(phrase)[:80]
                return f"one side changes each `{shown}`, and the other adds one more"
        return None

    def _copied_work(self) -> str | None:
        """Then the base is too old: what looks new on one side, the other may have removed."""
        base, target, branch, result = self._counts
        both = (word for word in target if word in branch and word not in base)
        if sum(result[w] <= max(target[w], branch[w]) for w in both) > _MOST_SHARED_WORDS:
            return "one side holds a copy of much of the other's work"
        return None

    def _doubled_text(self) -> str | None:
        """What both sides have moved can look like one removal and two additions."""
        base, target, branch, result = self._counts
        surplus = result - (target | branch | (target + branch - base))
        if sum(1 for word in surplus if _WORD.match(word)) > _MOST_DOUBLED_WORDS:
            return "both sides move one thing, and the merge would hold it twice"
        return None

    def _rival_names(self) -> str | None:
        """Two sides that build one feature give it the same names, or nearly."""
        base, target, branch, result = self._counts
        ours, theirs = ("".join(each[side] for each in self._conflicts) for side in (1, 2))
        defined = set(_DEFINED_NAME.findall(ours)) ^ set(_DEFINED_NAME.findall(theirs))
        for name in sorted(defined - base.keys()):
            if len(_parts(name)) > 1 and result[name] > max(target[name], branch[name]):
                return f"both sides bring in {name[:100]}, each in its own way"
        coined = [
            {_parts(n): n for n in _OWN_NAME.findall(text) if n not in base and n not in other}
            for text, other in ((ours, branch), (theirs, target))
        ]
        for own, others in (coined, coined[::-1]):
            for parts, name in own.items():
                for shorter in filter(others.__contains__, _without_one_qualifier(parts)):
                    return f"{name} and {others[shorter]} seem to be two names for one thing"
        return None

    def _moved_versions(self) -> str | None:
        """As to a workspace's catalog, where the other side's new dependency would belong too."""
        for conflict in self._conflicts:
            before, *after = (len(_VERSION.findall(text)) for text in conflict)
            if min(after) == 0 and _FEWEST_MOVED_VERSIONS <= before < max(after):
                return "one side takes the versions out of a list, and the other adds one"
        return None

    def _is_removal_against_addition(self, conflict: Sides[str]) -> bool:
        """Imports are exempt, since the syntax tree shows whether a name is still needed."""
        if _IMPORT_LINE.search(conflict.base):
            return False
        base, *sides = (Counter(re.findall(r"\w+", text)) for text in conflict)
        return any(
            not own - base and other - base and (base - own) & (self._counts[0] - whole)
            for own, other, whole in zip(sides, sides[::-1], self._counts[1:3], strict=True)
        )

    @cached_property
    def _phrases(self) -> list[Counter[Phrase]]:
        starts = range(_PHRASE_LENGTH)
        return [Counter(zip(*(t[i:] for i in starts), strict=False)) for t in self._tokens]


def _parts(name: str) -> Phrase:
    return tuple(map(str.lower, _NAME_PART.findall(name)))


def _without_one_qualifier(parts: Phrase) -> Iterator[Phrase]:
    """The last part says what a thing is: `user_posts` is no other name for `user`."""
    for place in range(len(parts) - 1 if len(parts) > 2 else 0):
        yield parts[:place] + parts[place + 1 :]
