"""What an Alembic revision says of itself."""

import ast
import hashlib
import re
from dataclasses import dataclass

from queues.engine.merge.python_source import Literal, Source, Span, Unreadable, assignments

_FIELDS = ("revision", "down_revision", "depends_on", "branch_labels")
_HEADER_LINE = re.compile(r"^(Revision ID|Revises):[ \t]*([^\r\n]*?)[ \t]*(?=\r|$)", re.MULTILINE)


@dataclass(frozen=True)
class Revision:
    id: Literal | None = None
    parents: tuple[Literal, ...] = ()
    # The whole value of `down_revision`, which may be None.
    parent_span: Span | None = None
    needs: tuple[Literal, ...] = ()
    labels: tuple[str, ...] = ()
    # What follows "Revision ID:" and "Revises:" in its docstring.
    header: tuple[tuple[str, Literal], ...] = ()
    # Of all but those.
    digest: str = ""
    is_computed: bool = False
    problem: str = ""


def read(content: bytes) -> Revision:
    try:
        source = Source(content)
    except Unreadable as error:
        return Revision(problem=str(error))
    values = {name: value for name, value in assignments(source.module.body) if name in _FIELDS}
    literals = {name: _literals(source, value) for name, value in values.items()}
    header = _header(source)
    spans = [*map(source.span, values.values()), *(text.span for _key, text in header)]
    return Revision(
        id=next(iter(literals.get("revision") or ()), None),
        parents=literals.get("down_revision") or (),
        parent_span=source.span(values["down_revision"]) if "down_revision" in values else None,
        needs=literals.get("depends_on") or (),
        labels=tuple(label.value for label in literals.get("branch_labels") or ()),
        header=header,
        digest=hashlib.sha256(source.edited((span, "") for span in spans)).hexdigest(),
        is_computed=None in literals.values(),
    )


def _literals(source: Source, value: ast.expr) -> tuple[Literal, ...] | None:
    """None unless it is written out."""
    if isinstance(value, ast.Constant) and value.value is None:
        return ()
    parts = [source.literal(element) for element in getattr(value, "elts", [value])]
    return tuple(part for part in parts if part and part.value) if all(parts) else None


def _header(source: Source) -> tuple[tuple[str, Literal], ...]:
    first = source.module.body[0] if source.module.body else None
    if not (isinstance(first, ast.Expr) and source.literal(first.value)):
        return ()
    lines = _HEADER_LINE.finditer(source.text, *source.span(first.value))
    return tuple((line[1], Literal(line[2], Span(*line.span(2)))) for line in lines)
