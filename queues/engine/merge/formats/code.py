"""Source code, by its syntax tree."""

import re
import warnings
from functools import partial

from tree_sitter import Node as Syntax

from queues.engine.merge.formats import code_names, go_columns, grammars, rust_lists
from queues.engine.merge.formats.base import MIB, Format, Unreadable
from queues.engine.merge.formats.code_shapes import kinds, shape_of
from queues.engine.merge.formats.dangling import dangling_name
from queues.engine.merge.formats.syntax_trees import Child, Shape, SyntaxReader
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Conflict, Node
from queues.engine.merge.structure.prose import by_sentence

# A comment that counts only at the top of a file.
_PRAGMA = re.compile(r"(#!|// ?@|/// <|//go:|# -\*-|# frozen_|/\*\*? (@|eslint)).*")
_JOINED = kinds("import_clause named_imports export_clause scoped_use_list use_list body_statement")


class Code(Format):
    rule, noun = "by syntax tree", "the name"
    is_code = True
    size_limit = MIB

    def __init__(self, path: str, *, keeps_rivals: bool = False) -> None:
        super().__init__(path, keeps_rivals=keeps_rivals)
        self._readers: dict[str, CodeReader] = {}

    def reader(self, text: str) -> "CodeReader":
        return CodeReader(grammars.CODE[self.file_name.rpartition(".")[2]], text)

    def parse(self, text: str) -> Node:
        self._readers[text] = self.reader(text)
        return self._readers[text].tree

    def read_sides(self, sides: Sides[str]) -> Sides[Node]:
        """An error that the base has too, layout apart, is taken for a gap in the grammar."""
        trees = super().read_sides(sides)
        base, target, branch = (self._readers[text].misread for text in sides)
        if (target | branch) - base:
            raise Unreadable("it does not parse")
        return trees

    def settle(self, place: Place, texts: Sides[str]) -> str | None:
        return rust_lists.derived(texts) if self.path.endswith(".rs") else None

    def merge(self, sides: Sides[str]) -> str:
        text = super().merge(sides)
        return go_columns.aligned(text, sides[1:]) if self.path.endswith(".go") else text

    def check(self, sides: Sides[str], result: str) -> None:
        super().check(sides, result)
        if self._readers[result].misread - self._readers[sides.base].misread:
            raise Conflict("the merge would not parse")

    def suits_its_tools(self, sides: Sides[str], result: str) -> bool:
        """The grammar lets much pass that Python does not, such as a wrong indentation."""
        return not self.path.endswith(".py") or _compiles(result) or not all(map(_compiles, sides))

    def keeps_changes(self, sides: Sides[str], result: str) -> bool:
        if not self.suits_its_tools(sides, result):
            return False
        for side in sides[1:]:
            pragma = _PRAGMA.match(side)
            if pragma and not (sides.base.startswith(pragma[0]) or result.startswith(pragma[0])):
                return False
        roots = Sides(*(self._readers[text].root for text in sides))
        if name := dangling_name(roots, self._readers[result].root):
            raise Conflict(f"one side removes {name}, which the other begins to use")
        return True


class CodeReader(SyntaxReader):
    def __init__(self, grammar: str, text: str) -> None:
        super().__init__(grammar, text)
        self.grammar = grammar

    def is_note(self, syntax: Syntax, parent: Syntax) -> bool:
        kind = syntax.type
        is_decorator = kind == "decorator" and parent.type == "class_body"
        return "comment" in kind or kind in ("attribute_item", "marginalia") or is_decorator

    def shape(self, syntax: Syntax, children: list[Syntax], place: Place) -> Shape:
        vector = rust_lists.vector(syntax, children) if syntax.type == "token_tree" else None
        return vector or shape_of(syntax, children, self.children)

    def describe(self, node: Node, child: Child, parent: Syntax, place: Place) -> Place:
        first = child.nodes[0]
        if node.kind == "jsx_text":
            node.read_parts = partial(by_sentence, node.text)
        if not child.is_entry:
            node.can_join = node.kind in _JOINED
        elif len(child.nodes) > 1 and parent.type != "token_tree":
            before = self.source[max(first.start_byte - 200, 0) : first.start_byte]
            code_names.describe_link(node, starts_line=before.rstrip(b" \t").endswith(b"\n"))
        else:
            code_names.describe_entry(node, first, parent, self.grammar)
        return place


def _compiles(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<merge>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
