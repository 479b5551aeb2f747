"""Find the folders of migrations that are code, and tell whose they are."""

import re
from collections.abc import Iterator

from queues.engine.kinds.base import is_own_code
from queues.engine.kinds.code import names
from queues.engine.kinds.code.tools import JAVASCRIPT, TOOLS, Tool
from queues.engine.kinds.sql.detect import is_migration_folder
from registry import globs
from registry.remotes.tree import Tree

_CODE = (*JAVASCRIPT, ".php")
_FILES_READ = 5
WAY_UP = re.compile(r"\bup\b")


def folders(tree: Tree) -> Iterator[tuple[str, Tool]]:
    for folder in sorted(filter(is_migration_folder, tree.folders)):
        if is_own_code(f"{folder}/") and (tool := tool_in(tree, folder)):
            own, sql = (_migrations(tree, folder, each) for each in (tool.endings, (".sql",)))
            # One script among another tool's SQL does not make the folder its own.
            if len(own) >= len(sql):
                yield folder, tool


def tool_in(tree: Tree, folder: str) -> Tool | None:
    """By what its last migrations say, or else by the one tool that its package depends on."""
    last = tree.read_followed(_migrations(tree, folder, _CODE)[-_FILES_READ:])
    code = "\n".join(content.decode(errors="replace") for content in last.values())
    if not WAY_UP.search(code):
        return None
    possible = [t for t in TOOLS.values() if any(path.endswith(t.endings) for path in last)]
    if found := next((tool for tool in possible if tool.sign.search(code)), None):
        return found
    manifests = (globs.join(above, "package.json") for above in globs.ancestors(folder))
    manifest = next(map(tree.read_text, filter(tree.has_file, manifests)), "")
    used = [tool for tool in possible if re.search(rf'"{tool.name}"\s*:', manifest)]
    return used[0] if len(used) == 1 else None


def _migrations(tree: Tree, folder: str, endings: tuple[str, ...]) -> list[str]:
    parts = (names.parse(path, endings) for path in tree.folders.get(folder, ()))
    return sorted(part.path for part in parts if part and not part.is_companion)
