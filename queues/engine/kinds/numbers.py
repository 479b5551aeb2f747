"""What kinds that number their files have in common."""

import math
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from registry import globs

# By their lengths: how each is written, and the least step from one to the next.
_CLOCKS = {
    8: ("%Y%m%d", timedelta(days=1)),
    14: ("%Y%m%d%H%M%S", timedelta(seconds=1)),
    17: ("%Y%m%d%H%M%S%f", timedelta(milliseconds=1)),
}
# Seconds and milliseconds since 1970.
_TICKS_BY_LENGTH = {10: 1, 13: 1000}
# Such as 2026-03-01 and 2026_03_01_120000. Without a dash or a time, it may be a release's number.
_SPELLED_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d{4}(\D)\d\d\1\d\d\D(\d{6}|\d\d\D\d\d\D\d\d)")


def number_of(name: str) -> str:
    """The digits that a file's name or a tag begins with, padding included."""
    return re.split(r"[^0-9]", name, maxsplit=1)[0][:30]


def highest(numbers: Iterable[str]) -> str | None:
    return max(filter(None, numbers), key=int, default=None)


def is_time(number: str) -> bool:
    return len(number) in (10, 14) or (len(number) >= 8 and number[0] != "0")


def following(number: str, step: int = 1) -> str:
    """The next number in the same style. For a time, that is now unless now is too early."""
    now = datetime.now(UTC)
    if len(number) == 14 or (len(number) in _CLOCKS and number.startswith("20")):
        with suppress(ValueError, OverflowError):
            form, tick = _CLOCKS[len(number)]
            then = datetime.strptime(number, form).replace(tzinfo=UTC)
            return f"{max(now, then + tick):{form}}"[: len(number)]
    floor = int(now.timestamp() * _TICKS_BY_LENGTH.get(len(number), 0)) * (number[0] != "0")
    return str(max(int(number) + step, floor)).zfill(len(number))


def parts_of(version: str) -> list[str]:
    return re.split(r"[^0-9]", version)


def rank(version: str) -> tuple[int, ...]:
    """Orders versions of one part or several. To Flyway, 1.0 is 1."""
    parts = list(map(int, parts_of(version)))
    while parts[1:] and not parts[-1]:
        parts.pop()
    return tuple(parts)


def next_version(own: str, taken: Sequence[str]) -> str:
    """What a migration that was written as `own` becomes behind these, in their style."""
    if (last := max(taken, key=rank, default=None)) is None:
        return own
    *series, number = parts_of(last)
    is_of_series = list(map(int, parts_of(own)[:-1])) == list(map(int, series))
    # A later time, or the start of another series such as 2.0, is the author's choice.
    is_dated = is_time(parts_of(own)[-1]) or (
        bool(series) and own.startswith("20") and len(series[0]) > 3
    )
    if rank(own) > rank(last) and (is_dated or not is_of_series):
        return own
    if _SPELLED_TIME.fullmatch(last):
        digits = iter(following("".join(parts_of(last))))
        return re.sub(r"[0-9]", lambda _: next(digits), last)
    # A folder that counts in tens goes on that way.
    common = math.gcd(*(int(parts_of(version)[-1]) for version in taken)) if len(taken) > 1 else 1
    step = next((step for step in (100, 10) if common and common % step == 0), 1)
    return last.removesuffix(number) + following(number, step)


def with_any_number(folder: str, pattern: str) -> str | None:
    above, name = posixpath.split(pattern)
    is_here = globs.join(folder, "file") in globs.Patterns([globs.join(above, "file")])
    if not (is_here and (number := number_of(name))):
        return None
    return globs.join(globs.escape(folder), "+([0-9])" + name.removeprefix(number))
