"""Celery's entry points. Each is safe to run late, twice, at once or never."""

from celery import shared_task

from accounts import subscriptions
from accounts.web.idempotency import forget_old_answers
from queues import examinations
from queues.landing import monitoring, scheduling, target_check, worker
from queues.pulls import polling
from queues.pulls.gate import PullRequestGate
from queues.services import health, pauses
from queues.services.reservations import expire_reservations
from queues.services.retention import forget_old_logs
from queues.states import Step
from registry.webhooks import forget_old_deliveries
from workitems.services.leasing import expire_leases


@shared_task
def tick() -> None:
    health.pulse(health.BEAT)
    pauses.keep_time()
    scheduling.tick()
    polling.tick()


@shared_task
def expire() -> None:
    expire_reservations()
    expire_leases()


@shared_task
def take_step(entry_id: int, step: str) -> None:
    worker.take_step(entry_id, Step(step), PullRequestGate())


@shared_task
def verify_next() -> None:
    worker.verify_next(PullRequestGate())


@shared_task
def verify_target(queue_id: int) -> None:
    target_check.verify_target(queue_id)


@shared_task
def examine(queue_id: int) -> None:
    examinations.carry_out(queue_id)


@shared_task
def look_at_target(queue_id: int) -> None:
    monitoring.check_queue(queue_id)


@shared_task
def poll_forge(link_id: int) -> None:
    polling.poll(link_id)


@shared_task
def notify() -> None:
    subscriptions.deliver()


@shared_task
def tidy() -> None:
    forget_old_answers()
    forget_old_logs()
    forget_old_deliveries()
