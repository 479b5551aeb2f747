"""Whether beat and the workers are alive."""

from datetime import timedelta

from django.db.models.functions import Now

from accounts import clock
from queues.landing.task_queues import WORKER_QUEUES
from queues.models import Pulse

BEAT = "beat"
PARTS = (BEAT, *WORKER_QUEUES)
PULSE_EVERY_SECONDS = 5
_SILENT_AFTER = timedelta(seconds=20)


def pulse(*names: str) -> None:
    now = clock.now()
    rows = [Pulse(name, now) for name in sorted(names)]
    Pulse.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["name"], update_fields=["at"]
    )


def silent_parts() -> list[str]:
    alive = set(Pulse.objects.filter(at__gt=Now() - _SILENT_AFTER).values_list("name", flat=True))
    return [name for name in PARTS if name not in alive]
