"""The parts of one line: a rule's pattern, owners and comment, or a section's header."""

import re
from typing import NamedTuple

from registry.codeowners.patterns import EXTENT
from registry.codeowners.rules import MAX_OWNER_LENGTH, Dialect

# Files that were joined have byte-order marks on later lines too.
INDENT = " \t\ufeff"
HEADER = re.compile(r"(?P<optional>\^?)\[(?P<name>[^\]]*+)\](?:\[(?P<count>[^\]]*+)\])?")

_WORD = re.compile(r"[^ \t]+")
_EMAIL = r"\w[\w.%+'-]*+@[\w-]++(?>\.[\w-]++)++"
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_-]*+(?>\.++[A-Za-z0-9_-]++)*+"
_ROLE = r"@@(?i:developer|maintainer|owner)[sS]?\b"
_OWNER = {
    Dialect.GITHUB: re.compile(rf"@{_NAME}(?:/{_NAME})?|{_EMAIL}"),
    Dialect.GITLAB: re.compile(
        rf"(?<![\w@])(?:{_ROLE}|@{_NAME}(?>/{_NAME})*+)|(?<![\w.%+'@-]){_EMAIL}"
    ),
}


class RuleLine(NamedTuple):
    """Joined, the parts are the line again."""

    indent: str
    pattern: str
    gap: str
    owners: str
    # With the space before it.
    comment: str
    ending: str

    @classmethod
    def split(cls, line: str, dialect: Dialect) -> "RuleLine":
        text = line.rstrip("\r\n")
        start = len(text) - len(text.lstrip(INDENT))
        found = EXTENT[dialect].match(text, start)
        end = found.end() if found else start
        listed = text[end:].partition("#")[0].rstrip(" \t")
        owners = listed.lstrip(" \t")
        return cls(
            indent=text[:start],
            pattern=text[start:end],
            gap=listed.removesuffix(owners),
            owners=owners,
            comment=text[end + len(listed) :],
            ending=line[len(text) :],
        )


def is_owner(word: str, dialect: Dialect) -> bool:
    return len(word) <= MAX_OWNER_LENGTH and _OWNER[dialect].fullmatch(word) is not None


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def mentions_in(text: str) -> list[re.Match[str]]:
    """GitLab takes an owner from wherever it stands: beside a comma, or in a comment."""
    found = _OWNER[Dialect.GITLAB].finditer(text)
    return [mention for mention in found if len(mention[0]) <= MAX_OWNER_LENGTH]
