"""Python before 3.11.5, as in Debian 12, loses its place when a possessive group fails halfway.

An atomic group puts it back, so `(?:...)*+` is written `(?>...)*+`.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("accounts", "factoryops", "queues", "registry", "workitems")
_TOKEN = re.compile(r"\\.|\[\^?(?:\\.|[^\]\\])+\]|\(\?>|\(|\)(?:[*+?]\+)?")


def unsafe_groups(line):
    """Where each begins. One that began on an earlier line counts as unsafe, at -1."""
    opened = []
    for token in _TOKEN.finditer(line):
        if token[0][0] == "(":
            opened.append(token)
        elif token[0][0] == ")":
            start = opened.pop() if opened else None
            if token[0] != ")" and not (start and start[0] == "(?>"):
                yield start.start() if start else -1


def test_each_possessive_group_is_atomic():
    assert list(unsafe_groups(r"(?>[(]|\)(?:a|b)++)*+")) == [9]
    unsafe = [
        f"{path.relative_to(ROOT)}:{number}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if list(unsafe_groups(line))
    ]
    assert unsafe == []
