"""Put candidates on each other and on the target, as they would land."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from accounts import clock
from queues.engine.change import Change
from queues.engine.pipeline import carry
from queues.landing import stacking, transitions
from queues.landing.job import Job
from queues.landing.layouts import TargetLayout
from queues.landing.stacking import Layer
from queues.models import Entry
from queues.states import State
from registry.remotes.tree import Tree


@dataclass
class Obstructed(Exception):
    """A candidate cannot be put on what is beneath it."""

    layer: Layer
    why: str
    # The entry of another lane that is in its way. None if the target is.
    other: Entry | None = None


def layers_up_to(job: Job) -> tuple[str, list[Layer]]:
    """The target's tip, and the candidates to put on it. The job's own is the last."""
    own = Layer(job.entry, job.candidate())
    # Read together, so that whatever has left the train is on that tip.
    with job.claim.holding() as entry:
        beneath = entry.verification.stands_on if entry.verification else []
        layers = stacking.layers_of(entry.queue) if beneath else {}
        return entry.queue.tip, [*(layers[key] for key in beneath), own]


def assemble(job: Job, layers: Sequence[Layer], tip: str, tested: str = "") -> list[str]:
    """The tip, and then one commit for each. `tested` goes into a trailer of those that move."""
    job.obtain_base(tip)
    commits = [tip]
    for at, layer in enumerate(layers):
        candidate = layer.candidate
        if not stacking.obtain(candidate, job.mirror, layer.entry):
            raise Obstructed(layer, "Its candidate is gone.")
        if candidate.base_sha == commits[-1] and not candidate.original_sha:
            commits.append(candidate.sha)
        else:
            commits.append(_carried(job, layer, layers[:at], commits, tested))
    return commits


def make_way(job: Job, obstructed: Obstructed) -> None:
    """Have that entry staged again, on whatever was in its way."""
    layer, other = obstructed.layer, obstructed.other
    with job.claim.writing() as own:
        transitions.release(own)
        rows = own.queue.entries.with_candidate().filter(state=State.VERIFYING)
        if (entry := rows.filter(candidate=layer.candidate).first()) is None:
            return
        if other is None:
            transitions.overtake(entry, obstructed.why)
            return
        # Those behind it in its own lanes stay behind it.
        now, later = clock.now(), rows.filter(placed_at__gt=entry.placed_at).order_by("placed_at")
        for place, behind in enumerate(later.filter(lanes__overlap=entry.lanes), 1):
            rows.filter(pk=behind.pk).update(placed_at=now + timedelta(microseconds=place))
        entry.borrowed_lanes = sorted({*entry.borrowed_lanes, *other.lanes} - {*entry.lanes})
        entry.placed_at, entry.overtaken = now, 0
        transitions.requeue(entry, f"It is merged onto {other}. {obstructed.why}")


def _carried(
    job: Job, layer: Layer, beneath: Sequence[Layer], commits: Sequence[str], tested: str
) -> str:
    git, entry, candidate, parent = job.mirror.git, layer.entry, layer.candidate, commits[-1]
    staged, base = Tree(git, candidate.staged_sha), candidate.base_sha
    if candidate.original_sha:
        base = git.text("rev-parse", f"{staged.revision}^")
    if not job.mirror.obtain(entry.head_sha, ref=entry.source_ref):
        raise Obstructed(layer, "Its commit is gone.")
    was, now = (
        Change.between(git, head=entry.head_sha, onto=onto, target_name="the target")
        for onto in (base, parent)
    )
    own = {*was.paths, *was.onto.changed_paths(staged)}
    layout = TargetLayout.at(git, commits[0]).layout
    if why := stacking.obstacle_between(git, base, parent, own, layout):
        changes = zip(beneath, git.differences(list(pairwise(commits))), strict=True)
        rivals = (
            other.entry
            for other, paths in reversed(list(changes))
            if not _shares_lane(entry, other.entry) and carry.obstacle(layout, own, paths)
        )
        raise Obstructed(layer, why, next(rivals, None))
    # The same files may hide another history, as after a rewind, or where two share a commit.
    if now.base.revision != was.base.revision:
        others = (one.entry for one in reversed(beneath) if not _shares_lane(entry, one.entry))
        raise Obstructed(layer, "The branch now leaves it at another commit.", next(others, None))
    return carry.carried_commit(staged, own, now.onto, job.mirror.identity, tested)


def _shares_lane(entry: Entry, other: Entry) -> bool:
    return not {*entry.lanes, *entry.borrowed_lanes}.isdisjoint(other.lanes)
