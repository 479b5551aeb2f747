"""Learn from the remote where the target is and what has landed on it, whoever pushed it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Greatest

from accounts import clock
from accounts.errors import TryLater
from accounts.queries import compiled_once
from queues.engine.findings import printable
from queues.landing import (
    arrivals,
    backoff,
    batches,
    layouts,
    rewinds,
    scheduling,
    stacking,
    transitions,
    untested,
)
from queues.landing.approvals.facts import asks_for_approvals
from queues.landing.layouts import TargetLayout
from queues.models import Candidate, Entry, Queue, queue_for
from queues.states import State
from registry.connections import link_of, mirror_of
from registry.ownership import codeowners_import
from registry.remotes.git import GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree
from registry.selectors import find_target


class Listing(NamedTuple):
    """Of the remote's refs, the target among them."""

    refs: Mapping[str, str]
    asked_at: datetime


@dataclass
class _News:
    """What git says of a tip, set against the last one that the queue saw."""

    arrived: Mapping[int, arrivals.Arrival] = field(default_factory=dict)
    # By candidate that has yet to be held against this tip: why it is outdated, if it is.
    obstacles: Mapping[int, str | None] = field(default_factory=dict)
    # Those that a push from outside has changed. Empty stands for all, None for no such push.
    pushed_scopes: Collection[str] | None = None
    rewind: rewinds.Rewind | None = None
    restored: Collection[int] = ()
    # The tip was read before one that the queue has seen since.
    is_stale: bool = False


@contextmanager
def remote_of(queue: Queue) -> Iterator[Mirror]:
    """For a request, which cannot wait for the remote as an entry can."""
    try:
        yield mirror_of(queue.target.repository)
    except (RemoteUnavailable, GitError) as error:
        message = f"The remote of {queue.repository_name} failed: {printable(str(error))}"
        raise TryLater(message, "Nothing was changed. Try again once it answers.") from None


def refresh(
    queue: Queue, mirror: Mirror, *, is_thorough: bool = False, listing: Listing | None = None
) -> str:
    """Bring the queue up to date with its target, and return the tip, which the mirror holds."""
    refs, seen_at = listing or (None, clock.now())
    tip = mirror.fetch_branch(queue.target.branch, refs)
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
    ((last, window),) = _tip_and_window(queue.pk)
    is_known = last == tip and window is not None
    news = _read_news(queue, mirror, last, tip, is_thorough=is_thorough)
    # Most refreshes find nothing new, and need not plan the queue again.
    if is_known and news == _News():
        untroubled = Queue.objects.filter(pk=queue.pk, tip=tip, remote_problem="")
        if untroubled.update(tip_seen_at=Greatest("tip_seen_at", seen_at)):
            return
    layout = None if is_known else TargetLayout.at(mirror.git, tip)
    owners = layout.owners() if layout and queue.target.is_default else None
    with scheduling.changing(queue.pk) as locked:
        if news.arrived:
            arrived = locked.entries.live().with_candidate().filter(pk__in=news.arrived)
            for entry in arrived.order_by("candidate__train_place", "pk"):
                arrivals.mark_landed(entry, news.arrived[entry.pk])
                untested.note_landing(locked, entry)
        # A slow refresh must not undo what a later one saw.
        if news.is_stale or seen_at < (locked.tip_seen_at or seen_at):
            return
        if locked.tip in (last, tip):
            if news.rewind and locked.tip == last:
                rewinds.record(locked, news.rewind)
            if news.restored:
                rewinds.record_restored(locked, news.restored)
            if layout:
                layouts.adopt(locked, layout)
            if owners:
                codeowners_import.follow(locked.target.repository, owners)
            has_moved = locked.tip != tip
            _move_to(locked, tip, seen_at)
            if has_moved and news.pushed_scopes is not None:
                batches.drop_outdated(locked, news.pushed_scopes)
            _drop_outdated(locked, news.obstacles)
            return
    # Another refresh has moved the queue meanwhile, perhaps to a commit that this tip lacks.
    observe(queue, mirror, tip, seen_at, is_thorough=is_thorough)


def _read_news(queue: Queue, mirror: Mirror, last: str, tip: str, *, is_thorough: bool) -> _News:
    git, news = mirror.git, _News()
    gained: set[str] | None = set()
    if last != tip:
        gained, is_rewound = _compare(mirror, last, tip)
        news.restored = rewinds.find_restored(queue, git, tip, gained)
        if is_rewound:
            news.rewind = rewinds.Rewind(last, tip, rewinds.find_dropped(queue, mirror, last, tip))
            # Two reads that overlap can end in either order, which looks just like a rewind.
            news.is_stale = mirror.fetch_branch(queue.target.branch) != tip
        if queue.batch and not _is_own_push(queue, last, tip):
            news.pushed_scopes = _scopes_between(mirror, last, tip)
    if last != tip or is_thorough:
        news.arrived = arrivals.find(queue, git, tip, None if is_thorough else gained)
    if set(_unfitted(queue.pk, tip)).difference(news.arrived):
        layers = stacking.layers_of(queue)
        layers = {key: layer for key, layer in layers.items() if layer.entry.pk not in news.arrived}
        news.obstacles = stacking.obstacles(layers, mirror, TargetLayout.at(git, tip).layout, tip)
    return news


@compiled_once
def _tip_and_window(queue_id: int) -> QuerySet[Queue, tuple[str, int | None]]:
    return Queue.objects.filter(pk=queue_id).values_list("tip", "window")


@compiled_once
def _unfitted(queue_id: int, tip: str) -> QuerySet[Entry, int]:
    verifying = Entry.objects.live().filter(queue=queue_id, state=State.VERIFYING)
    return verifying.exclude(candidate__fits_tip=tip).values_list("pk", flat=True)


def _is_own_push(queue: Queue, last: str, tip: str) -> bool:
    landing = queue.entries.filter(state=State.LANDING)
    pairs = list(landing.values_list("candidate__base_sha", "candidate__sha"))
    return last in (base for base, _sha in pairs) and tip in (sha for _base, sha in pairs)


def _scopes_between(mirror: Mirror, last: str, tip: str) -> list[str] | None:
    layout = TargetLayout.at(mirror.git, tip).layout
    if layout.config.queue.carries_untested:
        return None
    if layout.config.queue.needs_forge or not (last and mirror.holds(last)):
        return []
    return layout.scopes.touched(Tree(mirror.git, last).changed_paths(Tree(mirror.git, tip)))


def _compare(mirror: Mirror, last: str, tip: str) -> tuple[set[str] | None, bool]:
    """The commits that `tip` has gained, if that can be told, and whether it has lost any."""
    if not (last and mirror.holds(last)):
        # The mirror holds all of the tip's history, so what it lacks is no part of that.
        return None, bool(last)
    sides = mirror.git.text("rev-list", "--left-right", f"{last}...{tip}").split()
    gained = {line[1:] for line in sides if line.startswith(">")}
    return gained, len(gained) < len(sides)


def _move_to(queue: Queue, tip: str, seen_at: datetime) -> None:
    if queue.is_remote_down:
        backoff.after_remote_returned(queue)
    queue.tip, queue.tip_seen_at = tip, seen_at
    queue.remote_problem, queue.is_remote_down = "", False
    queue.save()


def _drop_outdated(queue: Queue, obstacles: Mapping[int, str | None]) -> None:
    outdated = {key: obstacle for key, obstacle in obstacles.items() if obstacle}
    if fitting := obstacles.keys() - outdated.keys():
        Candidate.objects.filter(pk__in=fitting).update(fits_tip=queue.tip)
    for entry in queue.entries.with_candidate().filter(
        state=State.VERIFYING, candidate__in=outdated
    ):
        transitions.overtake(entry, outdated[entry.candidate_id or 0])
