"""YAML. An alias is a value of its own, and is never expanded."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from tree_sitter import Node as Syntax

from queues.engine.merge.formats import dependencies
from queues.engine.merge.formats.base import Unreadable
from queues.engine.merge.formats.syntax_trees import Child, Shape, SyntaxReader, text_of
from queues.engine.merge.formats.values import IDENTIFYING_KEYS, DataFormat
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import DEPTH_LIMIT, Node, Order

_LISTS = {
    "stream": (Order.SEQUENCE, ""),
    "block_mapping": (Order.SET, ""),
    "flow_mapping": (Order.SET, ","),
    "block_sequence": (Order.SEQUENCE, ""),
    "flow_sequence": (Order.SEQUENCE, ","),
}
_JOINED = ("block_mapping_pair", "flow_pair", "block_node", "flow_node")
_ITEM = re.compile(r"(?:-\s+)?[\"']?([^\n=]*)")
_VARIABLE = re.compile(r"""\A(?:- +)?["']?([A-Z][A-Z\d_]*)=""")
_METADATA = re.compile(r"(?m)^metadata:(?=\n( ++))(?>\n .*+)++")
_NUMBER = re.compile(r"[-+\d.\s]+")


class Yaml(DataFormat):
    def parse(self, text: str) -> Node:
        self.load(text)
        return _Reader(self.file_name, text).tree

    def load(self, text: str) -> Any:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        try:
            documents = list(_values(yaml.parse(text, loader), set(), depth=0))
        except (yaml.YAMLError, ValueError):
            raise Unreadable("it is not valid YAML") from None
        return documents[0] if len(documents) == 1 else documents


class _Reader(SyntaxReader):
    def __init__(self, file_name: str, text: str) -> None:
        super().__init__("yaml", text)
        self.file_name = file_name

    def shape(self, syntax: Syntax, children: list[Syntax], place: Place) -> Shape:
        if syntax.type not in _LISTS or (syntax.type == "stream" and len(children) < 2):
            return Shape([Child([child]) for child in children])
        return Shape([Child([child], child.is_named) for child in children], *_LISTS[syntax.type])

    def with_last_comments(self, syntax: Syntax, end: int) -> int:
        """Those that are indented as its entries are."""
        is_entry = syntax.type in ("block_mapping_pair", "block_sequence_item")
        if not (
            is_entry or syntax.type in ("document", "block_node", "block_mapping", "block_sequence")
        ):
            return end
        least = max(syntax.start_point.column + is_entry, 1)
        own = re.compile(rb"[ \t]*+(?:#.*)?(?:(?>\n *+(?=\n))*+\n {%d,}#(?:.*\S)?)+" % least)
        found = own.match(self.source, end)
        return found.end() if found else end

    def describe(self, node: Node, child: Child, parent: Syntax, place: Place) -> Place:
        if key := text_of(child.nodes[0].child_by_field_name("key")).strip("\"'"):
            node.name, node.sort_key, node.declares, node.can_join = key, key, [key], True
            return (*place, key)
        if node.kind == "document":
            node.label = _resource(node.text)
            # Without a name, two new ones may be rivals.
            node.stacks = "name: " in node.label
            node.declares = [node.label] * node.stacks
        elif child.is_entry:
            node.label = _label(node.text)
            node.declares = _VARIABLE.findall(node.text)
            node.stacks = not _NUMBER.fullmatch(node.text)
            node.sort_key = None if "\n" in node.text else node.label
        elif node.kind in _JOINED or node.kind.endswith("_mapping"):
            node.can_join = not dependencies.is_package(self.file_name, place)
        return place


def _resource(document: str) -> str:
    """What it calls itself, at its top or, as in Kubernetes, under `metadata`."""
    names = re.findall(r"(?m)^(?:kind|name|id): .+", document)
    if metadata := _METADATA.search(document):
        names += re.findall(rf"(?m)^{metadata[1]}(name(?:space)?: .+)", metadata[0])
    return " ".join(sorted(names))


def _label(item: str) -> str:
    for key in IDENTIFYING_KEYS:
        indent = r"\n *" if "\n" not in item else "\n" + re.split(r"\n( *)", item, maxsplit=1)[1]
        if found := re.search(rf"(?:\A- +|{indent})({key}: .+)", item):
            return found[1]
    first = _ITEM.match(item)
    return first[1].rstrip("\"'") if first else ""


def _values(events: Iterator[yaml.Event], anchors: set[str], depth: int) -> Iterator[Any]:
    """Those up to the end of the collection that is open."""
    if depth > DEPTH_LIMIT:
        raise Unreadable(f"it is nested more than {DEPTH_LIMIT} levels deep")
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError("an alias has no anchor")
            yield ("*", event.anchor)
        elif isinstance(event, yaml.NodeEvent) and event.anchor:
            anchors.add(event.anchor)
        if isinstance(event, yaml.ScalarEvent):
            yield event.value
        elif isinstance(event, yaml.CollectionStartEvent):
            inner = list(_values(events, anchors, depth + 1))
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            yield dict(zip(map(str, inner[::2]), inner[1::2], strict=True)) if is_mapping else inner
