"""Read FACTORYOPS_* variables strictly: `2m` is an error, not 2. An empty one is unset."""

import os
import re
from typing import NoReturn

from factoryops.errors import CannotRun

# As days it still makes a date.
_LARGEST = 500_000
_SWITCH = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off", ""), False),
}


def number(name: str, default: float) -> float:
    if not (text := _text(name)):
        return default
    if not re.fullmatch(r"-?[0-9]*\.?[0-9]+", text) or abs(float(text)) > _LARGEST:
        _refuse(name, f"a plain number such as {default:g}, up to {_LARGEST}")
    return float(text)


def count(name: str, default: int) -> int:
    if not re.fullmatch(r"(-?[0-9]{1,18})?", text := _text(name)):
        _refuse(name, f"a whole number such as {default}")
    return int(text or default)


def switch(name: str) -> bool:
    if (text := _text(name).lower()) not in _SWITCH:
        _refuse(name, "1 or 0")
    return _SWITCH[text]


def names(name: str) -> list[str]:
    return _text(name).replace(",", " ").split()


def drain_seconds() -> float:
    """For which a worker that is asked to stop may go on with the steps that it has begun."""
    return max(number("DRAIN_SECONDS", 10), 0)


def _text(name: str) -> str:
    return os.environ.get(f"FACTORYOPS_{name}", "").strip()


def _refuse(name: str, wanted: str) -> NoReturn:
    raise CannotRun(f"FACTORYOPS_{name} is {_text(name)[:50]!r}, and must be {wanted}.")
