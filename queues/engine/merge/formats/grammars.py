"""tree-sitter's grammars, each from its own wheel and loaded when it is first needed."""

import importlib
import re
import time
from collections import Counter
from functools import cache

import tree_sitter

from queues.engine.merge.formats.base import Unreadable

_TIME_LIMIT_SECONDS = 5
_LONGEST_ERROR = 500
_MOST_ERRORS = 50
_CHUNK_BYTES = 4096
_TYPESCRIPT = "typescript.language_typescript"
# The grammar misreads `f<typeof import("m")>()` and `import("m").A[]`, so it is shown a name.
_IMPORTED_TYPE = re.compile(rb"""import\((["'])[^"'\n]*\1\)(?=\s*>|\.[A-Z])""")

# By extension: the package after `tree_sitter_`, and its function if that is not `language`.
CODE = {
    **dict.fromkeys(("ts", "mts", "cts"), _TYPESCRIPT),
    "tsx": "typescript.language_tsx",
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("py", "pyi"), "python"),
    "go": "go",
    "rs": "rust",
    "java": "java",
    **dict.fromkeys(("kt", "kts"), "kotlin"),
    **dict.fromkeys(("rb", "rake", "gemspec", "Gemfile", "Rakefile"), "ruby"),
    "cs": "c_sharp",
    "php": "php.language_php",
    "css": "css",
    "sql": "sql",
}


def parse(grammar: str, source: bytes) -> tree_sitter.Node:
    if grammar.startswith("typescript"):
        source = _IMPORTED_TYPE.sub(lambda found: b"_" * len(found[0]), source)
    deadline = time.thread_time() + _TIME_LIMIT_SECONDS

    def read(offset: int, _point: tree_sitter.Point) -> bytes:
        # Recovery from errors can take quadratic time. An early end of the input stops it.
        return source[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    parser = tree_sitter.Parser(language(grammar))
    parser.parse(read)
    if time.thread_time() >= deadline:
        raise Unreadable(f"it takes more than {_TIME_LIMIT_SECONDS} s to parse")
    # Only a tree that was given the bytes themselves can quote its nodes quickly.
    return parser.parse(source).root_node


def misread_lines(root: tree_sitter.Node, source: bytes) -> Counter[bytes]:
    """Where the grammar sees errors. It may only be older than the language."""
    lines, suspects = Counter[bytes](), [root] if root.has_error else []
    while suspects:
        syntax = suspects.pop()
        inner = [child for child in syntax.children if child.has_error]
        if inner and not syntax.is_error:
            suspects += inner
            continue
        if syntax.end_byte - syntax.start_byte > _LONGEST_ERROR or lines.total() > _MOST_ERRORS:
            raise Unreadable("it does not parse")
        start, end = source.rfind(b"\n", 0, syntax.start_byte), source.find(b"\n", syntax.end_byte)
        lines[source[start + 1 : end].translate(None, b" \t\r\"';")] += 1
    return lines


@cache
def language(grammar: str) -> tree_sitter.Language:
    package, _, function = grammar.partition(".")
    module = importlib.import_module(f"tree_sitter_{package}")
    return tree_sitter.Language(getattr(module, function or "language")())
