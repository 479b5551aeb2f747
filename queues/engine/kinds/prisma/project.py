"""Where one Prisma project lies in a repository."""

import re
from dataclasses import dataclass

from registry import globs
from registry.remotes.tree import Tree

LOCK_FILE = "migration_lock.toml"

_PROVIDER = re.compile(r"""^\s*provider\s*=\s*["']([\w-]+)["']""", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    """Its paths are relative to the repository."""

    workdir: str
    folder: str
    # A file, or a folder of them.
    schema: str | None = None
    config: str | None = None
    bootstrap: str | None = None
    is_schema_named: bool = False

    @property
    def lock_path(self) -> str:
        return globs.join(self.folder, LOCK_FILE)

    @property
    def sources(self) -> globs.Patterns:
        if self.schema is None:
            return globs.Patterns()
        if self.schema.endswith(".prisma"):
            return globs.Patterns(literal=[self.schema])
        return globs.Patterns([globs.join(globs.escape(self.schema), "**/*.prisma")])

    def locked_provider(self, tree: Tree) -> str | None:
        found = tree.has_file(self.lock_path) and _PROVIDER.search(tree.read_text(self.lock_path))
        return found[1] if found else None
