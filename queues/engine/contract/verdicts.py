"""What can be said of one field of a contract."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from queues.engine.findings import Finding, Severity, printable, reject_or_wait

UNRUNNABLE = "unrunnable_test"


class Status(StrEnum):
    # Before there is a change to judge.
    ENFORCED = "enforced"
    INFORMATIONAL = "informational"
    # Of a change.
    PASSED = "passed"
    FAILED = "failed"
    # Either way: nothing checks it.
    UNMEASURED = "unmeasured"


@dataclass(frozen=True)
class Verdict:
    field: str
    status: Status
    detail: str
    # Set if it keeps the change from landing.
    fault: Finding | None = None

    @classmethod
    def failed(cls, field: str, fault: Finding) -> "Verdict":
        return cls(field, Status.FAILED, fault.message, fault)

    def as_dict(self) -> dict[str, str]:
        return {name: printable(getattr(self, name)) for name in ("field", "status", "detail")}


def findings_of(verdicts: Sequence[Verdict]) -> list[Finding]:
    return [
        verdict.fault
        or Finding("unmeasured", f"{verdict.field}: {verdict.detail}", severity=Severity.WARNING)
        for verdict in verdicts
        if verdict.fault or verdict.status is Status.UNMEASURED
    ]


def enforce(verdicts: Sequence[Verdict]) -> None:
    """A test that cannot run is nothing that the author could mend, so the entry waits for it."""
    faults = [verdict.fault for verdict in verdicts if verdict.fault]
    reject_or_wait(faults, waiting_code=UNRUNNABLE)
