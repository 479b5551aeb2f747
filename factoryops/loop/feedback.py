"""What the command is told of the last failure, in the file that FACTORYOPS_FEEDBACK names."""

from collections.abc import Sequence
from typing import Any, TypedDict

from factoryops.sdk import Api
from factoryops.sdk.work_items import Claim
from queues.engine.findings import Finding


class LogEnd(TypedDict):
    title: str
    output: str


class Feedback(TypedDict):
    # None unless the queue has seen the work.
    entry: int | None
    # code, message and hint.
    reason: dict[str, str]
    findings: Sequence[Any]
    logs: Sequence[LogEnd]


def of_findings(findings: Sequence[Finding], logs: Sequence[LogEnd] = ()) -> Feedback:
    told = [finding.as_dict() for finding in findings]
    return {"entry": None, "reason": _reason(told[0]), "findings": told, "logs": logs}


def from_server(api: Api, claim: Claim) -> Feedback | None:
    """Why the item's last entry did not land, or why it was undone."""
    entries = api.entries.page(work_item=claim["work_item"], limit=1)["results"]
    for entry in entries:
        if entry["reason"] and entry["state"] != "landed":
            return {
                "entry": entry["id"],
                "reason": _reason(entry["reason"]),
                "findings": entry["findings"],
                "logs": [
                    {"title": log["title"], "output": log["output"]}
                    for log in api.entries.failures(entry["id"])
                ],
            }
    if rejection := (claim["previous"] or {}).get("rejection"):
        return {"entry": None, "reason": _reason(rejection), "findings": [], "logs": []}
    return None


def _reason(told: Any) -> dict[str, str]:
    return {name: told.get(name, "") for name in ("code", "message", "hint")}
