"""What looks like a namespace, and is in none of the layout. Silence would read as a pass."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, Severity
from queues.engine.kinds.base import Namespace, is_own_code
from queues.engine.pipeline.layout import Layout, detect_beside
from registry import globs
from registry.remotes.tree import Tree

_LIKELY_FOLDER = re.compile(r"(^|/)([\w-]*migrat(e|ions?)|changelogs?|flyway|liquibase)(/|$)", re.I)
_VERSIONED = re.compile(r"[A-Za-z]{0,9}[-_]?[0-9]+[._-]")
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc", ".html", ".png", ".svg")


def warn_of_unchecked(
    tree: Tree, layout: Layout, paths: Sequence[str] | None = None
) -> Iterator[Finding]:
    """Of all the tree, or only of what those paths touch."""
    config = layout.config
    if config.queue.detect_namespaces is False:
        return
    tables = config.namespaces or {}
    hidden = [] if config.namespaces is None else detect_beside(layout.namespaces, tree)
    for namespace in hidden:
        is_name_taken = namespace.name in tables
        is_concerned = paths is None or namespace.is_touched_by(paths)
        if is_concerned and (is_name_taken or not config.detects_namespaces):
            yield _hidden(namespace, is_name_taken=is_name_taken)
    yield from _uncovered(tree.files if paths is None else paths, [*layout.namespaces, *hidden])


def _hidden(namespace: Namespace, *, is_name_taken: bool) -> Finding:
    message = (
        f"{namespace.name} was not checked: it would be detected as a `{namespace.kind}` "
        f"namespace, but {CONFIG_FILE} lists only others."
    )
    hint = (
        "Set `detect_namespaces = true` under [queue] to keep those that are not listed, or "
        "`false` to leave them out on purpose."
    )
    if is_name_taken:
        hint = f"Give it a table of its own, or rename the table `{namespace.name}`."
    return Finding("not_understood", message, hint, namespace.name, Severity.WARNING)


def _uncovered(files: Iterable[str], namespaces: Sequence[Namespace]) -> Iterator[Finding]:
    found, folders = {}, defaultdict(list)
    for path in files:
        folders[globs.parent(path)].append(path)
    for folder, paths in sorted(folders.items()):
        if not (_LIKELY_FOLDER.search(folder) and is_own_code(f"{folder}/")):
            continue
        # Some tools give each migration a folder, and its files plain names.
        is_one = bool(_VERSIONED.match(posixpath.basename(folder)))
        code = [path for path in paths if not path.endswith(_PROSE)]
        versioned = [p for p in code if is_one or _VERSIONED.match(posixpath.basename(p))]
        if versioned and not any(namespace.is_touched_by(versioned) for namespace in namespaces):
            found[globs.parent(folder) if is_one else folder] = versioned[0]
    for folder, example in found.items():
        message = f"{folder} was not checked: no namespace covers such files as {example}."
        hint = (
            f"If they are migrations, name the folder in {CONFIG_FILE}. `exclusive` suits any tool."
        )
        yield Finding("not_understood", message, hint, folder, Severity.WARNING)
