"""/metrics, for Prometheus. All but the requests are read from the database at each scrape."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from rest_framework.request import Request
from rest_framework.views import APIView

from accounts import clock
from accounts.actors import Actor
from accounts.models import Token
from accounts.web.request_log import View
from queues.models import Entry, Queue
from queues.services import health
from queues.states import ENDED, LIVE
from registry.models import Finding
from workitems.models import WorkItem

_REQUESTS = Histogram(
    "factoryops_request_seconds",
    "Requests that this machine has answered, long polls among them.",
    ["status"],
    buckets=(0.01, 0.05, 0.25, 1, 5, 30),
    registry=None,
)
_QUEUE = ("repository", "target")


def middleware(respond: View) -> View:
    def timed(request: HttpRequest) -> HttpResponse:
        started = time.monotonic()
        response = respond(request)
        _REQUESTS.labels(response.status_code).observe(time.monotonic() - started)
        return response

    return timed


class _Facts(Collector):
    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def collect(self) -> Iterator[Metric]:
        silent = health.silent_parts()
        alive = [(part, part not in silent) for part in health.PARTS]
        yield _gauge("alive", "1 if it has shown life lately.", ["part"], alive)
        yield from self._queues()
        items = self._actor.visible(WorkItem.objects.all(), "repository__name")
        counted = items.values_list("repository__name", "state").annotate(Count("pk"))
        yield _gauge("work_items", "Work items.", ["repository", "state"], counted)
        findings = Finding.objects.filter(state=Finding.State.OPEN)
        found = self._actor.visible(findings, "repository__name").values_list("severity")
        meaning = "Open findings of the rot sweep."
        yield _gauge("rot_findings", meaning, ["severity"], found.annotate(Count("pk")))

    def _queues(self) -> Iterator[Metric]:
        queues = Queue.objects.filter(target__repository__removed_at=None)
        rows = self._actor.visible(queues, "target__repository__name").annotate(
            paused=Count("pauses", filter=Q(pauses__has_begun=True))
        )
        facts = list(rows.select_related("target__repository"))
        names = {queue.pk: (queue.repository_name, queue.target.branch) for queue in facts}
        entries = Entry.objects.filter(queue__in=names)
        by_state = entries.values_list("queue", "state").annotate(Count("pk"))
        counts = {(queue, state): count for queue, state, count in by_state}

        def in_states(states: Iterable[str]) -> Iterator[tuple[Any, ...]]:
            for state in sorted(states):
                yield from ((*names[pk], state, counts.get((pk, state), 0)) for pk in names)

        yield _gauge("entries", "Live entries.", [*_QUEUE, "state"], in_states(LIVE))
        ended = CounterMetricFamily("factoryops_ended", "Ended entries.", labels=[*_QUEUE, "state"])
        yield _filled(ended, in_states(ENDED))
        oldest = entries.live().values_list("queue").annotate(Min("submitted_at"))
        now, since = clock.now(), dict(oldest)
        ages = [(*names[pk], (now - since.get(pk, now)).total_seconds()) for pk in names]
        yield _gauge("oldest_entry_seconds", "The age of the oldest live entry.", _QUEUE, ages)
        pauses = [(*names[queue.pk], queue.paused) for queue in facts]
        yield _gauge("pauses", "Pauses of the queue or its lanes.", _QUEUE, pauses)
        stuck = [
            (
                *names[queue.pk],
                bool(queue.stalled_at or queue.remote_problem or queue.config_problem),
            )
            for queue in facts
        ]
        yield _gauge("stuck", "1 if it has stalled, or its remote or config fails.", _QUEUE, stuck)


def _gauge(
    name: str, meaning: str, labels: Iterable[str], rows: Iterable[tuple[Any, ...]]
) -> Metric:
    return _filled(GaugeMetricFamily(f"factoryops_{name}", meaning, labels=list(labels)), rows)


def _filled(
    family: GaugeMetricFamily | CounterMetricFamily, rows: Iterable[tuple[Any, ...]]
) -> Metric:
    """Each row is its labels, and then its value."""
    for *labels, value in rows:
        family.add_metric(list(map(str, labels)), float(value))
    return family


class MetricsView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # A scraper need not accept JSON.
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        assert isinstance(request.auth, Token)
        registry = CollectorRegistry()
        registry.register(_Facts(Actor.of_token(request.auth)))
        registry.register(_REQUESTS)
        return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
