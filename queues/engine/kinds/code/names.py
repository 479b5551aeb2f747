"""How migrations that are code name their files."""

import posixpath
import re

from queues.engine.kinds.series import Part

# 001, 1767225600000, 20260101_120000, 2026_01_01_120000, 2026-01-01 and 2026.01.01T12.00.00.
_NAME = re.compile(
    r"(?P<version>[0-9]{4}(?P<mark>[-_.])[01][0-9](?P=mark)[0-3][0-9]"
    r"(?:[-_.T][0-9]{2}(?:[-_.][0-9]{2}){2}|[-_.T][0-9]{1,6})?(?=[-_.])"
    r"|20[0-9]{6}[-_T][0-9]{1,6}(?=[-_.])|[0-9]{1,30}(?![0-9]))"
    r"(?P<name>.*?)(?P<role>\.(?:test|spec|d|up|down))?(?P<ending>\.[a-z]+)(?P<map>\.map)?"
)
_DAY = re.compile(r"20[0-9]{2}\D?[01][0-9]\D?[0-3][0-9]")
_NEVER_RUN = re.compile(r"\.(test|spec|d)\.[a-z]+$|\.(map|md)$")


def parse(path: str, endings: tuple[str, ...]) -> Part | None:
    """A file that the tool does not run is a companion, such as a test or SQL to be read."""
    file = posixpath.basename(path)
    if not (match := _NAME.fullmatch(file)):
        return None
    is_run = match["ending"] in endings and match["role"] in (None, ".up") and not match["map"]
    version = match["version"]
    after = file.removeprefix(version)
    return Part(path.removesuffix(file), version, after, match["name"], is_companion=not is_run)


def is_day(version: str) -> bool:
    return bool(_DAY.fullmatch(version))


def is_free_to_edit(path: str) -> bool:
    return bool(_NEVER_RUN.search(path))
