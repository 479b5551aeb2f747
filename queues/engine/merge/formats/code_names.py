"""What an entry of a list in code goes by, and whether another may be put beside it."""

import re
from collections.abc import Iterator

from tree_sitter import Node as Syntax

from queues.engine.merge.formats.code_shapes import POSITIONAL, kinds
from queues.engine.merge.formats.syntax_trees import text_of
from queues.engine.merge.structure.nodes import Node

_IMPORTS = kinds("""
    import_statement import_from_statement future_import_statement import_declaration import_spec
    use_declaration using_directive namespace_use_declaration import
""")
_IMPORT_LISTS = kinds(
    "named_imports export_clause import_from_statement use_list namespace_use_group"
)
# What they hold is the declaration.
_WRAPPERS = kinds("""
    export_statement decorated_definition expression_statement ambient_declaration global_statement
    lexical_declaration variable_declaration local_variable_declaration local_declaration_statement
    field_declaration property_declaration type_declaration const_declaration var_declaration
    var_spec_list statement
""")
_DECLARATION = re.compile(
    r"_(declaration|definition|declarator|item|signature|spec|elem|element|variant|constant)$"
    r"|^(class|module|method|singleton_method|enum_assignment|enum_case|type_alias)$"
    r"|^(keyword_argument|(typed_)?default_parameter|formal_parameter|simple_parameter)$"
)
# Their name is their first child.
_NAMED_FIRST = kinds("""
    jsx_attribute enum_entry const_element declaration typed_parameter
    shorthand_field_initializer
""")
_NAMES_THEMSELVES = kinds("""
    property_identifier shorthand_property_identifier shorthand_property_identifier_pattern
""")
_KEY_FIELDS = {
    "pair": "key",
    "pair_pattern": "key",
    "keyed_element": "key",
    "field_initializer": "field",
    "switch_case": "value",
    "expression_case": "value",
    "case_statement": "value",
    "type_case": "type",
    "match_arm": "pattern",
    "when": "pattern",
    "when_entry": "condition",
    "required_parameter": "pattern",
    "optional_parameter": "pattern",
}
_CASES = kinds("switch_case case_statement switch_section switch_block_statement_group")
_LABELLED_CASES = kinds("switch_section switch_block_statement_group switch_rule case_clause")
_ASSIGNMENTS = kinds("assignment assignment_expression assignment_statement short_var_declaration")
# Where an assignment defines a name, rather than being one step of many.
_SCOPES = kinds("module program class_definition class initializer_expression")
_OVERLOADED = kinds("java c_sharp kotlin")
_TYPES = kinds("type_alias_declaration interface_declaration mod_item")
_SORTABLE = re.compile(r"^pair$|string|^identifier$|^shorthand|symbol$|^literal_type$")
# Nothing that is put after one of these would ever run.
_LAST = re.compile(
    r"(return|throw|raise|break|continue|goto)\b(?!\s*[:=(?]\s*[^(]|\s*[:=?,])"
    r"|(default|else|_|case\s+_|except)\s*(:|->|=>)"
)
# These mean something only at the very start: a directive, or a docstring.
_DIRECTIVE = re.compile(r"""["']use \w|\"\"\"|\'\'\'""")
# A parameter of a constructor that declares a member.
_MEMBER = re.compile(r"(@\S+\s+)*(private|protected|public|readonly|val|var)\s")
_NUMBER = re.compile(r"[-+]?\.?\d[\w.]*|true|false|null|None|True|False|nil")
# Whatever follows one of these is private, runs too late, or is never matched.
_CLOSING = re.compile(
    r"""(private|protected)$|if __name__\b|.{0,40}?["']/?(\*\*?|:\w+\(\.\*\)\*?)["']"""
)
_ASSERTION = re.compile(r"(self\.|\$this->)?assert|expect\(|require\.[A-Z]")
_ROUTE = re.compile(r"""@?\w+(?:\.|::)(?i:get|post|put|patch|delete)\(\s*["']/[^"'\n]*["']""")
_DEFAULT_EXPORT = re.compile(r"export\s+default\b")
_ORDERED_FIELDS = re.compile(r"@(\w+\.)?(dataclass|define)\b|class \w+\((\w+\.)?NamedTuple\)")
_STRING = r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|:\w+)"""
# A call by its first argument, an element by its first text, a record by its first field.
_LABEL = re.compile(
    rf"(?:await\s+)?[\w$.:>-]+[\s(]+(?:\w+\s*[=:]\s*)?{_STRING}"
    rf"|<[\w.]+\s+(?:path|key|id|name|label|href|to|value)={_STRING}"
    rf"|[{{(\[]\s*(?:[\w\"']+\s*:\s*)?{_STRING}"
)
_CREATED = re.compile(
    r"(?i)create\s+(?:unique\s+)?(table|index|view|type)\s+(?:if\s+not\s+exists\s+)?(?!on\b)([^\s(]+)"
)
_ENUM_VALUE = re.compile(r"[^=(]*=\s*([-\w\"']+);?")


def describe_entry(node: Node, syntax: Syntax, parent: Syntax, grammar: str) -> None:
    if syntax.type in _IMPORTS or _is_reexport(syntax):
        return _describe_import(node, syntax, grammar)
    if parent.type in _IMPORT_LISTS:
        node.name, node.is_import = " ".join(node.text.split()), True
        node.sort_key, node.declares = node.name.removeprefix("type "), [node.name.split()[-1]]
        return None
    if syntax.type == "export_statement" and (listed := list(_bound_names(syntax, ""))):
        node.label, node.declares = "{", listed
    elif names := [
        name for name in _names(syntax, parent, grammar) if name not in ("_", "func init")
    ]:
        node.name, node.declares = ", ".join(names), names
        if "enum" in parent.type and (value := _ENUM_VALUE.fullmatch(node.text)):
            node.declares = [*names, f"= {value[1]}"]
    else:
        node.label = _label(node, syntax)
    is_last = _LAST.match(node.text) and syntax.type not in ("pair", "property_signature")
    is_positional = parent.type in POSITIONAL and syntax.type not in ("keyword_argument", "pair")
    is_value = _NUMBER.fullmatch(node.text) or syntax.type == "jsx_text"
    is_first = syntax.type == "expression_statement" and _DIRECTIVE.match(node.text)
    is_named = _MEMBER.match(node.text) or syntax.type.endswith("default_parameter")
    is_positional = is_positional and not is_named
    is_last = is_last or bool(_CLOSING.match(node.text.replace("\n", " ", 2)))
    node.declares = [*node.declares, *_other_claims(node, syntax)]
    node.is_preamble = _is_required_field(syntax, parent)
    node.stacks = not (is_first or is_last or is_positional or is_value)
    # In a function, two bodies in its place would be rivals.
    node.is_placeholder = node.text in ("pass", "...") and _is_class_body(parent)
    node.is_distinct = bool(_ASSERTION.match(node.text))
    node.leans = syntax.type in _CASES and node.text.endswith(":")
    if _SORTABLE.search(syntax.type) and parent.type not in POSITIONAL:
        node.sort_key = (node.name or node.text).strip("\"'")
    return None


def _other_claims(node: Node, syntax: Syntax) -> Iterator[str]:
    """What else only one of its siblings may be."""
    if _DEFAULT_EXPORT.match(node.text):
        yield "export default"
    if re.match(r"(export )?(abstract )?(class|enum) ", node.text) and node.name:
        yield f"type {node.name}"
    route = _ROUTE.match(node.text)
    if route and (node.text.startswith("@") or node.text[route.end() :].startswith(",")):
        yield _unquoted(route[0]) + ")"
    if syntax.type == "short_var_declaration":
        names = text_of(syntax.child_by_field_name("left")).split(", ")
        yield from (name for name in names if name not in ("_", "err", "ok"))


def _is_class_body(syntax: Syntax) -> bool:
    return syntax.parent is not None and syntax.parent.type == "class_definition"


def _is_required_field(syntax: Syntax, parent: Syntax) -> bool:
    """Of a dataclass, where it may not follow one that has a default."""
    field, holder = syntax.named_child(0) if syntax.named_child_count else None, parent.parent
    if not (field and field.type == "assignment") or field.child_by_field_name("right"):
        return False
    if holder and holder.parent and holder.parent.type == "decorated_definition":
        holder = holder.parent
    return bool(_ORDERED_FIELDS.match(text_of(holder)))


def describe_link(node: Node, *, starts_line: bool) -> None:
    """A step of a chain of calls. Those on lines of their own are a list, such as of routes."""
    label = _LABEL.match(node.text) or re.match(r"\W+\w*", node.text)
    node.kind, node.label = "link", _unquoted(label[0]) if label else ""
    node.stacks = starts_line and node.text.endswith(")")


def _is_reexport(syntax: Syntax) -> bool:
    return syntax.type == "export_statement" and bool(syntax.child_by_field_name("source"))


def _describe_import(node: Node, syntax: Syntax, grammar: str) -> None:
    node.is_import, node.stacks = True, syntax.type != "future_import_statement"
    words = " ".join(node.text.rstrip(";").split())
    module = syntax.child_by_field_name("source") or syntax.child_by_field_name("module_name")
    if module and any(
        child.type in ("import_clause", "export_clause") for child in syntax.children
    ):
        verb = re.match(r"\w+( type\b)?( \*)?", words)
        node.sort_key = text_of(module)[1:-1]
        node.name, node.can_join = f"{verb and verb[0]} {node.sort_key}", True
    elif module and grammar == "python":
        node.sort_key = f"from {text_of(module)}"
        node.name, node.can_join = node.sort_key, not words.endswith("*")
    elif grammar == "go" and syntax.type == "import_declaration":
        node.label, node.can_join = "import", True
    elif "::{" in words:
        node.sort_key = words.partition("{")[0]
        node.name, node.can_join = node.sort_key, True
    else:
        node.name = _unquoted(words)
        # A stylesheet, or a module that is imported only for its effects, must keep its place.
        if grammar != "css" and not (module and syntax.type == "import_statement"):
            node.sort_key = (
                text_of(module or syntax.child_by_field_name("path")).strip("\"'") or words
            )
    node.declares = list(_bound_names(syntax, words))


def _bound_names(syntax: Syntax, words: str) -> Iterator[str]:
    if syntax.type == "export_statement":
        clause = (
            c
            for child in syntax.children
            if child.type == "export_clause"
            for c in child.named_children
        )
        yield from (f"export {text_of(c).split()[-1]}" for c in clause if c.type != "comment")
    elif clause_ := next((c for c in syntax.children if c.type == "import_clause"), None):
        for part in clause_.named_children:
            inner = part.named_children if part.type == "named_imports" else [part]
            yield from (text_of(c).split()[-1] for c in inner if c.type != "comment")
    elif syntax.type == "import_spec" and not syntax.child_by_field_name("name"):
        yield re.sub(r"[/.]v\d+$", "", words.strip('"')).rpartition("/")[2]
    elif syntax.type == "use_declaration":
        yield from set(re.findall(r"\b(\w+) ?(?=[,}]|$)", words)) - {"self", "_"}
    elif names := syntax.children_by_field_name("name"):
        yield from (text_of(name).split()[-1] for name in names if text_of(name) not in "_.")
    elif words.endswith(("*", "}", ")", "_", '"', "'")):
        yield from [words] * (syntax.type != "import_declaration")
    elif syntax.type == "using_directive" or " static " in words:
        yield words
    else:
        yield re.split(r"[^\w$]", words)[-1]


def _names(syntax: Syntax, parent: Syntax, grammar: str) -> list[str]:
    kind = syntax.type
    if kind in _NAMES_THEMSELVES:
        return [text_of(syntax)]
    if kind in _KEY_FIELDS:
        key = syntax.child_by_field_name(_KEY_FIELDS[kind])
        if key is None or key.type in ("object_pattern", "array_pattern"):
            return []
        keys = key.named_children if key.type == "expression_list" else [key]
        return [" ".join(text_of(each).split()).strip("\"'") for each in keys]
    if kind in _LABELLED_CASES:
        return [re.split(r":\s|:$|->", text_of(syntax), maxsplit=1)[0].strip()]
    if kind in _ASSIGNMENTS:
        scope = parent.parent if parent.type in ("block", "body_statement") else parent
        left = syntax.child_by_field_name("left")
        defines = (
            scope and scope.type in _SCOPES and left and left.type in ("identifier", "constant")
        )
        return (
            [text_of(left)]
            if defines and (grammar == "python" or text_of(left)[:1].isupper())
            else []
        )
    if kind == "array_element_initializer" and syntax.child_count == 3:
        return [text_of(syntax.child(0)).strip("\"'")]
    if kind == "statement" and (created := _CREATED.match(text_of(syntax))):
        return [created[2].strip('"`')]
    names = syntax.children_by_field_name("name")
    if names and _DECLARATION.search(kind) and "jsx" not in kind:
        return [
            each for name in names if name.is_named for each in _qualified(name, syntax, grammar)
        ]
    is_named_first = kind in _NAMED_FIRST or (kind, grammar) == ("variable_declaration", "kotlin")
    if is_named_first and (first := syntax.named_child(0)) and _is_name(first):
        return [text_of(first)]
    if kind in _WRAPPERS:
        inner = (child for child in syntax.named_children if child.type not in _NAMES_THEMSELVES)
        return list(dict.fromkeys(n for child in inner for n in _names(child, parent, grammar)))
    return []


def _is_name(syntax: Syntax) -> bool:
    return syntax.type.endswith(("identifier", "name")) and syntax.type != "type_identifier"


def _qualified(name: Syntax, syntax: Syntax, grammar: str) -> list[str]:
    """With whatever lets two declarations of the language share it."""
    if name.type in ("object_pattern", "array_pattern"):
        parts = (part for part in name.named_children if part.type != "comment")
        return [re.split(r"[^\w$]+", text_of(p).partition("=")[0].strip())[-1] for p in parts]
    text = text_of(name).strip("\"'")
    marks = [c.type for c in syntax.children if c.type in ("get", "set", "static", "self")]
    if receiver := syntax.child_by_field_name("receiver"):
        marks = re.findall(r"(\w+)(?:\[.*\])?\s*\)$", text_of(receiver))
    elif grammar == "go" and text == "init":
        marks = ["func"]
    elif syntax.type in _TYPES:
        marks = ["type"]
    before = syntax.prev_named_sibling if grammar == "rust" else None
    if before and text_of(before).startswith("#[cfg(") and "test" not in text_of(before):
        marks.append(text_of(before))
    lists = (child for child in syntax.children if child.type in POSITIONAL)
    if grammar in _OVERLOADED and (parameters := next(lists, None)):
        types = (
            p.child_by_field_name("type") or p.children[-1:][0]
            for p in parameters.named_children
            if p.child_count
        )
        text += f"({', '.join(map(text_of, types))})"
    return [" ".join((*marks, text))]


def _label(node: Node, syntax: Syntax) -> str:
    inner = syntax.named_child(0) if syntax.type == "expression_statement" else syntax
    if inner and (inner.type in _ASSIGNMENTS or inner.type == "let_declaration"):
        left = inner.child_by_field_name("left") or inner.child_by_field_name("pattern")
        return f"{text_of(left)} ="
    if syntax.type in ("rule_set", "impl_item", "media_statement"):
        return " ".join(node.text.partition("{")[0].split())
    if syntax.type == "export_statement" and re.match(r"export\s+(default\b|\{)", node.text):
        return node.text.split()[1][:7]
    if found := _LABEL.match(node.text):
        return _unquoted(found[0])
    return _unquoted(node.text) if _SORTABLE.search(syntax.type) else ""


def _unquoted(text: str) -> str:
    """Whatever its quotes and line breaks."""
    return re.sub(r"\s*\n\s*", "", text).replace("'", '"')
