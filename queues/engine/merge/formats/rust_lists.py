"""The lists that Rust's grammar leaves as bare tokens: `vec![…]` and `#[derive(…)]`."""

import re
from itertools import groupby

from tree_sitter import Node as Syntax

from queues.engine.merge.formats.syntax_trees import Child, Shape, text_of
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Order

_DERIVE = re.compile(r"#\[derive\(([\w:]+(?:, [\w:]+)*)\)\]")
# Beside these a comma may not end an element: `a; 3`, `Map::<K, V>`, `|a, b|`.
_UNCLEAR = (";", "<", "|")


def vector(syntax: Syntax, children: list[Syntax]) -> Shape | None:
    macro = syntax.parent and syntax.parent.child_by_field_name("macro")
    if text_of(macro) != "vec" or any(child.type in _UNCLEAR for child in children):
        return None
    first, *tokens, last = children
    runs = groupby(tokens, key=lambda token: token.type == ",")
    elements = (Child(list(run), True) for is_comma, run in runs if not is_comma)
    return Shape([Child([first]), *elements, Child([last])], Order.SEQUENCE, ",")


def derived(lines: Sides[str]) -> str | None:
    """One attribute with the traits that either side has added, if neither has removed any."""
    found = [match[1].split(", ") for line in lines if (match := _DERIVE.fullmatch(line))]
    if len(found) < len(lines):
        return None
    base, target, branch = found
    if not set(base) <= set(target) & set(branch):
        return None
    traits = list(dict.fromkeys([*target, *branch]))
    # `Serialize` and `serde::Serialize` are one.
    if len({trait.rpartition(":")[2] for trait in traits}) < len(traits):
        return None
    is_sorted = target == sorted(target) and branch == sorted(branch)
    return f"#[derive({', '.join(sorted(traits) if is_sorted else traits)})]"
