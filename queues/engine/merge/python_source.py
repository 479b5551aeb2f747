"""A Python file, read without running it, in which single literals can be replaced."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from queues.engine.parse_cache import Parsed, parse_once
from registry.remotes.tree import Tree

_SIZE_LIMIT_BYTES = 8 * 1024 * 1024
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7}) ", re.MULTILINE)


class Unreadable(Exception):
    """Says what is wrong with the file, and where."""


class Span(NamedTuple):
    start: int
    end: int


class Literal(NamedTuple):
    value: str
    span: Span


class Source:
    def __init__(self, content: bytes) -> None:
        if len(content) > _SIZE_LIMIT_BYTES:
            raise Unreadable(f"is larger than {_SIZE_LIMIT_BYTES // 2**20} MiB")
        try:
            first_lines = io.BytesIO(content.replace(b"\r", b"\n"))
            self._encoding = tokenize.detect_encoding(first_lines.readline)[0]
            self.text = content.decode(self._encoding)
            with warnings.catch_warnings(action="ignore"):
                self.module = ast.parse(self.text)
        except SyntaxError as error:
            if marker := _CONFLICT_MARKER.search(content.decode(errors="replace")):
                line = marker.string.count("\n", 0, marker.start()) + 1
                raise Unreadable(f"holds a conflict marker at line {line}") from None
            where = f" at line {error.lineno}" if error.lineno else ""
            raise Unreadable(f"cannot be read as Python{where}: {error.msg}") from None
        except (ValueError, LookupError, RecursionError, MemoryError):
            raise Unreadable("is not Python text") from None
        self._lines = list(_LINE.finditer(self.text))

    def span(self, node: ast.expr) -> Span:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        return Span(start, self._offset(node.end_lineno, node.end_col_offset))

    def literal(self, node: ast.expr) -> Literal | None:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        return Literal(str(node.value), self.span(node)) if is_text else None  # type: ignore[attr-defined]

    def quoted(self, value: str, like: Span | None = None) -> str:
        """In the quotes of that literal, or else in those that the file uses most."""
        sample = self.text[slice(*like)] if like else self.text
        quote = "'" if sample.count("'") > sample.count('"') else '"'
        return quote + re.sub(rf"[\\{quote}]", r"\\\g<0>", value) + quote

    def edited(self, replacements: Iterable[tuple[Span, str]]) -> bytes:
        text = self.text
        for (start, end), new in sorted(replacements, reverse=True):
            text = text[:start] + new + text[end:]
        return text.encode(self._encoding)

    def _offset(self, line_number: int, column: int) -> int:
        """The parser counts a line's UTF-8 bytes."""
        line = self._lines[line_number - 1]
        return line.start() + len(line[0].encode()[:column].decode())


def assignments(statements: Iterable[ast.AST]) -> Iterable[tuple[str, ast.expr]]:
    """Plain and annotated ones."""
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    yield target.id, node.value


def have_same_code(old: bytes, new: bytes) -> bool:
    """Whether they differ only in layout, comments and the header's text."""
    try:
        modules = [Source(content).module for content in (old, new)]
    except Unreadable:
        return False
    bodies = (m.body[1:] if ast.get_docstring(m) is not None else m.body for m in modules)
    first, second = (list(map(ast.dump, body)) for body in bodies)
    return first == second


def parse_all(
    tree: Tree, paths: Sequence[str], parse: Callable[[bytes], Parsed]
) -> dict[str, Parsed]:
    blobs = {path: blob for path in paths if (blob := tree.followed(path))}
    return parse_once(tree.git, blobs, parse)
