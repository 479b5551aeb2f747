"""Every landing asks about every migration and snapshot, so each blob is parsed once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, TypeVar

from registry.remotes.git import Git
from registry.remotes.tree import Blob

Parsed = TypeVar("Parsed")

_MOST_REMEMBERED = 60_000
_BYTES_AT_ONCE = 16 * 2**20
# So many are read without asking for their sizes.
_FEW = 8

_remembered: dict[tuple[object, str], Any] = {}


def parse_once(
    git: Git, blobs: Mapping[str, Blob], parse: Callable[[bytes], Parsed]
) -> dict[str, Parsed]:
    """What `parse` makes of each regular file, by the same names. Its results are kept."""
    ids = {name: blob.id for name, blob in blobs.items() if blob.is_regular}
    found: dict[str, Any] = {blob_id: _remembered.get((parse, blob_id)) for blob_id in ids.values()}
    unread = [blob_id for blob_id, parsed in found.items() if parsed is None]
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.clear()
    for some in _portions(git, unread):
        for blob_id, content in zip(some, git.read_blobs(some), strict=True):
            found[blob_id] = _remembered[parse, blob_id] = parse(content)
    return {name: found[blob_id] for name, blob_id in ids.items()}


def _portions(git: Git, ids: list[str]) -> list[list[str]]:
    """Each snapshot holds the whole schema, so those of a long history come to gigabytes."""
    if len(ids) <= _FEW:
        return [ids]
    portions = defaultdict(list)
    for blob_id, total in zip(ids, accumulate(git.sizes(ids)), strict=True):
        portions[total // _BYTES_AT_ONCE].append(blob_id)
    return list(portions.values())
