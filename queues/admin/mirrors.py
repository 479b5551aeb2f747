"""What the pages read from git. They ask the remote only for a commit that this machine lacks."""

from contextlib import suppress

from accounts.errors import TryLater
from queues.landing import tracking
from queues.landing.layouts import TargetLayout
from queues.models import Queue


def last_layout(queue: Queue) -> TargetLayout | None:
    """Of the target as the queue last saw it. None if that cannot be had."""
    if queue.tip and not queue.target.repository.removed_at:
        with suppress(TryLater), tracking.remote_of(queue) as mirror:
            if mirror.holds(queue.tip) or (
                not queue.remote_problem and mirror.obtain(queue.tip, ref=queue.target.ref)
            ):
                return TargetLayout.at(mirror.git, queue.tip)
    return None
