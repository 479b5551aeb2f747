"""What each code means. The text is codes.md, of which docs/codes.md is a copy. No Django here."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

PAGE = Path(__file__).with_suffix(".md")

_ITEM = re.compile(r"^- (`\w+`(?:, `\w+`)*): (.+)$", re.MULTILINE)


@cache
def by_heading() -> Mapping[str, Mapping[str, str]]:
    """The explanation of each code, under the page's headings."""
    sections = PAGE.read_text(encoding="utf-8").split("\n## ")[1:]
    return {
        section.partition("\n")[0]: {
            code.strip("`"): words
            for codes, words in _ITEM.findall(section)
            for code in codes.split(", ")
        }
        for section in sections
    }


def explanation(code: str) -> str:
    """Empty for a code that a plug-in or a contract has brought."""
    return next((items[code] for items in by_heading().values() if code in items), "")
