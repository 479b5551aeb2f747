"""A file's bytes as lines, which can be written back in its own encoding."""

import os
import re
from dataclasses import dataclass

from registry.text import decode_text

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")


@dataclass
class Text:
    # Each with its ending.
    lines: list[str]
    encoding: str

    @classmethod
    def decode(cls, content: bytes) -> "Text":
        """Raises UnicodeDecodeError only for UTF-16 or UTF-32 that is damaged."""
        text, encoding = decode_text(content, "surrogateescape")
        return cls(_LINE.findall(text), encoding)

    def encode(self) -> bytes:
        """A big-endian file with a byte order mark may come back little-endian."""
        return "".join(self.lines).encode(self.encoding, "surrogateescape")


def as_utf8(path: str) -> str:
    """A path from git or the system as a pattern spells it, whatever the locale made of it."""
    return os.fsencode(path).decode(errors="surrogateescape")
