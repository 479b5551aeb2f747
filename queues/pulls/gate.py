"""The answers that submitting and landing need from the forge. Entry points pass this down."""

from collections.abc import Callable
from functools import partial

from accounts.errors import Conflict, Refusal
from queues.engine.config import QueueConfig
from queues.landing.job import Job
from queues.landing.outcomes import Outcome
from queues.models import Entry, PullRequest, Queue, own_heads
from queues.pulls import merging, syncing
from queues.pulls.branch_rules import NEEDS_PULL, Mergeability
from registry.connections import forge_of, link_of
from registry.remotes.forges.types import Pull


class PullRequestGate:
    def prepare_binding(
        self, queue: Queue, config: QueueConfig, pull: Pull | None, head: str
    ) -> Callable[[Entry], None] | None:
        if (link := link_of(queue.target.repository)) is None:
            return None
        if pull and pull.head not in own_heads(queue.pk, head):
            message = f"The pull request #{pull.number} is at {pull.head[:10]}, not at {head[:10]}."
            raise Conflict(message, "Submit its newest commit.", code="stale_commit")
        forge = forge_of(link)
        mergeability = Mergeability.read(
            forge, forge.rules(queue.target.branch), config, pull, head
        )
        if mergeability.lacks_pull(config):
            raise Refusal(NEEDS_PULL.message, NEEDS_PULL.hint, code=NEEDS_PULL.code)
        return partial(_bind, mergeability)

    def prepare_clearance(self, entry: Entry) -> Callable[[Entry], bool]:
        snapshot = syncing.read_forge(entry)
        return lambda locked: snapshot is None or syncing.may_land(locked, snapshot)

    def merge(self, job: Job) -> Outcome:
        return merging.land(job)


def _bind(mergeability: Mergeability, entry: Entry) -> None:
    if (pull := mergeability.pull) and entry.pull is None:
        repository = entry.queue.target.repository
        row, _is_new = PullRequest.objects.get_or_create(repository=repository, number=pull.number)
        syncing.count_request(row, refusal=None, is_held_by_label=False, cancelled_by="")
        syncing.remember(row, pull)
        syncing.store(entry, pull=row)
    syncing.apply_rules(entry, mergeability)
