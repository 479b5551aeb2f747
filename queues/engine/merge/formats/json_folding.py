"""Merge a large JSON file without reading it, by folding away what git has already merged.

Each run of siblings between conflicts, told by its indentation, becomes one placeholder.
"""

import json
import re

from queues.engine.merge.lines import Stretches
from queues.engine.merge.sides import Sides

_KEY = re.compile(r'("(?:\\.|[^"\\\n])*)"\s*:')
_START = re.compile(r'[ \t]+["{\[]')
_SHORTEST_FOLD = 4096
# A character for private use.
_MARK = "\U0010fffd"
_PLACEHOLDER = re.compile(rf'(?m)^.*{_MARK}(\d+)".*\n')


class Folded:
    def __init__(self, stretches: Stretches) -> None:
        self._runs: list[str] = []
        self.sides: Sides[str] = stretches.narrowed(self._fold)

    def unfold(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._runs[int(found[1])], text)

    def _fold(self, text: str) -> str:
        if _MARK in text:
            return text
        kept, position = [], 0
        while position < len(text):
            end = _end_of_run(text, position)
            if end - position < _SHORTEST_FOLD:
                end = max(end, text.find("\n", position) + 1 or len(text))
                kept.append(text[position:end])
            else:
                kept.append(self._placeholder(text[position:end]))
            position = end
        return "".join(kept)

    def _placeholder(self, run: str) -> str:
        self._runs.append(run)
        first = run[:1000].lstrip()
        indent, mark = run[: run.index(first[0])], f"{_MARK}{len(self._runs) - 1}"
        # It takes the first key of the run, and so sorts where the run does.
        if key := _KEY.match(first):
            return f'{indent}{key[1]}{mark}": 0,\n'
        return f"{indent}{json.dumps(mark, ensure_ascii=False)},\n"


def _end_of_run(text: str, position: int) -> int:
    """Of whole siblings, from the line at that position on. The last of them is never included."""
    if not (first := _START.match(text, position)):
        return position
    opening, indent = f"\n{first[0]}", first[0][:-1]
    shallower = re.compile(f"\n(?!{indent}|\n)").search(text, position)
    last = text.rfind(opening, position, shallower.start() if shallower else len(text))
    return max(last + 1, position)
