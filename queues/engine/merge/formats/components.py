"""Vue and Svelte components: their markup by element and attribute, their scripts as code."""

import re

from tree_sitter import Node as Syntax

from queues.engine.merge.formats.code import Code, CodeReader
from queues.engine.merge.formats.syntax_trees import Child, Shape, text_of
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node, Order, Parts

_ENTRIES = ("attribute", "element", "text", "entity")


class Component(Code):
    def reader(self, text: str) -> CodeReader:
        return _Reader("html", text)


class _Reader(CodeReader):
    def shape(self, syntax: Syntax, children: list[Syntax], place: Place) -> Shape:
        entries = [Child([child], child.type in _ENTRIES) for child in children]
        return Shape(entries, Order.FIXED if syntax.type == "attribute" else Order.SEQUENCE)

    def describe(self, node: Node, child: Child, parent: Syntax, place: Place) -> Place:
        node.stacks = node.kind in ("attribute", "element")
        if node.kind == "attribute":
            node.name = text_of(child.nodes[0].child(0))
            node.declares = [node.name]
        elif node.kind == "raw_text" and parent.type == "script_element":
            is_jsx = re.search(r"""lang=["'][jt]sx""", text_of(parent.child(0)))
            node.read_parts = lambda: _script(node.text, "tsx" if is_jsx else "typescript")
        return place


def _script(text: str, language: str) -> Parts | None:
    reader = CodeReader(f"typescript.language_{language}", text)
    return None if reader.misread else reader.tree.parts
