"""Folders that look like migrations and that no namespace covers. Silence would read as a pass."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, Severity
from queues.engine.kinds.base import is_own_code
from queues.engine.pipeline.layout import Layout
from registry import globs

_LIKELY_FOLDER = re.compile(r"(^|/)([\w-]*migrat(e|ions?)|changelogs?|flyway|liquibase)(/|$)", re.I)
_VERSIONED = re.compile(r"[A-Za-z]{0,9}[-_]?[0-9]+[._-]")
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc", ".html", ".png", ".svg")


def warn_of_uncovered_folders(files: Iterable[str], layout: Layout) -> Iterator[Finding]:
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
        if versioned and not any(
            namespace.is_touched_by(versioned) for namespace in layout.namespaces
        ):
            found[globs.parent(folder) if is_one else folder] = versioned[0]
    for folder, example in found.items():
        message = f"{folder} was not checked: no namespace covers such files as {example}."
        hint = (
            f"If they are migrations, name the folder in {CONFIG_FILE}. `exclusive` suits any tool."
        )
        yield Finding("not_understood", message, hint, folder, Severity.WARNING)
