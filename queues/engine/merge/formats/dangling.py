"""Find a name that one side no longer declares, while the other side has added a use of it."""

import re
from collections import Counter

from tree_sitter import Node as Syntax

from queues.engine.merge.sides import Sides

_NAME = re.compile(rb"[A-Za-z_$][\w$]*")
_USES = (
    "identifier",
    "type_identifier",
    "shorthand_property_identifier",
    "package_identifier",
    "constant",
)
_BINDERS = re.compile(r"import|use_|param|pattern$")
_DECLARERS = re.compile(
    r"declara|definition|_item$|_spec$|^assignment$|^class$|^method$|_clause$|^for"
)
_FIELDS = ("name", "left", "pattern", "alias")
_MOST_NAMES = 200


def dangling_name(sides: Sides[Syntax], result: Syntax) -> str | None:
    base, target, branch = (Counter(_NAME.findall(root.text or b"")) for root in sides)
    suspects = ((base - target) & (branch - base)) | ((base - branch) & (target - base))
    for name in sorted(suspects)[:_MOST_NAMES]:
        is_new_fault = _dangles(name, result) and not any(_dangles(name, root) for root in sides)
        if is_new_fault and _roles(name, sides.base)[0]:
            return str(name, "ascii")
    return None


def _dangles(name: bytes, root: Syntax) -> bool:
    is_declared, is_used = _roles(name, root)
    return is_used and not is_declared


def _roles(name: bytes, root: Syntax) -> tuple[bool, bool]:
    """Whether the file declares the name, in whatever scope, and whether it uses it."""
    is_used = False
    for found in re.finditer(rb"(?<![\w$])%s(?![\w$])" % re.escape(name), root.text or b""):
        start, end = (root.start_byte + offset for offset in found.span())
        if syntax := root.descendant_for_byte_range(start, end):
            if _declares(syntax):
                return True, is_used
            is_used |= syntax.type in _USES and not _is_member(syntax)
    return False, is_used


def _declares(syntax: Syntax) -> bool:
    parent = syntax.parent
    # Lists of names, and the path that Go imports, lie one step deeper.
    while parent and re.search(
        r"^dotted_name$|^expression_list$|string_literal$|^scoped_id", parent.type
    ):
        syntax, parent = parent, parent.parent
    if parent is None:
        return False
    if _BINDERS.search(parent.type):
        return syntax != parent.child_by_field_name("type")
    is_named_there = any(syntax in parent.children_by_field_name(field) for field in _FIELDS)
    return is_named_there and bool(_DECLARERS.search(parent.type))


def _is_member(syntax: Syntax) -> bool:
    """As in `other.name` or `call(name=1)`."""
    before, parent = syntax.prev_sibling, syntax.parent
    is_keyword = parent and parent.type == "keyword_argument" and before is None
    return bool(is_keyword or (before and before.type == "."))
