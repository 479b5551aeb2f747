"""Read the literals of a JavaScript or TypeScript config, which is never run for that."""

import re

from registry.remotes.tree import Tree

# A pattern for a string that holds nothing computed.
STRING = r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`$\n]*`)"""

_COMMENT = re.compile(rf"({STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def read_code(tree: Tree, path: str) -> str:
    """The file without its comments."""
    return _COMMENT.sub(lambda match: match[1] or "", tree.read_text(path))


def strings_in(code: str) -> list[str]:
    return [literal[1:-1] for literal in re.findall(STRING, code)]
