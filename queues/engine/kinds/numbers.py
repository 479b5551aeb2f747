"""What kinds that number their files have in common."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from registry import globs

_TIME_FORMAT = "%Y%m%d%H%M%S"


def number_of(name: str) -> str:
    """The digits that a file's name or a tag begins with, padding included."""
    return re.split(r"[^0-9]", name, maxsplit=1)[0][:30]


def highest(numbers: Iterable[str]) -> str | None:
    return max(filter(None, numbers), key=int, default=None)


def is_time(number: str) -> bool:
    return len(number) in (10, 14)


def following(number: str, step: int = 1) -> str:
    """The next number in the same style. For a time, that is now unless now is too early."""
    now = datetime.now(UTC)
    if len(number) == 14:
        with suppress(ValueError, OverflowError):
            then = datetime.strptime(number, _TIME_FORMAT).replace(tzinfo=UTC)
            return f"{max(now, then + timedelta(seconds=1)):{_TIME_FORMAT}}"
    floor = int(now.timestamp()) if len(number) == 10 and number[0] != "0" else 0
    return str(max(int(number) + step, floor)).zfill(len(number))


def with_any_number(folder: str, pattern: str) -> str | None:
    above, name = posixpath.split(pattern)
    is_here = globs.join(folder, "file") in globs.Patterns([globs.join(above, "file")])
    if not (is_here and (number := number_of(name))):
        return None
    return globs.join(globs.escape(folder), "+([0-9])" + name.removeprefix(number))
