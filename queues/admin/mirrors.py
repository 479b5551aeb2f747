"""What the pages read from git. They ask the remote only for a commit that this machine lacks."""

from contextlib import suppress
from functools import lru_cache

from accounts.errors import TryLater
from queues.engine.config import ConfigError
from queues.engine.pipeline import undoing
from queues.landing import tracking
from queues.landing.layouts import TargetLayout
from queues.models import Entry, Queue
from registry.remotes.git import Git
from registry.remotes.tree import Tree


def last_layout(queue: Queue) -> TargetLayout | None:
    """Of the target as the queue last saw it. None if that cannot be had."""
    if queue.tip and not queue.target.repository.removed_at:
        with suppress(TryLater), tracking.remote_of(queue) as mirror:
            if mirror.holds(queue.tip) or (
                not queue.remote_problem and mirror.obtain(queue.tip, ref=queue.target.ref)
            ):
                return TargetLayout.at(mirror.git, queue.tip)
    return None


def holds_only_migrations(entry: Entry) -> bool:
    """Of a landed entry. False if this machine's mirror cannot tell without fetching."""
    is_likely = entry.candidate is not None and entry.candidate.allocations
    if is_likely and not entry.queue.target.repository.removed_at:
        with suppress(TryLater, ConfigError), tracking.remote_of(entry.queue) as mirror:
            return mirror.holds(entry.landed_sha) and _keeps_all(mirror.git, entry.landed_sha)
    return False


# A queue's page asks of its last ten entries every few seconds.
@lru_cache(maxsize=1024)
def _keeps_all(git: Git, landed: str) -> bool:
    return undoing.keeps_all(Tree(git, landed))
