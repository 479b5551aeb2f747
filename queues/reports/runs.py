"""The runs that a repository's entries have been labelled with."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Count, Max, Min, Q

from queues.models import Entry
from queues.states import LIVE, State
from registry.models import Repository


def runs_of(repository: Repository) -> list[Mapping[str, Any]]:
    """The latest first."""
    labelled = Entry.objects.filter(queue__target__repository=repository).exclude(run="")
    runs = labelled.values("run").annotate(
        began_at=Min("submitted_at"),
        last_at=Max("submitted_at"),
        submitted=Count("pk"),
        landed=Count("pk", filter=Q(state=State.LANDED, outcome__rewound_at=None)),
        rejected=Count("pk", filter=Q(state=State.REJECTED)),
        live=Count("pk", filter=Q(state__in=LIVE)),
    )
    return list(runs.order_by("-last_at"))
