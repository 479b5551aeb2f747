"""Where Alembic looks for revisions."""

import configparser
import posixpath
import re
from dataclasses import dataclass

from registry import globs
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Locations:
    folders: tuple[str, ...]
    is_recursive: bool = True

    @classmethod
    def read(cls, tree: Tree, config: str | None, folder: str, *others: str) -> "Locations":
        """Without an alembic.ini, code may be what sets them, so subfolders count."""
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(tree.read_text(config) if config else "")
            section = parser["alembic"]
            is_recursive = section.getboolean("recursive_version_locations", False)
        except (configparser.Error, KeyError, ValueError):
            return cls((folder, *others))
        written = re.split(
            r"[\s:;,]+", section.get("version_locations", "").replace("%(here)s", ".")
        )
        listed = [
            globs.join(globs.parent(config or "."), location) for location in written if location
        ]
        # Otherwise the file is another environment's.
        own = listed if folder in listed else []
        return cls(tuple(dict.fromkeys([folder, *others, *own])), is_recursive)

    def holds(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if not name.endswith(".py") or name.startswith(("__init__", ".")):
            return False
        beneath = (folder.startswith(f"{own}/") for own in self.folders)
        return folder in self.folders or (self.is_recursive and any(beneath))

    def paths_in(self, tree: Tree) -> list[str]:
        return [path for path in tree.files if self.holds(path) and tree.followed(path)]
