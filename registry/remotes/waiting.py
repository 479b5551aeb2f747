"""Mark the time that a thread spends waiting for a remote, which a worker may use otherwise."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# Each thread of a worker sets its own.
while_waiting: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar(
    "while_waiting", default=nullcontext
)


def waiting_for_remote() -> AbstractContextManager[None]:
    return while_waiting.get()()
