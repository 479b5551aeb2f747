"""The slots of a worker's pool."""

import threading

from factoryops.worker_pool import Slots


def acquired(slots, task):
    """An event that is set once the task has a slot."""
    has_slot = threading.Event()
    threading.Thread(target=lambda: (slots.acquire(task), has_slot.set()), daemon=True).start()
    return has_slot


def test_a_task_that_works_keeps_its_slot():
    slots = Slots(1, patience=0.001)
    slots.acquire("first")

    second = acquired(slots, "second")

    assert not second.wait(0.1)
    slots.release("first")
    assert second.wait(30)


def test_a_task_that_waits_for_a_remote_goes_on_without_its_slot_until_it_needs_one():
    slots = Slots(1, patience=0.001)
    slots.acquire("stalled")

    with slots.lending("stalled"):
        assert acquired(slots, "healthy").wait(30)
    with slots.lending("stalled"):
        pass
    regained = acquired(slots, "stalled")

    assert not regained.wait(0.1)
    slots.release("healthy")
    assert regained.wait(30)
