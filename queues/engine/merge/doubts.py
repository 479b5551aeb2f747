"""Signs that a merge which is right by its structure is not what its authors would want.

They read words, and know no language. A phrase is four words or signs in a row.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from queues.engine.merge.sides import Sides

_TOKEN = re.compile(r"""\w+|[^\w\s,;"']""")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?://|#|\*|/\*).*")
_WORD = re.compile(r"[^\W\d]\w\w")
_PHRASE_LENGTH = 4
_LARGEST_TEXT = 512 * 1024
_MOST_SHARED_WORDS = 19
_MOST_SHARED_PHRASES = 2
_MOST_EDITED_CONFLICTS = 2
_MOST_LINES_REMOVED = 2

Phrase = tuple[str, ...]


class Doubts:
    """Each method returns a reason to leave the file to people, or None."""

    def __init__(self, sides: Sides[str], result: str, *, is_code: bool) -> None:
        texts = [*sides, result]
        if max(map(len, texts)) > _LARGEST_TEXT:
            texts = [""] * len(texts)
        self._tokens = [_TOKEN.findall(_COMMENT_LINE.sub("", t) if is_code else t) for t in texts]

    def of_any_merge(self) -> str | None:
        return self._outdated_phrase(least=2) or self._copied_work()

    def of_edits(self, conflicts: Sequence[Sides[str]]) -> str | None:
        edited = [conflict for conflict in conflicts if conflict.base.strip()]
        if len(edited) > _MOST_EDITED_CONFLICTS:
            return f"both sides rework it, in {len(edited)} places"
        for before, *after in ([len(re.findall(r"\S.*", text)) for text in c] for c in edited):
            if before - min(after) > _MOST_LINES_REMOVED:
                return "one side removes lines where the other is at work"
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
        base, target, branch, result = map(Counter, self._tokens)
        both = (word for word in target if word in branch and word not in base)
        if sum(result[w] <= max(target[w], branch[w]) for w in both) > _MOST_SHARED_WORDS:
            return "one side holds a copy of much of the other's work"
        return None

    @cached_property
    def _phrases(self) -> list[Counter[Phrase]]:
        starts = range(_PHRASE_LENGTH)
        return [Counter(zip(*(t[i:] for i in starts), strict=False)) for t in self._tokens]
