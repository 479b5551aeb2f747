"""Turn a file that a person has saved into text. No Django here."""

import json
from typing import NamedTuple


class Decoded(NamedTuple):
    text: str
    # With which the text can be written back.
    encoding: str


def decode_text(content: bytes, errors: str = "strict") -> Decoded:
    """UTF-8, UTF-16 or UTF-32. A byte order mark is left out of the text."""
    encoding = json.detect_encoding(content)
    return Decoded(content.decode(encoding, errors), encoding)
