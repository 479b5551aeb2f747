"""The Celery app. A message only says that something may be due, so none is a loss."""

import logging
import os
import sys
import threading
from datetime import UTC, datetime
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from factoryops import broker_tls

logger = logging.getLogger(__name__)

TICK_SECONDS = 2
_EVERY_SECONDS = {
    "queues.tasks.tick": TICK_SECONDS,
    "queues.tasks.expire": TICK_SECONDS,
    "queues.tasks.notify": 5,
    "queues.tasks.tidy": 3600,
    # These only ask whether a sweep is due, so no restart of beat puts one off.
    "registry.tasks.sweep_rot": 10,
    "registry.tasks.sweep_retirement": 10,
}

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "factoryops.settings")
# Django's checks load every page and route, which a worker has no use for.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
# Celery lets these override its config, and in a user's shell they mean their own broker.
for _name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
    os.environ.pop(f"CELERY_{_name}", None)


def _broker() -> dict[str, Any]:
    if url := settings.FACTORYOPS_BROKER_URL:
        options = broker_tls.celery_options(url, settings.FACTORYOPS_BROKER_CA_FILE)
        return options | {"worker_prefetch_multiplier": 1}
    folder = str(settings.FACTORYOPS_HOME / "broker")
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), folder)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "factoryops.broker:Transport",
        "broker_transport_options": {**folders, "polling_interval": 0.05},
        # With a limit, a full worker on this transport sleeps for two seconds at a time.
        "worker_prefetch_multiplier": 0,
    }


app = Celery("factoryops", include=["queues.tasks", "registry.tasks"])
app.set_default()
app.conf.update(
    **_broker(),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue="control",
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_pool="factoryops.worker_pool:TaskPool",
    beat_schedule={
        task.rpartition(".")[2]: {
            "task": task,
            "schedule": every,
            "options": {"expires": 5 * every},
        }
        for task, every in _EVERY_SECONDS.items()
    },
    beat_scheduler="celery.beat:Scheduler",
    # Celery would reconnect for each task, which costs more than most of them do.
    CELERY_DB_REUSE_MAX=sys.maxsize,
)
# The first tick resumes the queues and shows that beat is alive, so it is due at once.
app.conf.beat_schedule["tick"]["last_run_at"] = datetime.fromtimestamp(0, UTC)


@signals.celeryd_init.connect
def _log_warnings(**_details: Any) -> None:
    logging.captureWarnings(True)


@signals.task_prerun.connect
def _check_connection(**_details: Any) -> None:
    close_old_connections()


@signals.worker_ready.connect
def _start_threads(**_details: Any) -> None:
    from queues.services import retention

    retention.keep_disk_tidy()
    threading.Thread(target=_pulse, args=list(app.amqp.queues.consume_from), daemon=True).start()


@signals.worker_shutting_down.connect
def _hand_back_work(**_details: Any) -> None:
    from queues.landing import claims

    claims.shutting_down.set()


def _pulse(*queue_names: str) -> None:
    """From a thread of its own, since a worker whose slots are all busy is alive all the same."""
    from queues.landing import claims
    from queues.services import health

    while True:
        try:
            health.pulse(*queue_names)
        except DatabaseError as error:
            logger.warning("The database did not answer: %s", error)
            connection.close()
        if claims.shutting_down.wait(health.PULSE_EVERY_SECONDS):
            return
