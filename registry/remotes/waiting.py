"""Mark the time that a task spends waiting for a remote, in which a worker may run another."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Protocol


class Slot(Protocol):
    @property
    def count(self) -> int:
        """How many slots its worker has."""

    def lending(self) -> AbstractContextManager[None]:
        """If this takes long, another task may take the slot. This one then goes on without."""

    def acquire(self) -> None:
        """Wait for a slot, unless the task still has its own."""


# Each thread of a worker sets its own.
current_slot: ContextVar[Slot | None] = ContextVar("current_slot", default=None)


def waiting_for_remote() -> AbstractContextManager[None]:
    slot = current_slot.get()
    return slot.lending() if slot else nullcontext()


def regain_slot() -> None:
    """Call it before heavy work, holding no lock."""
    if slot := current_slot.get():
        slot.acquire()
