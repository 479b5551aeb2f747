"""Learn from the remote where the target is and what has landed on it, whoever pushed it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from django.db.models import Q
from django.db.models.functions import Greatest

from accounts import clock
from accounts.actors import SERVICE
from accounts.errors import TryLater
from queues import retention
from queues.approvals.facts import asks_for_approvals
from queues.approvals.judging import refresh_waiting
from queues.engine.config import Config, ConfigError
from queues.engine.findings import printable
from queues.engine.pipeline.layout import Layout
from queues.landing import scheduling, stacking, stalls, transitions
from queues.landing.states import State
from queues.models import Candidate, Entry, Queue
from queues.pulls import staging_branches
from queues.selectors import queue_for
from registry.connections import link_of, mirror_of
from registry.ownership import codeowners_import
from registry.remotes.git import Git, GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree
from registry.selectors import find_target

LOOK_EVERY = timedelta(seconds=4)
# While the last look, which tidies up, keeps failing.
IDLE_LOOK_EVERY = timedelta(minutes=1)


@dataclass(frozen=True)
class TargetLayout:
    layout: Layout
    problem: str = ""
    tree: Tree | None = None

    # Each step of each entry asks about the same commit or two.
    @staticmethod
    @lru_cache(maxsize=2)
    def at(git: Git, tip: str) -> "TargetLayout":
        tree = Tree(git, tip)
        try:
            return TargetLayout(Layout.read(tree), tree=tree)
        except ConfigError as error:
            return TargetLayout(Layout(Config(), []), printable(error.finding.message), tree)

    @property
    def namespaces(self) -> list[str]:
        return sorted(namespace.name for namespace in self.layout.namespaces)

    def owners(self) -> codeowners_import.Reading:
        assert self.tree is not None
        policy = self.layout.config.owners
        if self.problem:
            return codeowners_import.Reading(self.tree.revision, policy, problem=self.problem)
        return codeowners_import.read(self.tree, policy, self.namespaces)

    @property
    def digest(self) -> str:
        tables = {one.name: [one.as_table(), one.sources.written] for one in self.layout.namespaces}
        facts = json.dumps([self.layout.config.model_dump(), tables], sort_keys=True, default=str)
        return hashlib.sha256(facts.encode()).hexdigest()


@contextmanager
def remote_of(queue: Queue) -> Iterator[Mirror]:
    """For a request, which cannot wait for the remote as an entry can."""
    try:
        yield mirror_of(queue.target.repository)
    except (RemoteUnavailable, GitError) as error:
        message = f"The remote of {queue.repository_name} failed: {printable(str(error))}"
        raise TryLater(message, "Nothing was changed. Try again once it answers.") from None


def look(queue: Queue, mirror: Mirror, *, is_thorough: bool = False) -> str:
    """Bring the queue up to date with its target, and return the tip, which the mirror holds."""
    seen_at = clock.now()
    tip = mirror.fetch_branch(queue.target.branch)
    if tip is None:
        raise RemoteUnavailable(f"The remote no longer has the branch {queue.target.branch}.")
    observe(queue, mirror, tip, seen_at, is_thorough=is_thorough)
    has_forge = link_of(queue.target.repository) is not None
    if not queue.target.is_default and (has_forge or asks_for_approvals(queue)):
        # Owners are read from the default target.
        look(queue_for(find_target(queue.target.repository, None)), mirror)
    return tip


def observe(
    queue: Queue, mirror: Mirror, tip: str, seen_at: datetime, *, is_thorough: bool = False
) -> None:
    """Unless it is thorough, it seeks arrivals only among the commits that are new to the queue."""
    git = mirror.git
    last = "" if is_thorough else Queue.objects.values_list("tip", flat=True).get(pk=queue.pk)
    arrivals = {} if last == tip else _arrivals(queue, mirror, tip, since=last)
    unfitted = queue.entries.live().filter(state=State.VERIFYING).exclude(candidate__fits_tip=tip)
    obstacles = {}
    if unfitted.exclude(pk__in=arrivals).exists():
        layers = stacking.layers_of(queue)
        layers = {key: one for key, one in layers.items() if one.entry.pk not in arrivals}
        obstacles = stacking.obstacles(layers, mirror, TargetLayout.at(git, tip).layout, tip)
    unmoved = Queue.objects.filter(pk=queue.pk, tip=tip, window__isnull=False)
    # Most looks find nothing new, and need not plan the queue again.
    is_quiet = not (arrivals or obstacles)
    if is_quiet and unmoved.filter(remote_problem="").update(
        tip_seen_at=Greatest("tip_seen_at", seen_at)
    ):
        return
    known = unmoved.exists()
    layout = None if known else TargetLayout.at(git, tip)
    owners = layout.owners() if layout and queue.target.is_default else None
    with scheduling.changing(queue.pk) as queue:
        for entry in queue.entries.live().filter(pk__in=arrivals):
            _mark_landed(entry, arrivals[entry.pk])
        # A slow look must not undo what a later one saw.
        is_latest = queue.tip_seen_at is None or seen_at >= queue.tip_seen_at
        if is_latest and (layout or queue.tip == tip):
            if layout:
                _adopt(queue, layout)
            if owners:
                codeowners_import.follow(queue.target.repository, owners)
            if queue.remote_problem:
                queue.entries.live().update(not_before=None)
            queue.tip, queue.tip_seen_at, queue.remote_problem = tip, seen_at, ""
            queue.save()
            _drop_outdated(queue, obstacles)


def watch(queue_id: int) -> None:
    """The regular look at a queue with work in it, and the last one after that work ends."""
    queue = Queue.objects.select_related("target__repository").get(pk=queue_id)
    was_idle, problem = not queue.entries.live().exists(), ""
    try:
        mirror = mirror_of(queue.target.repository)
        look(queue, mirror, is_thorough=True)
        _tidy(queue, mirror)
        staging_branches.tidy(queue, mirror)
    except (RemoteUnavailable, GitError) as error:
        problem = printable(str(error))
    with scheduling.changing(queue_id) as queue:
        refresh_waiting(queue)
        stalls.note(queue)
        queue.remote_problem, pause = problem, IDLE_LOOK_EVERY if was_idle else LOOK_EVERY
        is_done = (was_idle and not problem) or queue.target.repository.removed_at
        queue.look_due_at = None if is_done else clock.now() + pause
        queue.save()


def candidate_ref(queue: Queue, entry_id: int, fence: int) -> str:
    return f"{queue.ref_prefix}{entry_id}-{fence}"


def _drop_outdated(queue: Queue, obstacles: Mapping[int, str | None]) -> None:
    outdated = {key: obstacle for key, obstacle in obstacles.items() if obstacle}
    if fitting := obstacles.keys() - outdated.keys():
        Candidate.objects.filter(pk__in=fitting).update(fits_tip=queue.tip)
    for entry in queue.entries.filter(state=State.VERIFYING, candidate__in=outdated):
        transitions.overtake(entry, outdated[entry.candidate_id or 0])


def _mark_landed(entry: Entry, commit: str) -> None:
    entry.landed_sha = commit
    entry.candidate = entry.candidates.filter(sha=commit).last()
    allocations = entry.candidate.allocations if entry.candidate else []
    how: dict[str, Any] = (
        {} if entry.candidate else {"message": "Its commit reached the target by another way."}
    )
    if entry.candidate and entry.candidate.tested_sha:
        how["tested"] = entry.candidate.tested_sha
    transitions.end(
        entry, State.LANDED, None, SERVICE, commit=commit, allocations=allocations, **how
    )


def _arrivals(queue: Queue, mirror: Mirror, tip: str, *, since: str) -> dict[int, str]:
    """By live entry that is on the target, the commit with which it came."""
    # Where the forge makes the commit, the step that asked for it must hold it against the tested.
    is_merging = Q(state=State.LANDING, candidate__offered_sha__gt="")
    git, live = mirror.git, queue.entries.live().exclude(is_merging)
    rows = live.values_list("pk", "head_sha", "candidate__sha")
    if since and mirror.holds(since):
        present = set(git.text("rev-list", f"{since}..{tip}").split())
        commits = list(rows.filter(Q(head_sha__in=present) | Q(candidate__sha__in=present)))
    else:
        commits = list(rows)
        present = git.reachable({sha for _pk, *pair in commits for sha in pair if sha}, tip=tip)
    return {
        pk: candidate if candidate in present else _arrival(git, head, tip)
        for pk, head, candidate in commits
        if present & {head, candidate}
    }


def _arrival(git: Git, head: str, tip: str) -> str:
    """The first commit of the target's own line that contains `head`."""
    span = f"{head}..{tip}"
    descendants = set(git.text("rev-list", "--ancestry-path", span).split())
    mainline = git.text("rev-list", "--first-parent", "--parents", span).splitlines()
    for commit, first_parent, *_others in (f"{line} -".split() for line in reversed(mainline)):
        if commit in descendants:
            return head if first_parent == head else commit
    return head


def _adopt(queue: Queue, found: TargetLayout) -> None:
    queue.config_problem, queue.window = found.problem, found.layout.config.queue.room
    if not found.problem or queue.approval_policy is None:
        queue.approval_policy = found.layout.config.approvals.model_dump(exclude_defaults=True)
        queue.namespaces = found.namespaces
        queue.forge_policy = found.layout.config.queue.forge_policy()
    if queue.layout_digest == found.digest:
        return
    queue.layout_digest, queue.lanes = found.digest, found.layout.all_lanes
    transitions.note_queue(queue, "configured", lanes=queue.lanes)
    for entry in queue.entries.live():
        old_lanes = entry.lanes
        entry.lanes, entry.namespaces = (
            found.layout.lanes(entry.paths),
            found.layout.concerned(entry.paths),
        )
        entry.save(update_fields=["lanes", "namespaces"])
        if entry.lanes != old_lanes:
            transitions.note(entry, "lanes_changed", lanes=entry.lanes)


def _tidy(queue: Queue, mirror: Mirror) -> None:
    # Listed before the entries are read, so a ref that is pushed meanwhile is never among these.
    refs = mirror.list_refs(f"{queue.ref_prefix}*")
    for pk, fence, ref in queue.entries.live().values_list("pk", "fence", "candidate__ref"):
        refs.pop(ref, None)
        refs.pop(candidate_ref(queue, pk, fence), None)
    own = {ref: (sha, "") for ref, sha in refs.items() if ref.startswith(queue.ref_prefix)}
    if own and not mirror.is_read_only:
        with suppress(RemoteUnavailable):
            mirror.push(own)
    retention.unpin_ended(queue.target.repository, mirror)
