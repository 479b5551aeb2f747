"""What a proof of one namespace came to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from queues.engine.findings import Finding, printable


class ProofStatus(StrEnum):
    PASSED = "passed"
    # Part of it passed, and the detail says which part could not run.
    WEAKER = "weaker"
    NOT_RUN = "not_run"
    FAILED = "failed"


@dataclass(frozen=True)
class Proof:
    namespace: str
    status: ProofStatus
    detail: str
    findings: Sequence[Finding] = ()

    def as_dict(self) -> dict[str, str]:
        return {name: printable(getattr(self, name)) for name in ("namespace", "status", "detail")}
