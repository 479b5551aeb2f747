"""INI files and `.gitmodules`, by section and key. A value of several lines goes by line."""

import re
from functools import partial

from queues.engine.merge.formats.base import Format, Unreadable
from queues.engine.merge.structure.nodes import Node, Order, Parts, between, lay_out

_LINE = re.compile(r"(?m)^([ \t]*+)([^#;\s](?:[^\n]*\S)?)")

# A line with those that belong to it.
_Group = list[re.Match[str]]


class Ini(Format):
    rule, noun = "by key", "the key"

    def parse(self, text: str) -> Node:
        sections: list[_Group] = []
        for line in _LINE.finditer(text):
            if line[2].startswith("[") and not line[1]:
                sections.append([])
            elif not sections:
                raise Unreadable("it does not begin with a section")
            sections[-1].append(line)
        spans = []
        for lines in sections:
            start, end = lines[0].start(2), lines[-1].end(2)
            name = lines[0][2].strip("[]")
            node = Node(text[start:end], "section", name, declares=[name], can_join=True)
            node.read_parts = partial(_keys, node.text)
            spans.append((start, end, node, True))
        parts = lay_out(*between(text, spans), Order.SET)
        parts.usual_gap = "\n"
        return Node(text, read_parts=lambda: parts)


def _keys(text: str) -> Parts:
    title, *lines = _LINE.finditer(text)
    keys: list[_Group] = []
    for line in lines:
        if not keys or len(line[1]) <= len(keys[-1][0][1]):
            keys.append([])
        keys[-1].append(line)
    spans = [(*title.span(2), Node(title[2], "title"), False)]
    for key in keys:
        start, end = key[0].start(2), key[-1].end(2)
        name = re.split("[=:]", key[0][2])[0].strip().lower()
        node = Node(text[start:end], "key", name, declares=[name], sort_key=name)
        node.read_parts = partial(_values, node.text) if len(key) > 1 else None
        spans.append((start, end, node, True))
    parts = lay_out(*between(text, spans), Order.SET)
    parts.usual_gap = "\n"
    return parts


def _values(text: str) -> Parts:
    """Two new lines that begin with one word are rivals, as `six<2` and `six>=1` are."""
    spans = [
        (*line.span(2), Node(line[2], label=re.split(r"[^-\w.]", line[2])[0]), number > 0)
        for number, line in enumerate(_LINE.finditer(text))
    ]
    return lay_out(*between(text, spans), Order.SEQUENCE)
