"""Which nodes of the grammars are lists. The grammars share most names, so one table serves all."""

from collections.abc import Callable

from tree_sitter import Node as Syntax

from queues.engine.merge.formats.syntax_trees import Child, Shape
from queues.engine.merge.structure.nodes import Order


def kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLOCKS = kinds("""
    program module source_file compilation_unit stylesheet
    block statement_block compound_statement body_statement block_body constructor_body
    class_body declaration_list annotation_type_body enum_body_declarations lambda_literal
    switch_body switch_block switch_case switch_default switch_section switch_block_statement_group
    case_statement default_statement expression_switch_statement type_switch_statement
    select_statement expression_case type_case default_case communication_case match_block
    when_expression import_declaration const_declaration var_declaration interface_type
    field_declaration_list object_type interface_body enum_declaration_list enum_class_body
    string_array symbol_array keyframe_block_list
""")
# Entries have their meaning by their position here, unless they are named.
POSITIONAL = kinds("""
    arguments argument_list value_arguments formal_parameters parameters parameter_list
    function_value_parameters class_parameters array_pattern tuple_type
""")
_WITH_COMMAS = POSITIONAL | kinds("""
    object object_pattern array named_imports export_clause enum_body
    dictionary list set tuple import_from_statement literal_value
    use_list enum_variant_list field_initializer_list array_expression array_initializer
    hash enum_member_declaration_list initializer_expression collection_expression
    array_creation_expression namespace_use_group column_definitions
""")
# In these, only children of the given kinds are entries.
_SOME_CHILDREN = {
    "jsx_element": kinds("jsx_element jsx_self_closing_element jsx_expression jsx_text"),
    "jsx_opening_element": kinds("jsx_attribute jsx_expression"),
    "jsx_self_closing_element": kinds("jsx_attribute jsx_expression"),
    "if_statement": kinds("elif_clause"),
    "try_statement": kinds("except_clause"),
    "case": kinds("when"),
}
_NEVER_ENTRIES = kinds("php_tag enum_body_declarations lambda_parameters hash_bang_line")
# Their children count as their parent's.
_TRANSPARENT = kinds("statement_list import_spec_list var_spec_list constraints")
_OPENERS = kinds("{ ( [ : import")
_CHAINS = kinds("""
    call_expression member_expression selector_expression call attribute method_invocation
    field_expression invocation_expression member_access_expression navigation_expression
    member_call_expression
""")
_DOTS = kinds(". ?. optional_chain &. ->")

Children = Callable[[Syntax], list[Syntax]]


def shape_of(syntax: Syntax, children: list[Syntax], children_of: Children) -> Shape:
    kind = syntax.type
    children = [
        inner
        for child in children
        for inner in (children_of(child) if child.type in _TRANSPARENT else [child])
    ]
    if kind in _SOME_CHILDREN:
        entries = [Child([child], child.type in _SOME_CHILDREN[kind]) for child in children]
        return Shape(entries, Order.SEQUENCE if any(e.is_entry for e in entries) else Order.FIXED)
    if kind == "expression_list" and syntax.parent and syntax.parent.type == "expression_case":
        return Shape([Child([child], child.is_named) for child in children], Order.SEQUENCE, ",")
    if kind in _BLOCKS or kind in _WITH_COMMAS:
        return _list(kind, children)
    if kind == "union_type":
        members = _left_spine(children, {kind}, children_of)
        return Shape(
            [Child([m], True) for m in members if m.is_named], Order.SEQUENCE, operator="|"
        )
    if kind in _CHAINS and (links := _links(_left_spine(children, _CHAINS, children_of))):
        return Shape(links, Order.SEQUENCE)
    return Shape([Child([child]) for child in children])


def _list(kind: str, children: list[Syntax]) -> Shape:
    opener = next((n for n, child in enumerate(children) if child.type in _OPENERS), -1)
    if opener >= 0 and children[opener].is_named:
        opener = -1
    entries = [
        Child([child], number > opener and child.is_named and child.type not in _NEVER_ENTRIES)
        for number, child in enumerate(children)
    ]
    # The members of a type or of a struct are parted in whatever way their author likes.
    found = (child.type for child in children if child.type in (",", ";"))
    separator = "," if kind in _WITH_COMMAS else ""
    if kind in ("object_type", "interface_body", "field_declaration_list"):
        separator = next(found, "")
    elif kind in ("enum_class_body", "match_block") and "," in found:
        separator = ","
    return Shape(entries, Order.SEQUENCE, separator)


def _left_spine(
    children: list[Syntax], nested: frozenset[str] | set[str], of: Children
) -> list[Syntax]:
    """Flat, what the grammar nests to the left: `a.b().c()` or `a | b | c`."""
    tails = []
    while children and children[0].type in nested:
        tails.append(children[1:])
        children = of(children[0])
    return [*children, *(child for tail in reversed(tails) for child in tail)]


def _links(chain: list[Syntax]) -> list[Child]:
    """The start of a chain of calls, then each `.name(…)`. Empty if it has none."""
    groups: list[list[Syntax]] = [[]]
    for syntax in chain:
        if syntax.type in _DOTS and groups[-1]:
            groups.append([])
        groups[-1].append(syntax)
    links = [Child(group, number > 0) for number, group in enumerate(groups)]
    return links if len(links) > 1 else []
