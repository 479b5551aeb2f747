"""Read entries and queues."""

from django.db.models import QuerySet

from accounts import clock, long_polls
from accounts.actors import Actor
from accounts.errors import NotFound
from accounts.queries import compiled_once
from queues.engine.proof.result import ProofStatus
from queues.landing import scheduling
from queues.models import Entry, Queue

LONGEST_WAIT_SECONDS = long_polls.LONGEST_SECONDS
_LANDINGS_SEARCHED_FOR_PROOFS = 500


def visible_entries(actor: Actor) -> QuerySet[Entry]:
    return actor.visible(Entry.objects.for_display(), "queue__target__repository__name")


def find_entry(actor: Actor, entry_id: int) -> Entry:
    for entry in _for_display(entry_id):
        if actor.reaches(entry.queue.repository_name):
            return entry
    raise NotFound(f"There is no entry {entry_id}.", "Run `factoryops status`.")


@compiled_once
def _for_display(entry_id: int) -> QuerySet[Entry]:
    return Entry.objects.for_display().filter(pk=entry_id)


def await_end(entry: Entry, seconds: float) -> None:
    long_polls.until(lambda: not Entry.objects.live().filter(pk=entry.pk).exists(), seconds)


def positions(queue: Queue) -> dict[int, int | None]:
    """By live entry, in the queue's order. 1 is the head of its lanes; one that waits has None."""
    decisions = scheduling.decide(queue, clock.now())
    return {entry_id: decision.position for entry_id, decision in decisions.items()}


def stopped_proofs(queue: Queue) -> list[dict[str, str]]:
    """The namespaces' latest proofs that did not run. A rejected entry's says nothing of that."""
    landed = queue.entries.landed().filter(candidate__proofs__0__isnull=False)
    newest_first = landed.order_by("-outcome__ended_at").values_list("candidate__proofs", flat=True)
    latest: dict[str, dict[str, str]] = {}
    for proofs in newest_first[:_LANDINGS_SEARCHED_FOR_PROOFS]:
        latest = {proof["namespace"]: proof for proof in proofs} | latest
    current = (latest[name] for name in queue.namespaces if name in latest)
    return [proof for proof in current if proof["status"] == ProofStatus.NOT_RUN]
