"""What a Django migration says of its place in the graph."""

import ast
import hashlib
import posixpath
import re
from dataclasses import dataclass
from typing import NamedTuple

from queues.engine.merge.python_source import Literal, Source, Span, Unreadable, assignments

MAX_FILE = "max_migration.txt"
_FIELDS = ("dependencies", "run_before", "replaces")


class Reference(NamedTuple):
    field: str
    app: str
    name: Literal


@dataclass(frozen=True)
class MigrationFile:
    references: tuple[Reference, ...] = ()
    # Just inside the brackets of `dependencies`.
    insertion: Span | None = None
    # Of all but its references.
    digest: str = ""
    # Whether code, and not only literals, decides its references.
    is_computed: bool = False
    problem: str = ""

    def named(self, field: str, app: str) -> list[str]:
        own = (
            reference.name.value
            for reference in self.references
            if (reference.field, reference.app) == (field, app)
        )
        return [name for name in dict.fromkeys(own) if name not in ("__first__", "__latest__")]


def is_migration_name(path: str) -> bool:
    """Django loads every module of the folder whose name does not begin with _ or ~."""
    return bool(re.fullmatch(r"[^_~.][^.]*\.py", posixpath.basename(path)))


def read(content: bytes) -> MigrationFile:
    try:
        source = Source(content)
    except Unreadable as error:
        return MigrationFile(problem=str(error))
    classes = [
        n for n in source.module.body if isinstance(n, ast.ClassDef) and n.name == "Migration"
    ]
    if not classes:
        return MigrationFile(is_computed=True, digest=hashlib.sha256(content).hexdigest())
    values = {name: value for name, value in assignments(classes[-1].body) if name in _FIELDS}
    references = [
        reference
        for field, value in values.items()
        for reference in _references(source, field, value)
    ]
    uses = sum(
        getattr(node, "id", None) in _FIELDS or getattr(node, "attr", None) in _FIELDS
        for statement in classes[-1].body
        if not _is_operations(statement)
        for node in ast.walk(statement)
    )
    is_literal = uses == len(values) and all(map(_is_literal, values.values()))
    listed = values.get("dependencies")
    start = source.span(listed).start + 1 if isinstance(listed, ast.List) else None
    blanked = source.edited((source.span(value), "") for value in values.values())
    return MigrationFile(
        references=tuple(references),
        insertion=Span(start, start) if start else None,
        digest=hashlib.sha256(blanked).hexdigest(),
        is_computed=not is_literal,
    )


def _references(source: Source, field: str, value: ast.expr) -> list[Reference]:
    pairs = (n for n in ast.walk(value) if isinstance(n, ast.Tuple | ast.List) and len(n.elts) == 2)
    literals = ([source.literal(part) for part in pair.elts] for pair in pairs)
    return [Reference(field, app.value, name) for app, name in literals if app and name]


def _is_operations(statement: ast.stmt) -> bool:
    return any(name == "operations" for name, _value in assignments([statement]))


def _is_literal(value: ast.expr) -> bool:
    def is_pair(node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return ast.unparse(node.func).endswith("swappable_dependency")
        is_two = isinstance(node, ast.Tuple | ast.List) and len(node.elts) == 2
        return is_two and all(isinstance(part, ast.Constant) for part in node.elts)  # type: ignore[attr-defined]

    return isinstance(value, ast.List | ast.Tuple) and all(map(is_pair, value.elts))
