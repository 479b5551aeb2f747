"""Makefiles, by rule and variable."""

import re
from functools import partial

from queues.engine.merge.formats.line_lists import LineList
from queues.engine.merge.structure.nodes import Node, Order, Parts, between, lay_out

_REST_OF_LINE = r"(?>\\\r?\n|[^\r\n])*+"
_VARIABLE = re.compile(r"(?:export +)?([\w.-]+) *[:?!]*=")
_RULE = re.compile(r"([\w./%-]+):(?![:=])")
_PLAIN_PREREQUISITES = re.compile(r"[\w./%\- ]*+(?=\r?\n|\Z)")


class Makefile(LineList):
    rule, noun = "by rule", "the rule"
    is_code = True
    # A line with the indented ones beneath it, which blank lines and comments do not end.
    entry = re.compile(
        rf"(?m)^([^#\s]{_REST_OF_LINE}"
        rf"(?>(?>\r?\n(?:#.*|[ \t]*+(?=\r?\n)))*+\r?\n[ \t]++\S{_REST_OF_LINE})*+)"
    )

    def order(self, text: str) -> Order:
        return Order.SEQUENCE

    def describe(self, node: Node, found: re.Match[str]) -> None:
        if variable := _VARIABLE.match(node.text):
            node.label = f"{variable[1]} ="
        elif rule := _RULE.match(node.text):
            node.read_parts = partial(_prerequisites, node.text, rule.end())
            # Only one of a target's rules may have a recipe.
            if "\n\t" in node.text.replace("\\\n", ""):
                node.name, node.declares = rule[1], [rule[1]]
        else:
            # Such as `ifeq` or `endif`, which change what the lines after them mean.
            node.stacks = False


def _prerequisites(text: str, start: int) -> Parts | None:
    if not (listed := _PLAIN_PREREQUISITES.match(text, start)):
        return None
    spans = [(0, start, Node(text[:start], "target"), False)]
    for word in re.compile(r"\S+").finditer(text, *listed.span()):
        spans.append((*word.span(), Node(word[0], name=word[0], sort_key=word[0]), True))
    if recipe := text[listed.end() :].lstrip():
        spans.append((len(text) - len(recipe), len(text), Node(recipe, "recipe"), False))
    return lay_out(*between(text, spans), Order.SEQUENCE)
