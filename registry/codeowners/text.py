"""A file's bytes as lines, in a way that gives the same bytes back."""

import codecs
import os
import re
from dataclasses import dataclass

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass
class Text:
    # Each with its ending. A byte-order mark is the first character of the first.
    lines: list[str]
    encoding: str

    @classmethod
    def decode(cls, content: bytes) -> "Text":
        """Raises UnicodeDecodeError only for UTF-16 or UTF-32 that is damaged."""
        encoding = _encoding_of(content)
        return cls(_LINE.findall(content.decode(encoding, _lossless(encoding))), encoding)

    def encode(self) -> bytes:
        return "".join(self.lines).encode(self.encoding, _lossless(self.encoding))


def as_utf8(path: str) -> str:
    """A path from git or the system as a pattern spells it, whatever the locale made of it."""
    return os.fsencode(path).decode(errors="surrogateescape")


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by a zero beside most characters.
    even, odd = content[0::2].count(0), content[1::2].count(0)
    if max(even, odd) > len(content) / 4 and min(even, odd) < len(content) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _lossless(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"
