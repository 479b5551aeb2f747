"""A worker's right to take one step of one entry.

A claim is renewed while the work goes on, and lapses if the worker dies. Each claim has a fence of
its own, so a worker that has been replaced, or whose work was called off, can write nothing.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts import clock
from accounts.queries import compiled_once
from queues.engine.sandbox.process import Stopped
from queues.landing import batches, scheduling, slots, transitions
from queues.models import Entry, EntryClaim, Queue
from queues.states import State, Step

logger = logging.getLogger(__name__)

LASTS = timedelta(seconds=settings.FACTORYOPS_CLAIM_SECONDS)
RENEW_EVERY_SECONDS = 1.0

# Set when this process is asked to shut down.
shutting_down = threading.Event()


class ClaimLost(Stopped):
    """The entry is no longer this worker's to change."""


@dataclass(frozen=True)
class Claim:
    # As it was when claimed.
    entry: Entry
    step: Step
    fence: int
    stop: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def writing(self) -> Iterator[Entry]:
        with self.holding() as entry:
            yield entry
            scheduling.advance(entry.queue)

    @contextmanager
    def holding(self) -> Iterator[Entry]:
        """For what cannot change any entry's turn, which saves planning the whole queue."""
        with transaction.atomic():
            queue = scheduling.lock(self.entry.queue_id)
            if not (held := _under_fence(self.entry.pk, self.fence)):
                raise ClaimLost
            entry = _of_queue(queue, held)
            yield entry

    def renew(self) -> bool:
        # Under the lock, or a renewal could revive a claim just as the planner hands it on.
        with transaction.atomic():
            scheduling.lock(self.entry.queue_id)
            held = EntryClaim.objects.filter(pk=self.entry.pk, fence=self.fence)
            return bool(held.update(expires_at=Now() + LASTS))

    @contextmanager
    def renewed(self) -> Iterator[None]:
        renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            self.stop.set()
            renewer.join()

    def _keep_renewing(self) -> None:
        renewed_at = running_at = time.monotonic()
        drain = max(settings.FACTORYOPS_DRAIN_SECONDS, RENEW_EVERY_SECONDS / 2)
        while not self.stop.wait(RENEW_EVERY_SECONDS):
            try:
                is_held = self.renew()
                renewed_at = time.monotonic()
            except DatabaseError as error:
                logger.warning("The claim on %s could not be renewed: %s", self.entry, error)
                connection.close()
                is_held = time.monotonic() - renewed_at < LASTS.total_seconds()
            if not shutting_down.is_set():
                running_at = time.monotonic()
            # A step that is under way at a shutdown has some time to finish.
            if not is_held or time.monotonic() - running_at > drain:
                self.stop.set()
        connection.close()


@transaction.atomic
def claim(entry_id: int, step: Step) -> Claim | None:
    """None unless that very step is due now, which makes a late or repeated task harmless.

    Where a batch begins with the entry, the claim is on the last one of that batch.
    """
    if not (found := _queue_if_live(entry_id)) or shutting_down.is_set():
        return None
    queue = scheduling.lock(found[0])
    decision = scheduling.advance(queue).get(entry_id)
    if decision is None or decision.step is not step:
        return None
    entry, now = _of_queue(queue, _to_claim(entry_id)), clock.now()
    free_slots = slots.free_for(queue.target.repository_id) if step is Step.VERIFY else 1
    if not (free_slots or entry.is_emergency):
        return None
    if decision.choice:
        is_pressing = entry.is_emergency or entry.reverts_id or decision.choice.bisects
        if not is_pressing and slots.is_kept_for_proofs(queue.pk):
            return None
        batch = decision.choice.take(free_slots)
        entry = _of_queue(queue, _to_claim(batch.entries[-1]))
        batches.begin(entry, batch, decision.choice.bisects)
    if entry.claim.expires_at is not None:
        transitions.note(entry, "resumed", message="The worker that had it fell silent.")
    row = entry.claim
    row.fence += 1
    row.expires_at, row.not_before, row.enqueued_at = now + LASTS, None, None
    row.save()
    if entry.state == State.QUEUED:
        entry.stacked_on_id = decision.stacked_on
        entry.placed_at = entry.placed_at or now
        entry.first_staged_at = entry.first_staged_at or now
        transitions.move(entry, State.STAGING)
    elif decision.choice:
        # The next batch is due for the next slot.
        scheduling.advance(queue)
    return Claim(entry, step, row.fence)


def _of_queue(queue: Queue, found: list[Entry]) -> Entry:
    (entry,) = found
    entry.queue = queue
    return entry


@compiled_once
def _queue_if_live(entry_id: int) -> QuerySet[Entry, int]:
    return Entry.objects.live().filter(pk=entry_id).values_list("queue", flat=True)


@compiled_once
def _to_claim(entry_id: int) -> QuerySet[Entry]:
    return Entry.objects.with_candidate().select_related("stacked_on").filter(pk=entry_id)


@compiled_once
def _under_fence(entry_id: int, fence: int) -> QuerySet[Entry]:
    return Entry.objects.with_candidate().filter(pk=entry_id, claim__fence=fence)
