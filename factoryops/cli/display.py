"""How the API's answers look in a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from factoryops.cli.output import console, print_findings, print_verdicts, say
from factoryops.client import Json
from queues.engine.findings import printable

_STATE_STYLES = {
    "landed": "green",
    "would_land": "green",
    "rejected": "red",
    "waiting": "yellow",
    "blocked": "yellow",
}


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        drawn.add_row(
            *(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row)
        )
    return drawn


def entries_table(entries: Iterable[Json]) -> Table:
    rows = (
        (
            *(entry["id"], entry["repository"], entry["branch"]),
            Text(_state_of(entry), _STATE_STYLES.get(entry["state"], "")),
            *(", ".join(entry["lanes"]), note_on(entry)),
        )
        for entry in entries
    )
    return table(["Entry", "Repository", "Branch", "State", "Lanes", "Note"], rows)


def note_on(entry: Json) -> str:
    if entry["reason"] and entry["reason"]["code"] != entry["state"]:
        return str(entry["reason"]["code"])
    if entry["state"] == "queued" and entry["position"]:
        return f"position {entry['position']}"
    return ", ".join(map(_move, entry["allocations"]))


def print_progress(entry: Json) -> None:
    state = (_state_of(entry), _STATE_STYLES.get(entry["state"], "bold"))
    note = note_on(entry)
    say(f"Entry {entry['id']} ({entry['branch']}): ", state, f" ({note})" if note else "")


def print_entry(entry: Json) -> None:
    print_progress(entry)
    if pull := entry.get("pull_request"):
        say(f"Pull request #{pull['number']}: {pull['url']}")
    for check in entry.get("checks", ()):
        say(f"Check {check['name']}: {check['outcome']}. {check['url']}".strip())
    for item in entry["allocations"] if entry["state"] == "would_land" else ():
        say(f"{item['old']} would land as {item['new']}.")
    if entry["landed_sha"]:
        say(f"It is on {entry['target']} as {entry['landed_sha'][:10]}.")
    reason = entry["reason"]
    print_findings(f for f in entry["findings"] if not reason or f["message"] != reason["message"])
    print_verdicts(verdict for verdict in entry["verdicts"] if verdict["status"] != "failed")
    for proof in entry["proofs"]:
        say(
            f"Proof of {proof['namespace']}: {proof['status'].replace('_', ' ')}. {proof['detail']}"
        )
    if reason:
        severity = "error" if entry["state"] == "rejected" else "warning"
        print_findings([{**reason, "severity": severity}])


def items_table(items: Iterable[Json]) -> Table:
    rows = (
        (
            *(item["id"], item["repository"], item["task_id"]),
            Text(item["state"], _STATE_STYLES.get(item["state"], "")),
            *(_holder_of(item), item["contract"]["intent"][:60]),
        )
        for item in items
    )
    return table(["Item", "Repository", "Task", "State", "Holder", "Intent"], rows)


def print_item(item: Json) -> None:
    state = (item["state"], _STATE_STYLES.get(item["state"], "bold"))
    say(f"Item {item['id']} ({item['task_id']}, revision {item['task_revision']}): ", state)
    if item["state"] == "draft" and item["intent"] is None:
        say(f"It is not dispatched. Run `factoryops work dispatch {item['id']}`.")
    if lease := item["lease"]:
        say(f"Leased to {lease['holder']} with fence {lease['fence']}, {until(lease)}.")
    if kept := item.get("kept"):
        say(f"It stays with {kept['author']} {until(kept)}.")
    if needs := item["prerequisites"]:
        say("Prerequisites: ", ", ".join(f"{one['task_id']} ({one['state']})" for one in needs))
    print_verdicts(item["assessment"])
    if item["reason"]:
        print_findings([{**item["reason"], "severity": "warning"}])


def print_report(report: Json) -> None:
    counts = ["landed", "rejected", "renumbered", "verifications", "live"]
    counts += ["would_land"] * bool(report["would_land"])
    say(
        (report["repository"], "bold"), ": ", ", ".join(f"{report[name]} {name}" for name in counts)
    )
    namespaces = report["namespaces"].items()
    waits = [
        (
            name,
            one["landed"],
            *map(_seconds, _figures(one["waits"]) + _figures(one["landing_times"])),
        )
        for name, one in namespaces
    ]
    numbers = [
        (name, item["entry"], item["branch"], item["old"], item["new"])
        for name, one in namespaces
        for item in one["allocations"]
    ]
    rejections = [(r["entry"], r["branch"], r["code"], r["message"]) for r in report["rejections"]]
    overrides = [
        (
            o["entry"],
            o["branch"],
            ", ".join(["emergency"] * o["emergency"] + o["waived"]),
            o["reason"],
        )
        for o in report["overrides"]
    ]
    for headings, rows in (
        (["Namespace", "Landed", "Median wait", "Longest", "Median to land", "Longest"], waits),
        (["Namespace", "Entry", "Branch", "As written", "Landed as"], numbers),
        (["Entry", "Branch", "Rejected for", "Why"], rejections),
        (["Entry", "Branch", "Override", "By whom, and why"], overrides),
    ):
        if rows:
            console().print("", table(headings, rows), sep="")
    for name, one in namespaces:
        if one["unproved"]:
            told = ", ".join(
                f"{n} {status.replace('_', ' ')}" for status, n in one["proofs"].items()
            )
            say((f"Proofs of {name}: {told}. ", "yellow"), one["unproved"])


def until(row: Json) -> str:
    return f"until {row['expires_at'][:19].replace('T', ' ')} UTC"


def _holder_of(item: Json) -> str:
    if kept := item.get("kept"):
        return f"kept for {kept['author']} {until(kept)}"
    return str(item["lease"]["holder"]) if item["lease"] else ""


def _state_of(entry: Json) -> str:
    in_shadow = {"would_land": "would land", "rejected": "would be rejected"}
    return str(
        in_shadow.get(entry["state"], entry["state"]) if entry.get("shadow") else entry["state"]
    )


def _move(allocation: Json) -> str:
    old, new = allocation["old"], allocation["new"]
    return str(new) if old == new else f"{old} -> {new}"


def _figures(waits: Json) -> list[float | None]:
    return [waits["median_seconds"], waits["longest_seconds"]]


def _seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f} s"
