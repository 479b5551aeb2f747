"""Path patterns: rooted at the repository, and one that matches a folder covers what is in it."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.EXTGLOB | glob.FORCEUNIX
_UNSURE = re.compile(r"[^\w.-]")


class Patterns:
    def __init__(self, patterns: Iterable[str] = (), *, literal: Iterable[str] = ()) -> None:
        """`literal` paths are taken as they are, brackets and stars included."""
        self.patterns = tuple(patterns)
        self.written = [*self.patterns, *map(escape, literal)]

    @cached_property
    def _matcher(self) -> glob.WcMatcher[str]:
        # Not before it is needed: patterns in a module would slow down every command's start.
        covering = ["**" if text == "." else f"{text}/**" for text in self.written]
        return glob.compile([*self.written, *covering], flags=_FLAGS, limit=100_000)

    def __contains__(self, path: str) -> bool:
        return self._matcher.match(path)

    def select(self, paths: Iterable[str]) -> list[str]:
        # Matching is slow, and most paths of a large tree begin as no pattern does.
        starts = tuple("" if text == "." else _UNSURE.split(text)[0] for text in self.written)
        likely = [path for path in paths if path.startswith(starts)]
        return self._matcher.filter(likely) if likely else []


def escape(path: str) -> str:
    return glob.escape(path, unix=True)


def checked(pattern: str, *, most_expansions: int = 1000) -> str:
    try:
        glob.compile([pattern], flags=_FLAGS, limit=most_expansions)
    except Exception as error:  # wcmatch and bracex raise private classes
        raise ValueError(f"it is no usable pattern ({error})") from None
    return pattern


def join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."


def ancestors(folder: str) -> list[str]:
    """The folder itself, then each one above it up to the root."""
    return ["."] if folder == "." else [folder, *ancestors(parent(folder))]


def stays_inside(path: str) -> bool:
    return not (path.startswith("/") or posixpath.normpath(path).split("/")[0] == "..")
