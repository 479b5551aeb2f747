"""The files of a tree. Those of a large one are worked out from the last tree that was listed."""

from contextlib import suppress
from typing import NamedTuple

from registry.remotes.git import Git, GitError, is_object_id


class Blob(NamedTuple):
    mode: str
    id: str

    @property
    def is_regular(self) -> bool:
        return self.mode in ("100644", "100755")


class _Listing(NamedTuple):
    git: Git
    revision: str
    files: dict[str, Blob]


class _Recent:
    """One listing is enough: work comes in runs on one repository, and memory stays bounded."""

    listing: _Listing | None = None


def files_of(git: Git, revision: str) -> dict[str, Blob]:
    """In order of path. The result may be shared, so it must not be changed."""
    if not is_object_id(revision):
        return _list(git, revision)
    recent, files = _Recent.listing, None
    if recent and recent.git == git:
        # The other tree may have been pruned since.
        with suppress(GitError):
            files = _derive(recent, revision)
    if files is None:
        files = _list(git, revision)
    _Recent.listing = _Listing(git, revision, files)
    return files


def changes(git: Git, old: str, new: str) -> list[str]:
    """The details and the path of each file that differs, in turn."""
    options = ("--raw", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
    return git.diff_trees(old, new, *options)


def _list(git: Git, revision: str) -> dict[str, Blob]:
    files = {}
    for record in git.paths("ls-tree", "-r", "-z", "--full-tree", revision):
        details, path = record.split("\t", 1)
        mode, _type, blob_id = details.split()
        files[path] = Blob(mode, blob_id)
    return files


def _derive(known: _Listing, revision: str) -> dict[str, Blob]:
    if revision == known.revision:
        return known.files
    fields = changes(known.git, known.revision, revision)
    files, has_grown = known.files.copy(), False
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        _old_mode, mode, _old_id, blob_id, status = details.split()
        if status == "D":
            del files[path]
        else:
            files[path] = Blob(mode, blob_id)
        has_grown |= status == "A"
    if not has_grown:
        return files
    paths = sorted(files)
    return dict(zip(paths, map(files.__getitem__, paths), strict=True))
