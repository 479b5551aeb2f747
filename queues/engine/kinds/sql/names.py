"""How the tools that run numbered SQL name their files."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from queues.engine.kinds.series import Part

# 029_name.sql, with .up and .down, and what goose and Rails write in their own languages.
# A date with dashes is not read as the version 2026.
_PLAIN = re.compile(
    r"(?![0-9]{4}[-_][0-9]{2}[-_][0-9]{2}\D)"
    r"(?P<version>20[0-9]{6}_[0-9]{1,6}(?=[_.-])|[0-9]{1,30})(?P<name>[_-].+?|)"
    r"(?P<ending>(?:\.(?P<way>up|down))\.[a-z]+|\.sql|\.go|\.rb)"
)
_FLYWAY_NAME = (
    r"(?P<way>[VUB])(?P<version>%s)(?P<name>__.*?|)"
    r"(?P<ending>\.sql(?:\.conf)?|\.java|\.kt|\.scala|\.groovy)"
)
_FLYWAY = re.compile(_FLYWAY_NAME % r"[0-9]{1,30}(?:[._][0-9]{1,30}){0,9}")
# Flyway itself takes no dash, but runners that borrow its names do.
_FLYWAY_DASHED = re.compile(_FLYWAY_NAME % r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[._-][0-9]{1,30}){0,6}")
DOWN_FOLDERS = ("down", "rollback", "rollbacks", "undo")
_WAY_DOWN = re.compile(r"[._-](down|rollback|undo)$")
_CLASSES = (".java", ".kt", ".scala", ".groovy")
# Repeatable migrations and callbacks, which have no version.
_UNVERSIONED = re.compile(r"R_|(before|after|create)[A-Z]")


def parse_plain(path: str) -> Part | None:
    name = posixpath.basename(path)
    if not (match := _PLAIN.fullmatch(name)) or name.endswith("_test.go"):
        return None
    after = match["name"] + match["ending"]
    is_down = match["way"] == "down" or is_down_folder(posixpath.dirname(path))
    return Part(path.removesuffix(name), match["version"], after, match["name"], is_down)


def paired(parts: Sequence[Part]) -> Iterator[Part]:
    """3_a_down.sql goes with 3_a_up.sql or 3_a.sql. By itself, 3_scale_down.sql is a migration."""
    known = {(part.version, part.name) for part in parts}
    for part in parts:
        stem = _WAY_DOWN.sub("", part.name)
        ups = (stem + way for way in ("", "_up", "-up") if stem != part.name)
        up = next((name for name in ups if (part.version, name) in known), None)
        yield part if up is None else replace(part, name=up, is_companion=True)


def is_down_folder(folder: str) -> bool:
    return posixpath.basename(folder) in DOWN_FOLDERS


def parse_dashed(path: str) -> Part | None:
    return parse_flyway(path, _FLYWAY_DASHED)


def parse_flyway(path: str, pattern: re.Pattern[str] = _FLYWAY) -> Part | None:
    name = posixpath.basename(path)
    if not (match := pattern.fullmatch(name)):
        return None
    return Part(
        before=path.removesuffix(name) + match["way"],
        version=match["version"],
        after=match["name"] + match["ending"],
        name=match["name"],
        is_companion=match["way"] != "V" or name.endswith(".conf"),
        can_move=not name.endswith(_CLASSES),
    )


def is_class(path: str) -> bool:
    return path.endswith(_CLASSES)


def has_no_version(path: str) -> bool:
    return bool(_UNVERSIONED.match(posixpath.basename(path)))
