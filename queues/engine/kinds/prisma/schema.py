"""Read Prisma schema files, just far enough to know their database, tables and columns."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from registry.remotes.tree import Tree

_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_BLOCK = re.compile(rf'^[ \t]*(\w+)[ \t]+(\w+)[ \t]*\{{((?>{_STRING}|[^{{}}"])*+)\}}', re.MULTILINE)
_FIELD = re.compile(r"^[ \t]*(\w+)[ \t]+(\w+)(.*)", re.MULTILINE)
_SCALARS = (
    *("String", "Boolean", "Int", "BigInt", "Float", "Decimal"),
    *("DateTime", "Json", "Bytes", "Unsupported"),
)


class Block(NamedTuple):
    keyword: str
    name: str
    body: str


def read_blocks(tree: Tree, paths: Iterable[str]) -> list[Block]:
    contents = tree.read_many(list(filter(tree.has_file, paths))).values()
    texts = (content.decode("utf-8-sig", errors="replace") for content in contents)
    bare = (_COMMENT.sub(lambda match: match[1] or "", text) for text in texts)
    return [Block(*found) for text in bare for found in _BLOCK.findall(text)]


def provider_of(blocks: Iterable[Block]) -> str | None:
    bodies = (block.body for block in blocks if block.keyword == "datasource")
    found = (re.search(r'\bprovider\s*=\s*"([\w-]+)"', body) for body in bodies)
    return next((match[1] for match in found if match), None)


def columns_of(blocks: list[Block]) -> Iterator[tuple[str, str]]:
    """Each table and column that a model needs. A table outside `public` has its schema's name."""
    stored = {*_SCALARS, *(block.name for block in blocks if block.keyword == "enum")}
    for _keyword, model, body in (block for block in blocks if block.keyword == "model"):
        table, within = _argument("@@map", body) or model, _argument("@@schema", body)
        table = table if within in (None, "public") else f"{within}.{table}"
        for field, kind, attributes in _FIELD.findall(body):
            if kind in stored:
                yield table, _argument("@map", attributes) or field


def _argument(attribute: str, text: str) -> str | None:
    found = re.search(rf"{attribute}\(\s*(?:name\s*:\s*)?({_STRING})", text)
    return re.sub(r"\\(.)", r"\1", found[1][1:-1]) if found else None
