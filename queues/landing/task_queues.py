"""Tell the workers that something is due. A task may be lost or repeated: the tick makes up."""

import logging

from celery import current_app
from django.db import transaction

from queues.states import Step
from registry import forge_links

logger = logging.getLogger(__name__)

# Celery queues. With three, neither long tests nor a remote that hangs holds up a landing.
CONTROL, STAGING, VERIFYING = WORKER_QUEUES = ("control", "staging", "verifying")


def enqueue_step(entry_id: int, due: Step) -> None:
    if due is Step.VERIFY:
        return enqueue_verification()
    return _after_commit("take_step", [entry_id, due.value], STAGING)


def enqueue_verification() -> None:
    """It names no entry: whose turn it is depends on what runs by the time a worker is free."""
    _after_commit("verify_next", [], VERIFYING)


def enqueue_target_verification(queue_id: int) -> None:
    _after_commit("verify_target", [queue_id], VERIFYING)


def enqueue_examination(queue_id: int) -> None:
    _after_commit("examine", [queue_id], VERIFYING)


def enqueue_check(queue_id: int) -> None:
    _after_commit("look_at_target", [queue_id], CONTROL)


def poll_soon(repository_id: int) -> None:
    """The next tick has it polled, so that many calls make one poll."""
    transaction.on_commit(lambda: forge_links.poll_soon(repository_id), robust=True)


def enqueue_poll(link_id: int) -> None:
    _after_commit("poll_forge", [link_id], CONTROL)


def send(task: str, arguments: list[int | str], queue: str) -> None:
    try:
        current_app.send_task(f"queues.tasks.{task}", arguments, queue=queue, retry=False)
    except Exception as error:  # each broker has errors of its own
        logger.warning("The broker did not take a task, so the next tick repeats it: %s", error)


def _after_commit(task: str, arguments: list[int | str], queue: str) -> None:
    transaction.on_commit(lambda: send(task, arguments, queue))
