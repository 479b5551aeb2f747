"""Candidates that stand on each other, and on a target that has moved since."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from accounts.queries import compiled_once
from queues.engine.pipeline import carry
from queues.engine.pipeline.layout import Layout
from queues.models import Candidate, Entry, Queue
from queues.states import State
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from registry.remotes.tree import Tree

_STRICT = "Under strict isolation nothing is carried."


class CandidateGone(Exception):
    """Someone has deleted the candidate's ref, and this machine does not hold the commit."""


@dataclass(frozen=True)
class Layer:
    entry: Entry
    candidate: Candidate


def layers_of(queue: Queue) -> dict[int, Layer]:
    """The candidates of its live entries, by id."""
    rows = _staged(queue.pk)
    for row in rows:
        row.queue = queue
    return {row.candidate.pk: Layer(row, row.candidate) for row in rows if row.candidate}


@compiled_once
def _staged(queue_id: int) -> QuerySet[Entry]:
    staged = Entry.objects.live().filter(queue=queue_id).exclude(candidate=None).with_candidate()
    return staged.defer("findings", "verdicts", "review_facts", "approvals")


def beneath(entry: Entry, layers: Mapping[int, Layer]) -> Iterator[Layer]:
    """From the top down."""
    while layer := layers.get(entry.stacked_on_id or 0):
        yield layer
        entry = layer.entry


def obtain(candidate: Candidate, mirror: Mirror, entry: Entry) -> bool:
    """Make sure that this machine holds its commit. False if that is gone."""
    if not entry.is_shadow or candidate.pack is None or mirror.holds(candidate.sha):
        return mirror.obtain(candidate.staged_sha, ref=candidate.ref)
    parents = {candidate.base_sha: entry.queue.target.ref, entry.head_sha: entry.source_ref}
    if not all(mirror.obtain(commit, ref=ref) for commit, ref in parents.items()):
        return False
    mirror.unpack(bytes(candidate.pack))
    return mirror.holds(candidate.sha)


def base_on(stack: Sequence[Layer], mirror: Mirror, tip: str) -> str:
    top = stack[0].candidate
    if not mirror.obtain(top.staged_sha, ref=top.ref):
        raise CandidateGone
    if _is_built_on(tip, stack):
        return top.staged_sha
    own = {path for paths in _changed_by(stack, mirror) for path in paths}
    heads = [layer.entry.head_sha for layer in stack]
    return carry.expected_target(
        Tree(mirror.git, top.staged_sha), own, heads, Tree(mirror.git, tip)
    )


def _is_built_on(tip: str, stack: Sequence[Layer]) -> bool:
    """Whether each was staged on the very commit beneath it, so that nothing has come between."""
    commits = [*(layer.candidate.staged_sha for layer in stack[1:]), tip]
    return all(
        layer.candidate.base_sha == commit and not layer.candidate.original_sha
        for layer, commit in zip(stack, commits, strict=True)
    )


def _changed_by(layers: Iterable[Layer], mirror: Mirror) -> list[list[str]]:
    # A carried candidate has left the base on which it was staged.
    staged = (layer.candidate for layer in layers)
    pairs = [(f"{c.original_sha}^" if c.original_sha else c.base_sha, c.staged_sha) for c in staged]
    return mirror.git.differences(pairs)


def obstacles(
    layers: Mapping[int, Layer], mirror: Mirror, layout: Layout, tip: str
) -> dict[int, str | None]:
    """For each candidate that has yet to be held against this tip: why it is outdated, if it is."""
    due = [
        key
        for key, layer in layers.items()
        if layer.candidate.fits_tip != tip
        and layer.entry.state == State.VERIFYING
        and not layer.entry.awaits_verdict
    ]
    if layout.config.queue.is_strict:
        # What stands on an outdated candidate goes with it.
        fits = {
            k: layers[k].candidate.base_sha == tip or layers[k].entry.stacked_on_id in layers
            for k in due
        }
        return {key: None if is_fit else _STRICT for key, is_fit in fits.items()}
    stacks = {key: [layers[key], *beneath(layers[key].entry, layers)] for key in due}
    fitting = [key for key in due if _is_built_on(tip, stacks[key])]
    due = [key for key in due if key not in fitting]
    held = _held(layers, mirror) if due else {}
    own = dict(zip(held, _changed_by(held.values(), mirror), strict=True))
    found: dict[int, str | None] = dict.fromkeys(set(due) - held.keys(), "Its candidate is gone.")
    found |= dict.fromkeys(fitting)
    due = [key for key in due if key in held]
    drifts = mirror.git.differences([(layers[key].candidate.base_sha, tip) for key in due])
    for key, drift in zip(due, drifts, strict=True):
        expected = {path for layer in stacks[key][1:] for path in own.get(layer.candidate.pk, ())}
        files = {*own[key], *layers[key].entry.paths}
        found[key] = carry.obstacle(layout, files, [p for p in drift if p not in expected])
    return found


def obstacle_between(
    git: Git, base: str, tip: str, paths: Collection[str], layout: Layout
) -> str | None:
    if base == tip:
        return None
    if layout.config.queue.is_strict:
        return _STRICT
    return carry.obstacle(layout, paths, Tree(git, base).changed_paths(Tree(git, tip)))


def _held(layers: Mapping[int, Layer], mirror: Mirror) -> dict[int, Layer]:
    """Those whose commits this machine has, or can fetch."""
    present = mirror.held([layer.candidate.staged_sha for layer in layers.values()])
    return {
        key: layer
        for key, layer in layers.items()
        if layer.candidate.staged_sha in present or obtain(layer.candidate, mirror, layer.entry)
    }
