"""One text stands for all four versions of a file.

`«T new»` is what the target inserts and `«B new»` what the branch does. `«T old→new»` is an edit,
`«S …»` is done by both, and `«M …»` is only in the merge.
"""

import re
from dataclasses import dataclass

import pytest

from queues.engine.merge.ladder import FileMerge
from queues.engine.merge.lines import merge_lines
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict
from registry.remotes.git import Git

_CHANGE = re.compile(r"«([TBSM]) (?:([^«»→]*)→)?([^«»]*)»")


def versions(example):
    """The base, the target, the branch and the merge."""
    return [
        _CHANGE.sub(
            lambda change, by=by: change[3] if change[1] in by else change[2] or "", example
        )
        for by in ("", "TS", "BS", "TBSM")
    ]


@dataclass
class Ladder:
    git: Git

    def answer(self, path, *texts, **options):
        """None where git's own merge stands."""
        sides = Sides(*(text if isinstance(text, bytes) else text.encode() for text in texts))
        file = FileMerge(self.git, path, sides, **options)
        if b"\0" in sides.base or b"<<<<<<< " in (by_git := merge_lines(self.git, sides)):
            return file.resolve()
        return file.review(by_git)

    def merge(self, path, *texts, **options):
        answer = self.answer(path, *texts, **options)
        return (answer.content if answer else self.by_git(*texts)).decode()

    def by_git(self, *texts):
        return merge_lines(self.git, Sides(*(text.encode() for text in texts)))

    def assert_merges(self, path, example, rung):
        *sides, expected = versions(example)
        answer = self.answer(path, *sides)
        assert answer is not None, "git merges this by itself"
        assert answer.content.decode() == expected
        assert answer.rung == rung

    def refusal(self, path, example, **options):
        """Whichever side is the target."""
        base, target, branch, _ = versions(example)
        with pytest.raises(Conflict):
            self.answer(path, base, branch, target, **options)
        with pytest.raises(Conflict) as conflict:
            self.answer(path, base, target, branch, **options)
        return str(conflict.value)


def cases(examples):
    """Each key is a file's name, and after a colon what the example shows."""
    rows = [pytest.param(key.partition(":")[0], text, id=key) for key, text in examples.items()]
    return pytest.mark.parametrize(("path", "example"), rows)
