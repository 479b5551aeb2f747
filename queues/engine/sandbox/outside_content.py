"""Put into a copy what git keeps outside the tree: Git LFS files, and submodules.

They are fetched by the worker, with its credentials, so a branch never says from where. It only
says which objects and commits it wants from the places that the target names.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Protocol

from queues.engine.config import CONFIG_FILE, QueueConfig
from queues.engine.findings import CommandFailed, Finding, Obstacle, Unavailable, listing, printable
from queues.engine.sandbox.limits import in_units
from registry.remotes import large_files, submodules
from registry.remotes.credentials import InvalidRemote
from registry.remotes.git import Git, GitError
from registry.remotes.large_files import Pointer
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.submodules import Submodule
from registry.remotes.tree import Tree
from registry.remotes.waiting import regain_slot

_MOST_SUBMODULES = 500
_DO_WITHOUT = f"If no command needs them, set `{{}} = false` under [queue] in {CONFIG_FILE}."


class Origin(Protocol):
    """A repository here, which can fetch more. A mirror is one."""

    @property
    def git(self) -> Git: ...

    @property
    def large_file_store(self) -> Path: ...

    def fetch_large_files(self, commit: str, server: str) -> None: ...

    def submodule(self, wanted: Submodule) -> "Origin | None":
        """One that holds its commit. None if its remote has no such commit."""


@dataclass(frozen=True)
class OutsideContent:
    origin: Origin
    # Asked only for a tree that has such content.
    target: Callable[[], Tree]
    config: QueueConfig
    # Where this repository lies in the outermost one, with a slash.
    prefix: str = ""

    def add(self, tree: Tree, folder: Path, only: Collection[str] | None = None) -> list[str]:
        """`folder` holds the tree, and no code has run there. Returns the pointers it replaced."""
        pointers = large_files.pointers_in(tree, only) if self.config.lfs else {}
        if pointers:
            self._fetch_large_files(tree, pointers)
        for path, pointer in pointers.items():
            stored = pointer.file_in(self.origin.large_file_store)
            shutil.copyfile(stored, _inside(folder, path))
            # It is pruned by the time of its last use.
            with contextlib.suppress(PermissionError):
                os.utime(stored)
        for module in self._submodules(tree) if self.config.submodules else ():
            if only is None or module.path in only:
                self._add_submodule(module, _inside(folder, module.path))
        return list(pointers)

    def _fetch_large_files(self, tree: Tree, pointers: dict[str, Pointer]) -> None:
        if sum(pointer.size for pointer in pointers.values()) > (limit := self.config.limits.disk):
            message = f"Its Git LFS files are larger than {in_units(limit)}."
            cure = f"Raise `disk` under [queue] in {CONFIG_FILE}. {_DO_WITHOUT.format('lfs')}"
            obstacle = Obstacle("The limit on disk is too low", cure)
            raise CommandFailed(Finding("limit_exceeded", message, cure), obstacle=obstacle)
        if not (wanted := self._lacking(pointers)):
            return
        if not shutil.which("git-lfs"):
            message = f"{listing(wanted)} needs git-lfs, which is not installed on this machine."
            raise Unavailable(message, f"Install git-lfs. {_DO_WITHOUT.format('lfs')}")
        commit = large_files.commit_of(tree.git, (tree.files[path].id for path in pointers))
        try:
            self.origin.fetch_large_files(commit, large_files.server_named_by(self.target()))
        except (RemoteUnavailable, GitError, InvalidRemote) as error:
            if not large_files.only_lacks_objects(error):
                raise _unreachable("Git LFS files", error, "lfs") from None
        finally:
            regain_slot()
        if lacking := self._lacking(pointers):
            message = f"The Git LFS server does not have the content of {listing(lacking)}."
            raise _missing(message, "Run `git lfs push --all origin BRANCH`, and submit again.")

    def _lacking(self, pointers: dict[str, Pointer]) -> list[str]:
        """git-lfs checks a hash as it stores an object. Another branch may give a wrong size."""
        store = self.origin.large_file_store
        return [
            self.prefix + path
            for path, pointer in pointers.items()
            if not (file := pointer.file_in(store)).exists() or file.stat().st_size != pointer.size
        ]

    def _submodules(self, tree: Tree) -> list[Submodule]:
        file = self.prefix + submodules.FILE
        try:
            present = {one.path: one for one in submodules.declared_in(tree) if one.commit}
        except GitError as error:
            raise _missing(f"{file} cannot be read: {error}", "Correct it.") from None
        if len(present) > _MOST_SUBMODULES:
            message = f"{file} has more than {_MOST_SUBMODULES} submodules."
            raise _missing(message, _DO_WITHOUT.format("submodules"))
        return list(present.values())

    def _add_submodule(self, module: Submodule, folder: Path) -> None:
        known, path = self._on_target(module), self.prefix + module.path
        if (origin := self._fetch(known._replace(commit=module.commit), path)) is None:
            message = f"The remote of the submodule {path} has no commit {module.commit[:10]}."
            hint = f"Push that commit. A new URL in {submodules.FILE} counts once it has landed."
            raise _missing(message, hint)

        @cache
        def pinned_by_target() -> Tree:
            """Any commit can be pinned, so only the target's choice may name further URLs."""
            if known.commit and (holder := self._fetch(known, path)):
                return Tree(holder.git, known.commit)
            return Tree(origin.git, origin.git.text("mktree"))

        (tree := Tree(origin.git, module.commit)).export(folder, as_pointers=True)
        replace(self, origin=origin, target=pinned_by_target, prefix=f"{path}/").add(tree, folder)

    def _on_target(self, module: Submodule) -> Submodule:
        """The target's declaration of that URL, or else of that path."""
        declared = self._declared_by_target()
        matches = [one for one in declared if module.url == one.url or module.path == one.path]
        if self.prefix:
            # Nobody approves a nested file, so a pin must not bring a URL for the next pin to use.
            matches = [one for one in matches if one.commit and module.url == one.url]
        if not matches:
            raise _missing(
                f"The target does not name the URL of the submodule {self.prefix}{module.path}.",
                f"Land the change to {submodules.FILE} first, without the submodule itself."
                if not self.prefix
                else f"Land the submodule around it by hand. {_DO_WITHOUT.format('submodules')}",
            )
        return max(matches, key=lambda known: (known.url == module.url, known.path == module.path))

    def _declared_by_target(self) -> list[Submodule]:
        target = self.target()
        try:
            return submodules.declared_in(target)
        except GitError:
            return []

    def _fetch(self, module: Submodule, path: str) -> Origin | None:
        try:
            return self.origin.submodule(module)
        except (RemoteUnavailable, InvalidRemote) as error:
            raise _unreachable(f"The submodule {path}", error, "submodules") from None
        finally:
            regain_slot()


def _inside(folder: Path, path: str) -> Path:
    """On a disk that ignores letter case, a link of another spelling may stand at that path."""
    if (place := folder / path).resolve() != folder.resolve() / path:
        raise _missing(f"{path} cannot be written: a link stands in its way.", "Rename one.")
    return place


def _missing(message: str, hint: str) -> CommandFailed:
    return CommandFailed(Finding("content_missing", message, hint))


def _unreachable(what: str, error: Exception, key: str) -> Unavailable:
    hint = f"Check its URL, and that FactoryOps may read it. {_DO_WITHOUT.format(key)}"
    return Unavailable(f"{what} could not be fetched: {printable(str(error))}", hint)
