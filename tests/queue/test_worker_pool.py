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


def test_a_task_that_waits_for_a_remote_lends_its_slot_and_then_takes_its_turn():
    slots, answered, went_on = Slots(1, patience=0.001), threading.Event(), threading.Event()
    slots.acquire("stalled")

    def stall():
        with slots.lending("stalled"):
            answered.wait()
        went_on.set()

    threading.Thread(target=stall, daemon=True).start()
    assert acquired(slots, "healthy").wait(30)
    answered.set()

    assert not went_on.wait(0.1)
    slots.release("healthy")
    assert went_on.wait(30)
