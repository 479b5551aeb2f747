"""How the API's answers look in a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from factoryops.cli.output import (
    console,
    point_to_explanations,
    print_findings,
    print_verdicts,
    say,
)
from factoryops.sdk.entries import Allocation, Entry
from factoryops.sdk.queues import Durations, Queue, Report
from factoryops.sdk.work_items import Overlap, WorkItem
from queues.engine.findings import printable, with_markers

_STATE_STYLES = {
    "landed": "green",
    "would_land": "green",
    "rejected": "red",
    "waiting": "yellow",
    "blocked": "yellow",
}


def day(time: str | None) -> str:
    return time[:10] if time else "-"


def minute(time: str) -> str:
    return f"{time[:16].replace('T', ' ')} UTC"


def until(time: str) -> str:
    return f"until {time[:19].replace('T', ' ')} UTC"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    console().print(table(headings, rows))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        drawn.add_row(
            *(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row)
        )
    return drawn


def entries_table(entries: Iterable[Entry]) -> Table:
    rows = (
        (
            *(entry["id"], entry["repository"], entry["branch"]),
            Text(_state_of(entry), _STATE_STYLES.get(entry["state"], "")),
            *(", ".join(entry["lanes"]), note_on(entry)),
        )
        for entry in entries
    )
    return table(["Entry", "Repository", "Branch", "State", "Lanes", "Note"], rows)


def note_on(entry: Entry) -> str:
    if entry["reason"] and entry["reason"]["code"] != entry["state"]:
        return entry["reason"]["code"]
    if not (entry.get("fetched", True) or entry["ended_at"]):
        return "fetching"
    if entry["state"] == "queued" and entry["position"]:
        return f"position {entry['position']}"
    notes = list(map(_renumbering, entry["allocations"]))
    if entry["state"] == "verifying" and (batch := entry.get("batch")):
        is_bisected = batch["is_bisection"] or batch["outcome"] == "failed"
        notes.append("bisecting" if is_bisected else f"in a batch of {len(batch['entries'])}")
    return ", ".join(notes)


def print_progress(entry: Entry) -> None:
    state = (_state_of(entry), _STATE_STYLES.get(entry["state"], "bold"))
    note = note_on(entry)
    say(f"Entry {entry['id']} ({entry['branch']}): ", state, f" ({note})" if note else "")


def print_diffs(entry: Entry) -> None:
    """Of each file that was merged beyond git, and each hunk that is left."""
    shown = [found for found in entry["findings"] if "diff" in found or found.get("hunks")]
    for finding in shown:
        rung = f"merged by the {finding['rung']} rung" if "rung" in finding else "conflicts"
        say((finding["path"], "bold"), f": {rung}")
        for line in finding.get("diff", "").splitlines():
            say((line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")))
        for hunk in finding.get("hunks", ()):
            say((f"At line {hunk['line']} of the branch:", "cyan"))
            say(with_markers(hunk))
        if finding.get("truncated"):
            say(("The rest is too long to show.", "dim"))
    if not shown:
        say("No file was merged beyond git, and no lines conflict.")


def print_entry(entry: Entry) -> None:
    print_progress(entry)
    if pull := entry.get("pull_request"):
        say(f"Pull request #{pull['number']}: {pull['url']}")
    for check in entry.get("checks", ()):
        say(f"Check {check['name']}: {check['outcome']}. {check['url']}".strip())
    for item in entry["allocations"] if entry["state"] == "would_land" else ():
        say(f"{item['old']} would land as {item['new']}.")
    if earlier := entry.get("previous_attempt"):
        say(f"The attempt before it was entry {earlier}.")
    if later := entry.get("next_attempt"):
        say(f"The next attempt is entry {later}.")
    if revert := entry.get("revert"):
        say(f"It reverts entry {entry['reverts']}. {revert['note']}".strip())
    if undoing := entry.get("reverted_by"):
        say(f"Its revert is entry {undoing}.")
    if entry["landed_sha"] and not entry.get("rewound_at"):
        say(f"It is on {entry['target']} as {entry['landed_sha'][:10]}.")
    reason = entry["reason"]
    print_findings(f for f in entry["findings"] if not reason or f["message"] != reason["message"])
    if any("diff" in finding or finding.get("hunks") for finding in entry["findings"]):
        say(f"`factoryops status {entry['id']} --diff` shows the lines.")
    print_verdicts(verdict for verdict in entry["verdicts"] if verdict["status"] != "failed")
    for proof in entry["proofs"]:
        say(
            f"Proof of {proof['namespace']}: {proof['status'].replace('_', ' ')}. {proof['detail']}"
        )
    if reason:
        severity = "error" if entry["state"] == "rejected" else "warning"
        print_findings([{**reason, "severity": severity}])


def print_trouble(queue: Queue) -> None:
    name = (f"{queue['repository']} {queue['target']}: ", "yellow")
    for verb, pauses in (("is", queue["pauses"]), ("will be", queue.get("scheduled_pauses", []))):
        for paused in pauses:
            what = f"lane {paused['lane']} {verb}" if paused["lane"] else verb.removeprefix("is")
            when = f" (pause {paused['id']}, {paused['when']})" if paused.get("when") else ""
            say(name, f"{what} paused by {paused['paused_by']}: {paused['reason']}{when}".lstrip())
    for problem in filter(None, (queue["remote_problem"], queue["config_problem"])):
        say(name, problem)


def items_table(items: Iterable[WorkItem]) -> Table:
    rows = (
        (
            *(item["id"], item["repository"], item["task_id"]),
            Text(item["state"], _STATE_STYLES.get(item["state"], "")),
            *(_holder_of(item), item["contract"]["intent"][:60]),
        )
        for item in items
    )
    return table(["Item", "Repository", "Task", "State", "Holder", "Intent"], rows)


def print_item(item: WorkItem) -> None:
    state = (item["state"], _STATE_STYLES.get(item["state"], "bold"))
    say(f"Item {item['id']} ({item['task_id']}, revision {item['task_revision']}): ", state)
    if item["state"] == "draft" and item["intent"] is None:
        say(f"It is not dispatched. Run `factoryops work dispatch {item['id']}`.")
    if lease := item["lease"]:
        holder = f"{lease['holder']} with fence {lease['fence']}"
        say(f"Leased to {holder}, {until(lease['expires_at'])}.")
    if kept := item.get("kept"):
        say(f"It stays with {kept['author']} {until(kept['expires_at'])}.")
    if needs := item["prerequisites"]:
        say("Prerequisites: ", ", ".join(f"{need['task_id']} ({need['state']})" for need in needs))
    print_verdicts(item["assessment"])
    if item["reason"]:
        print_findings([{**item["reason"], "severity": "warning"}])
        point_to_explanations([item["reason"]])


def print_overlaps(overlaps: Iterable[Overlap]) -> None:
    for other in overlaps:
        entry = other["entry"] and f"entry {other['entry']} ({other['branch']})"
        what = " in ".join(name for name in (other["task_id"], entry) if name)
        say(("It overlaps ", "yellow"), f"{other['holder']}'s {what}: {', '.join(other['paths'])}")


def print_report(report: Report) -> None:
    counts = f"{report['landed']} landed, {report['rejected']} rejected"
    counts += f", {report['renumbered']} renumbered, {report['verifications']} verifications"
    if report.get("batches"):
        counts += f" ({report['batches']} of batches, {report['bisections']} to bisect them)"
    counts += f", {report['live']} live"
    if report["would_land"]:
        counts += f", {report['would_land']} would_land"
    say((report["repository"], "bold"), ": ", counts)
    namespaces = report["namespaces"].items()
    waits = [
        (
            name,
            namespace["landed"],
            *map(
                _seconds,
                _median_and_longest(namespace["waits"])
                + _median_and_longest(namespace["landing_times"]),
            ),
        )
        for name, namespace in namespaces
    ]
    numbers = [
        (name, item["entry"], item["branch"], item["old"], item["new"])
        for name, namespace in namespaces
        for item in namespace["allocations"]
    ]
    rejections = [(r["entry"], r["branch"], r["code"], r["message"]) for r in report["rejections"]]
    overrides = [
        (
            override["entry"],
            override["branch"],
            ", ".join(["emergency"] * override["emergency"] + override["waived"]),
            override["reason"],
        )
        for override in report["overrides"]
    ]
    hot = [(file["path"], file["merged"], file["rejected"]) for file in report.get("hot_files", ())]
    for headings, rows in (
        (["Namespace", "Landed", "Median wait", "Longest", "Median to land", "Longest"], waits),
        (["Namespace", "Entry", "Branch", "As written", "Landed as"], numbers),
        (["File that conflicts", "Merged", "Rejected"], hot),
        (["Entry", "Branch", "Rejected for", "Why"], rejections),
        (["Entry", "Branch", "Override", "By whom, and why"], overrides),
    ):
        if rows:
            console().print("", table(headings, rows), sep="")
    for name, namespace in namespaces:
        if namespace["unproved"]:
            proofs = ", ".join(
                f"{n} {status.replace('_', ' ')}" for status, n in namespace["proofs"].items()
            )
            say((f"Proofs of {name}: {proofs}. ", "yellow"), namespace["unproved"])


def _holder_of(item: WorkItem) -> str:
    if kept := item.get("kept"):
        return f"kept for {kept['author']} {until(kept['expires_at'])}"
    return item["lease"]["holder"] if item["lease"] else ""


def _state_of(entry: Entry) -> str:
    in_shadow = {"would_land": "would land", "rejected": "would be rejected"}
    return str(
        in_shadow.get(entry["state"], entry["state"]) if entry.get("shadow") else entry["state"]
    )


def _renumbering(allocation: Allocation) -> str:
    old, new = allocation["old"], allocation["new"]
    return new if old == new else f"{old} -> {new}"


def _median_and_longest(waits: Durations) -> list[float | None]:
    return [waits["median_seconds"], waits["longest_seconds"]]


def _seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f} s"
