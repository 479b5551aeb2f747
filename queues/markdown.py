"""Put text into Markdown so that it stays text."""

import re

from queues.engine.findings import printable

_MOST_CHARACTERS = 4000


def code(text: str) -> str:
    line = " ".join(printable(text).split())[:300]
    ticks = "`" * (_longest_run(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str) -> str:
    text = printable(text)[:_MOST_CHARACTERS]
    fence = "`" * max(_longest_run(text) + 1, 3)
    return f"{fence}text\n{text}\n{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
