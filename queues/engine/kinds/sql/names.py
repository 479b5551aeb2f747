"""How the tools that run numbered SQL name their files."""

import posixpath
import re

from queues.engine.kinds.series import Part

# 029_name.sql, with .up and .down, and what goose and Rails write in their own languages.
_PLAIN = re.compile(
    r"(?P<version>[0-9]{1,30})(?P<name>[_-].+?|)"
    r"(?P<ending>(?:\.(?P<way>up|down))\.[a-z]+|\.sql|\.go|\.rb)"
)
_FLYWAY = re.compile(
    r"(?P<way>[VUB])(?P<version>[0-9]{1,30}(?:[._][0-9]{1,30}){0,9})(?P<name>__.*?|)"
    r"(?P<ending>\.sql(?:\.conf)?|\.java|\.kt|\.scala|\.groovy)"
)
_CLASSES = (".java", ".kt", ".scala", ".groovy")
# Repeatable migrations and callbacks, which have no version.
_UNVERSIONED = re.compile(r"R_|(before|after|create)[A-Z]")


def parse_plain(path: str) -> Part | None:
    name = posixpath.basename(path)
    if not (match := _PLAIN.fullmatch(name)) or name.endswith("_test.go"):
        return None
    after = match["name"] + match["ending"]
    return Part(
        path.removesuffix(name), match["version"], after, match["name"], match["way"] == "down"
    )


def parse_flyway(path: str) -> Part | None:
    name = posixpath.basename(path)
    if not (match := _FLYWAY.fullmatch(name)):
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
