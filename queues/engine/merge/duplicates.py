"""Find exports and object keys that a merge left twice in a source file."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.hints import restack_hint
from queues.engine.merge.python_source import Source, Unreadable, assignments
from registry.globs import Patterns
from registry.remotes.tree import Tree

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))"""
    r"""|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|`(?:\\.|[^`\\])*+`|[\w$]+|\S""",
    re.DOTALL,
)
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


@dataclass(frozen=True)
class Repeat:
    name: str
    # The export that holds a repeated key; None if an export itself is repeated.
    inside: str | None
    lines: tuple[int, int] = field(compare=False)


def repeats_from_merge(
    change: Change, merged: Tree, sources: Patterns, *, keys: bool
) -> list[Finding]:
    """Repeated exports, or with `keys` repeated object keys, that neither side had alone."""
    findings = []
    for path in sources.select(change.paths):
        sides = [change.head, change.onto]
        find = find_python_repeats if path.endswith(".py") else find_repeats
        is_known = _SCRIPT.search(path) or find is find_python_repeats
        if not (is_known and all(tree.has_file(path) for tree in (merged, *sides))):
            continue
        if any(side.files[path] == merged.files[path] for side in sides):
            continue
        old = {repeat for side in sides for repeat in find(side.read_text(path))}
        for repeat in find(merged.read_text(path)):
            if repeat not in old and (repeat.inside is not None) == keys:
                what = f"key `{repeat.name}` in `{repeat.inside}`" if keys else f"`{repeat.name}`"
                message = (
                    f"{path}: the branch and {change.target_name} both add {what} "
                    f"(lines {repeat.lines[0]} and {repeat.lines[1]} once merged)."
                )
                hint = f"Rename or drop yours and commit. {restack_hint(change)}"
                findings.append(Finding("conflict", message, hint, path))
    return findings


def find_repeats(source: str) -> Iterator[Repeat]:
    tokens = [match for match in _TOKEN.finditer(source) if not match["comment"]]
    words = ["", "", *(token[0] for token in tokens), ""]
    exports: dict[str, int] = {}
    # One item for each open bracket: the keys seen so far, or None if it is no brace.
    brackets: list[dict[str, int] | None] = []
    export = ""
    for index, token in enumerate(tokens):
        earlier, previous, word, following = words[index : index + 4]
        seen, inside = None, None
        if word in ("{", "(", "["):
            brackets.append({} if word == "{" else None)
        elif word in ("}", ")", "]"):
            del brackets[-1:]
        elif earlier == "export" and previous in ("const", "let", "class") and not brackets:
            seen, export = exports, word
        elif brackets and previous in ("{", ",") and following == ":":
            seen, inside = brackets[-1], export
        if seen is not None:
            name = word.strip("\"'")
            if (first := seen.setdefault(name, token.start())) != token.start():
                lines = (source.count("\n", 0, first) + 1, source.count("\n", 0, token.start()) + 1)
                yield Repeat(name, inside, lines)


def find_python_repeats(source: str) -> Iterator[Repeat]:
    """Classes and their fields. Python takes the second without a word."""
    try:
        classes = [n for n in Source(source.encode()).module.body if isinstance(n, ast.ClassDef)]
    except Unreadable:
        return
    named: list[tuple[str, str | None, int]] = [(node.name, None, node.lineno) for node in classes]
    named += [
        (name, node.name, value.lineno)
        for node in classes
        for name, value in assignments(node.body)
    ]
    lines: dict[tuple[str, str | None], int] = {}
    for name, inside, line in named:
        if (first := lines.setdefault((name, inside), line)) != line:
            yield Repeat(name, inside, (first, line))
