"""TOML. The lists of requirements in pyproject.toml are merged by package."""

import re
import tomllib
from typing import Any

from tree_sitter import Node as Syntax

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import Unreadable
from queues.engine.merge.formats.syntax_trees import Child, Shape, SyntaxReader, text_of
from queues.engine.merge.formats.values import IDENTIFYING_KEYS, DataFormat
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node, Order

_KEYED = ("pair", "table", "table_array_element")
_KEY_PART = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']*)'|([\w-]+)""")
_IDENTITY = re.compile(rf"(?m)(?:^|[{{,] *)(?:{'|'.join(IDENTIFYING_KEYS)}) *= *([^\n,}}]+)")


class Toml(DataFormat):
    def parse(self, text: str) -> Node:
        self.load(text)
        return _Reader(self.file_name, text).tree

    def load(self, text: str) -> Any:
        try:
            return tomllib.loads(text, parse_float=str)
        except ValueError:
            raise Unreadable("it is not valid TOML") from None


class _Reader(SyntaxReader):
    def __init__(self, file_name: str, text: str) -> None:
        super().__init__("toml", text)
        self.file_name = file_name

    def shape(self, syntax: Syntax, children: list[Syntax], place: Place) -> Shape:
        if syntax.type == "pair":
            return Shape([Child([child]) for child in children])
        if syntax.type == "array":
            is_set = dependencies.is_python_list(self.file_name, place)
            entries = [Child([child], child.is_named) for child in children]
            return Shape(entries, Order.SET if is_set else Order.SEQUENCE, ",")
        entries = [Child([child], child.type in _KEYED) for child in children]
        return Shape(entries, Order.SET, "," if syntax.type == "inline_table" else "")

    def describe(self, node: Node, child: Child, parent: Syntax, place: Place) -> Place:
        if node.kind in _KEYED:
            key = next(inner for inner in child.nodes[0].children if inner.is_named)
            parts = tuple(map("".join, _KEY_PART.findall(text_of(key))))
            self._describe_keyed(node, ".".join(parts), (*place, *parts))
            return (*place, *parts)
        is_python_list = dependencies.is_python_list(self.file_name, place)
        if not child.is_entry:
            is_table = node.kind == "inline_table"
            node.can_join = is_python_list or (
                is_table and not dependencies.is_package(self.file_name, place)
            )
        elif node.kind == "string" and is_python_list:
            dependencies.describe_requirement(node, node.text[1:-1].replace('\\"', '"'))
        elif node.kind == "string":
            node.label = node.sort_key = node.text[1:-1].partition("=")[0]
        else:
            node.label, node.stacks = _identity(node), node.kind in ("inline_table", "array")
        return place

    def _describe_keyed(self, node: Node, key: str, place: Place) -> None:
        if node.kind == "table_array_element":
            node.label = (identity := _identity(node)) and f"{key} {identity}"
            return
        node.name, node.declares = key, [key]
        node.can_join = node.kind == "pair" or not dependencies.is_package(self.file_name, place)
        if node.kind == "pair":
            node.sort_key, node.is_preamble = key, True


def _identity(table: Node) -> str:
    found = _IDENTITY.search(table.text)
    return found[1].strip() if found else ""
