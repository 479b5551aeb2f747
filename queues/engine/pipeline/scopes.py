"""The parts of a monorepo that cannot break each other, and what each has to pass."""

import hashlib
import posixpath
from collections.abc import Sequence

from queues.engine.config import CONFIG_FILE, Config
from registry.globs import Patterns
from registry.remotes.tree import Tree

# The one scope of a repository that declares none.
_WHOLE = ""


class Scopes:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._patterns = {
            name: Patterns(map(posixpath.normpath, scope.paths))
            for name, scope in config.scopes.items()
        }

    def touched(self, paths: Sequence[str]) -> list[str]:
        """Empty only if the config declares none."""
        return sorted(name for name, own in self._divide(paths).items() if own or not paths)

    def commands_for(self, paths: Sequence[str]) -> list[str]:
        touched, scopes = self.touched(paths), self._config.scopes
        scoped = (command for name in scopes if name in touched for command in scopes[name].verify)
        return list(dict.fromkeys([*self._config.queue.verify, *scoped]))

    def fingerprints(self, tree: Tree, names: Sequence[str]) -> dict[str, str]:
        """A scope that has passed on one tree has passed on any with the same fingerprint."""
        if not self._patterns:
            return {_WHOLE: self._digest(tree.id)}
        files = self._divide(list(tree.files))
        return {
            name: self._digest(*(f"{tree.files[path]} {path}" for path in sorted(files[name])))
            for name in names
            if name in files and (self._config.queue.verify or self._config.scopes[name].verify)
        }

    def _divide(self, paths: Sequence[str]) -> dict[str, set[str]]:
        """A path in no scope is in all, as is the config."""
        own = {name: set(patterns.select(paths)) for name, patterns in self._patterns.items()}
        shared = set(paths).difference(*own.values()) | {CONFIG_FILE}.intersection(paths)
        return {name: selected | shared for name, selected in own.items()}

    def _digest(self, *parts: str) -> str:
        text = "\0".join([self._config.model_dump_json(), *parts])
        return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
