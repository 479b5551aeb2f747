"""Prisma opens no transaction. But statements that it sends together share one, on PostgreSQL."""

import re

from queues.engine.kinds.prisma.project import Project
from queues.engine.proof.replay.protocol import Script, Transaction
from queues.engine.sandbox.package_managers import LOCKS
from registry import globs
from registry.remotes.tree import Tree

_FIRST_TO_SPLIT = (7, 4)
# As package.json and each manager's lock file write it.
_VERSION = re.compile(
    r"""(?:"prisma": *"[\^~]?|node_modules/prisma": \{\s*"version": "|(?<![\w/-])prisma@(?:npm:)?"""
    r"""|(?<![\w/-])prisma@[^\n]*\n +version:? "?)(\d+)\.(\d+)"""
)
# Its parser does not know these, and it then sends the file whole.
_NOT_SPLIT = re.compile(r"^\s*(DO\s+(\$|LANGUAGE\b)|DROP\s+INDEX\s+CONCURRENTLY\b)", re.I | re.M)


def splits_scripts(project: Project, tree: Tree) -> bool:
    """Whether the project has a Prisma that sends each statement alone."""
    folders, names = globs.ancestors(project.workdir), ("package.json", *LOCKS)
    paths = filter(tree.has_file, (globs.join(f, name) for f in folders for name in names))
    found = (version for path in paths for version in _VERSION.findall(tree.read_text(path)))
    return any((int(major), int(minor)) >= _FIRST_TO_SPLIT for major, minor in found)


def script(path: str, sql: str, *, splits: bool) -> Script:
    is_split = splits and not _NOT_SPLIT.search(sql)
    return Script(path, [sql], Transaction.SPLIT if is_split else Transaction.NONE)
