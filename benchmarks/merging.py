"""How long a conflict in a 5 MB JSON file takes to merge, beside parsing that file three times.

Both are in CPU seconds of this process, the best of five. git's own merge by lines, which the
ladder repeats to find the conflicts, is in the time on the clock that is shown beside them.
"""

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import typer

from queues.engine.merge.ladder import FileMerge
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict
from registry.remotes.git import Git

MOST_RATIO = 2
_TEXT = "A sentence that somebody has yet to translate."


def flat(added: Sequence[str]) -> Any:
    return dict.fromkeys(sorted([*(f"key{n:06}" for n in range(76_000)), *added]), _TEXT)


def nested(added: Sequence[str]) -> Any:
    pages = {f"page{n}": {f"key{k}": _TEXT for k in range(38)} for n in range(2_000)}
    for key in added:
        pages[f"page{int(key[3:9]) // 40}"][key] = _TEXT
    return {"app": pages}


def records(added: Sequence[str]) -> Any:
    keys = sorted([*(f"key{n:06}" for n in range(0, 76_000, 2)), *added])
    return [{"id": key, "text": _TEXT, "tags": ["one", "two"]} for key in keys]


def best(work: Callable[[], object]) -> tuple[float, float]:
    times = []
    for _ in range(5):
        cpu, clock = time.process_time(), time.monotonic()
        work()
        times.append((time.process_time() - cpu, time.monotonic() - clock))
    return min(cpu for cpu, _ in times), min(clock for _, clock in times)


def merged(git: Git, sides: Sides[bytes]) -> bytes | None:
    try:
        return FileMerge(git, "messages.json", sides).resolve().content
    except Conflict:
        return None


def parse_each(sides: Sides[bytes]) -> None:
    for side in sides:
        json.loads(side)


def main() -> None:
    ours, theirs = ([f"key{n:06}{side}" for n in (100, 40_000, 75_000)] for side in "ab")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        git = Git(Path(folder))
        for shape in (flat, nested, records):
            texts = (json.dumps(shape(keys), indent=2).encode() for keys in ([], ours, theirs))
            sides = Sides(*texts)
            if json.loads(merged(git, sides) or "null") != shape([*ours, *theirs]):
                raise SystemExit(f"The merge of {shape.__name__} is wrong.")
            parsing, _ = best(partial(parse_each, sides))
            merging, clock = best(partial(merged, git, sides))
            ratios.append(merging / parsing)
            print(
                f"{shape.__name__:8} {len(sides.base) / 1e6:.1f} MB: three parses {parsing:.3f} s, "
                f"merge {merging:.3f} s, ratio {ratios[-1]:.1f}; {clock:.2f} s with git"
            )
        too_large = Sides(*(side * 4 for side in sides))
        too_deep = Sides(*(b"[" * 10**6 + text + b"]" * 10**6 for text in (b"0", b"1", b"2")))
        for name, sides in (("20 MB", too_large), ("a million levels", too_deep)):
            if merged(git, sides) is not None:
                raise SystemExit(f"{name} was merged.")
            print(f"{name}: left as a conflict in {best(partial(merged, git, sides))[1]:.3f} s")
    if max(ratios) > MOST_RATIO:
        raise SystemExit(f"A merge took more than {MOST_RATIO} times as long as three parses.")


if __name__ == "__main__":
    typer.run(main)
