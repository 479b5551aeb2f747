"""What stops a landing through no fault of the branch, nor of any config."""

from queues.engine.findings import Fault, Finding


class Blocked(Fault):
    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(Finding(code, message, hint))


class Overtaken(Exception):
    """Someone else has moved the target, so the branch is tried again."""
