"""Learn from the remote where the target is and what has landed on it, whoever pushed it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from django.db.models.functions import Greatest

from accounts import clock
from accounts.errors import TryLater
from queues.engine.findings import printable
from queues.landing import arrivals, layouts, scheduling, stacking, transitions
from queues.landing.approvals.facts import asks_for_approvals
from queues.landing.layouts import TargetLayout
from queues.models import Candidate, Queue, queue_for
from queues.states import State
from registry.connections import link_of, mirror_of
from registry.ownership import codeowners_import
from registry.remotes.git import GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.selectors import find_target


@contextmanager
def remote_of(queue: Queue) -> Iterator[Mirror]:
    """For a request, which cannot wait for the remote as an entry can."""
    try:
        yield mirror_of(queue.target.repository)
    except (RemoteUnavailable, GitError) as error:
        message = f"The remote of {queue.repository_name} failed: {printable(str(error))}"
        raise TryLater(message, "Nothing was changed. Try again once it answers.") from None


def refresh(queue: Queue, mirror: Mirror, *, is_thorough: bool = False) -> str:
    """Bring the queue up to date with its target, and return the tip, which the mirror holds."""
    seen_at = clock.now()
    tip = mirror.fetch_branch(queue.target.branch)
    if tip is None:
        raise RemoteUnavailable(f"The remote no longer has the branch {queue.target.branch}.")
    observe(queue, mirror, tip, seen_at, is_thorough=is_thorough)
    has_forge = link_of(queue.target.repository) is not None
    if not queue.target.is_default and (has_forge or asks_for_approvals(queue)):
        # Owners are read from the default target.
        refresh(queue_for(find_target(queue.target.repository, None)), mirror)
    return tip


def observe(
    queue: Queue, mirror: Mirror, tip: str, seen_at: datetime, *, is_thorough: bool = False
) -> None:
    """Unless it is thorough, it seeks arrivals only among the commits that are new to the queue."""
    git = mirror.git
    last = "" if is_thorough else Queue.objects.values_list("tip", flat=True).get(pk=queue.pk)
    arrived = {} if last == tip else arrivals.find(queue, mirror, tip, since=last)
    unfitted = queue.entries.live().filter(state=State.VERIFYING).exclude(candidate__fits_tip=tip)
    obstacles = {}
    if unfitted.exclude(pk__in=arrived).exists():
        layers = stacking.layers_of(queue)
        layers = {key: one for key, one in layers.items() if one.entry.pk not in arrived}
        obstacles = stacking.obstacles(layers, mirror, TargetLayout.at(git, tip).layout, tip)
    unmoved = Queue.objects.filter(pk=queue.pk, tip=tip, window__isnull=False)
    # Most refreshes find nothing new, and need not plan the queue again.
    is_quiet = not (arrived or obstacles)
    if is_quiet and unmoved.filter(remote_problem="").update(
        tip_seen_at=Greatest("tip_seen_at", seen_at)
    ):
        return
    known = unmoved.exists()
    layout = None if known else TargetLayout.at(git, tip)
    owners = layout.owners() if layout and queue.target.is_default else None
    with scheduling.changing(queue.pk) as queue:
        for entry in queue.entries.live().filter(pk__in=arrived):
            arrivals.mark_landed(entry, arrived[entry.pk])
        # A slow refresh must not undo what a later one saw.
        is_latest = queue.tip_seen_at is None or seen_at >= queue.tip_seen_at
        if is_latest and (layout or queue.tip == tip):
            if layout:
                layouts.adopt(queue, layout)
            if owners:
                codeowners_import.follow(queue.target.repository, owners)
            if queue.remote_problem:
                queue.entries.live().update(not_before=None)
            queue.tip, queue.tip_seen_at, queue.remote_problem = tip, seen_at, ""
            queue.save()
            _drop_outdated(queue, obstacles)


def _drop_outdated(queue: Queue, obstacles: Mapping[int, str | None]) -> None:
    outdated = {key: obstacle for key, obstacle in obstacles.items() if obstacle}
    if fitting := obstacles.keys() - outdated.keys():
        Candidate.objects.filter(pk__in=fitting).update(fits_tip=queue.tip)
    for entry in queue.entries.filter(state=State.VERIFYING, candidate__in=outdated):
        transitions.overtake(entry, outdated[entry.candidate_id or 0])
