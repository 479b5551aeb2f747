"""What judging a contract needs to know of the target."""

from collections.abc import Sequence
from typing import Protocol

from queues.engine.config import Config
from workitems.scope import Numbered


class TargetRules(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def namespaces(self) -> Sequence[Numbered]: ...
