"""What all attempts of one loop share: its options, its client, and how it waits out an outage."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from factoryops.cli.checkout.local import Checkout
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from registry.remotes.git import GitError

Result = TypeVar("Result")

_PAUSES = (1, 2, 4, 8, 15, 30, 30, 30)


class Stopped(Exception):
    """The loop has been asked to stop."""


@dataclass(frozen=True)
class Fleet:
    api: Api
    repository: str
    target: str
    checkout: Checkout
    remote: str
    # Holds the worktrees, the logs, and what a later loop needs to carry on.
    folder: Path
    command: Sequence[str]
    tries: int
    ttl: float
    tell: Callable[[str], None]
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def target_name(self) -> str:
        return f"{self.remote}/{self.target}"

    def patiently(self, call: Callable[[], Result]) -> Result:
        """Wait for the server however long it takes, and for the remote two minutes.

        git does not tell an outage from a missing right, which no wait would mend.
        """
        failures = 0
        while True:
            try:
                return call()
            except (CannotRun, GitError) as error:
                if not (error.retryable if isinstance(error, CannotRun) else _PAUSES[failures:]):
                    raise
                if not failures:
                    self.tell(f"Trying again after this: {error}")
            if self.stopping.wait(_PAUSES[min(failures, len(_PAUSES) - 1)]):
                raise Stopped
            failures += 1
