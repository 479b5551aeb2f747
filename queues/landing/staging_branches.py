"""The branches on which a forge's CI sees candidates. No other branch is ever deleted."""

from contextlib import suppress

from queues.models import Entry, Queue
from registry.connections import host_of, link_of
from registry.remotes.forges.types import Refused
from registry.remotes.mirror import Mirror

_HEADS = "refs/heads/"
_BASE = "-base"


def name(queue: Queue, entry: Entry) -> str:
    assert entry.verification is not None
    return f"{queue.staging_prefix}{entry.pk}-{entry.verification.pk}"


def push(queue: Queue, mirror: Mirror, entry: Entry) -> None:
    assert entry.verification is not None
    _make(mirror, name(queue, entry), entry.verification.sha)


def push_base(queue: Queue, mirror: Mirror, entry: Entry, base: str) -> None:
    """So that CI says whether a failure is the target's own."""
    mirror.obtain(base, ref=queue.target.ref)
    _make(mirror, name(queue, entry) + _BASE, base)


def tidy(queue: Queue, mirror: Mirror) -> None:
    repository, prefix = queue.target.repository, _HEADS + queue.staging_prefix
    if mirror.is_read_only or not (link_of(repository) or queue.forge_policy.get("checks")):
        return
    # Listed before the entries are read, so a branch that is pushed meanwhile is never among these.
    refs = {
        ref: sha for ref, sha in mirror.list_refs(f"{prefix}*").items() if ref.startswith(prefix)
    }
    for entry in queue.entries.live().exclude(candidate__verification=None).with_candidate():
        for ending in ("", _BASE):
            refs.pop(_HEADS + name(queue, entry) + ending, None)
    if not refs:
        return
    host = host_of(repository)
    for ref in refs:
        # Without the right to, a run merely goes on.
        with suppress(Refused):
            host.cancel_runs(ref.removeprefix(_HEADS))
    mirror.push({ref: (sha, "") for ref, sha in refs.items()})


def _make(mirror: Mirror, branch: str, commit: str) -> None:
    ref = _HEADS + branch
    if mirror.list_refs(ref).get(ref) != commit:
        mirror.push({ref: ("", commit)})
