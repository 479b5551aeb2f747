"""Find a project's own version in a file, and raise one version as another was raised."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from registry.text import decode_text

_VALUE = r"(?P<value>[0-9]{1,18}(?:\.[0-9]{1,18})+[\w.+-]{0,60})"
# As a key, a constant or an element at the start of a line.
_DECLARED = re.compile(
    r"^[ \t{]*(?:(?:export|pub|const|val|var|package\.|spec\.) ?)*[\"'<]?_*version_*[\"'>]?"
    rf"(?: ?: ?&?\w+ ?=)?[ \t]*[:=]?[ \t]*[\"']?v?{_VALUE}",
    re.IGNORECASE | re.MULTILINE,
)
_ALONE = re.compile(rf"\A\s*v?{_VALUE}\s*\Z")
_NUMBER = re.compile(r"([0-9]{1,18})")


@dataclass(frozen=True)
class Declaration:
    text: str
    encoding: str
    spans: list[tuple[int, int]]

    @property
    def version(self) -> str:
        return self.text[slice(*self.spans[0])]

    def with_version(self, version: str) -> bytes:
        text = self.text
        for start, end in reversed(self.spans):
            text = text[:start] + version + text[end:]
        return text.encode(self.encoding, "surrogateescape")


def find(content: bytes, pattern: re.Pattern[str] | None) -> Declaration | None:
    """A `pattern` also finds the places that repeat its first match."""
    try:
        text, encoding = decode_text(content, "surrogateescape")
    except UnicodeDecodeError:
        return None
    if pattern is None:
        # A dependency's version lies deeper than the project's.
        found = sorted(_DECLARED.finditer(text), key=lambda m: len(m[0]) - len(m[0].lstrip()))
        spans = [match.span("value") for match in found[:1] or _ALONE.finditer(text)]
    else:
        group = "value" if "value" in pattern.groupindex else min(pattern.groups, 1)
        # A carriage return is no part of the line. The offsets stay as they are.
        found = [match for match in pattern.finditer(text.replace("\r", "\n")) if match[group]]
        spans = [match.span(group) for match in found if match[group] == found[0][group]]
    return Declaration(text, encoding, spans) if spans else None


def raised(base: str, target: str, branch: str) -> str | None:
    """The branch's step, taken from the target. None if it is no step up in one scheme."""
    parts = [_NUMBER.split(version) for version in (base, target, branch)]
    if len({tuple(each[0::2]) for each in parts}) > 1:
        return None
    old, ours, theirs = ([int(number) for number in each[1::2]] for each in parts)
    if theirs <= old:
        return None
    step = next(at for at, (was, now) in enumerate(zip(old, theirs, strict=True)) if was != now)
    # A branch that has jumped further keeps its version.
    numbers = max([*ours[:step], ours[step] + 1, *theirs[step + 1 :]], theirs)
    widths = (len(digits) * digits.startswith("0") for digits in parts[2][1::2])
    written = (str(number).zfill(width) for number, width in zip(numbers, widths, strict=True))
    return "".join(a + b for a, b in zip_longest(parts[2][0::2], written, fillvalue=""))
