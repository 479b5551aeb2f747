"""Find the values of a counter in a file: by a pattern, or as the fields of a .proto file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

_LARGEST_FIELD = 2**31 - 1
_DIGITS = re.compile(r"(?P<before>.*?)(?P<number>[0-9]{1,30})")
_PROTO_NOISE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_PROTO_PIECE = re.compile(r"[^{};]*[{};]")
_PROTO_BLOCK = re.compile(r"\s*(message|enum|extend|oneof)\s+([\w.]+)\s*\{")
_PROTO_FIELD = re.compile(r"\s*(?!option\b)[^=]*?\w\s*=\s*(-?\w+)")
_PROTO_RANGE = re.compile(r"(?<!\w)(-?\d{1,30})(?:\s+to\s+(-?\d{1,30}|max))?")


@dataclass(frozen=True)
class Value:
    text: str
    path: str
    line: int = field(compare=False)
    # The message or enum that it is in.
    block: str = ""
    # What a `reserved` statement sets aside, from this value on. It is no field's.
    retired: range | None = None

    @property
    def key(self) -> tuple[str, int | None]:
        """E0042 is E42, and 0x10 is 16."""
        with suppress(ValueError):
            return "", int(self.text[:40], 16 if self.text.lower().startswith("0x") else 10)
        split = _DIGITS.fullmatch(self.text)
        return (split["before"], int(split["number"])) if split else (self.text, None)

    def with_number(self, number: int) -> str:
        if self.text.lower().startswith("0x"):
            return f"{number:#x}"
        split = _DIGITS.fullmatch(self.text)
        return f"{split['before']}{number:0{len(split['number'])}}" if split else str(number)


def next_free(values: Sequence[Value], floor: int) -> int:
    used = (value.key[1] or 0 for value in values if value.retired is None)
    number = max([floor, *used]) + 1
    for span in sorted(
        (value.retired for value in values if value.retired), key=lambda span: span.start
    ):
        number = span.stop if number in span else number
    return number


def by_pattern(path: str, text: str, pattern: re.Pattern[str]) -> Iterator[Value]:
    line, position = 1, 0
    group = "value" if "value" in pattern.groupindex else min(pattern.groups, 1)
    for match in pattern.finditer(text):
        if match[group]:
            line += text.count("\n", position, position := match.start(group))
            yield Value(match[group], path, line)


def in_proto(path: str, text: str) -> Iterator[Value]:
    code = _PROTO_NOISE.sub(lambda noise: "\n" * noise[0].count("\n") or " ", text)
    # One for each open brace: the block whose numbers count in it, or None for none.
    blocks: list[str | None] = []
    line = 1
    for piece in (match[0] for match in _PROTO_PIECE.finditer(code)):
        line += piece.count("\n")
        block = blocks[-1] if blocks else None
        if opened := _PROTO_BLOCK.fullmatch(piece):
            name = f"{block}.{opened[2]}" if block else opened[2]
            blocks.append(block if opened[1] == "oneof" else name)
            continue
        if block and re.match(r"\s*option\s+allow_alias\s*=\s*true", piece):
            blocks[-1] = None
        elif block and re.match(r"\s*reserved\s", piece):
            for first, last in _PROTO_RANGE.findall(piece):
                end = _LARGEST_FIELD if last == "max" else int(last or first)
                yield Value(first, path, line, block, range(int(first), end + 1))
        elif block and (found := _PROTO_FIELD.match(piece)):
            yield Value(found[1], path, line, block)
        if piece.endswith("{"):
            blocks.append(None)
        elif piece.endswith("}"):
            del blocks[-1:]
