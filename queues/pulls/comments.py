"""The text of a pull request's one comment. Whatever came from a user goes into code, as it is."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from queues.engine.findings import with_markers
from queues.markdown import block, code
from queues.models import Entry
from queues.states import State

MARKER = "<!-- factoryops -->"
# What follows this changes often, and is not worth a write each time.
PROGRESS = "<!-- progress -->"

_MOST_ROWS = 20
# A forge limits a comment's length.
_MOST_DIFFS = 8
_MOST_FILES = 50
_HEADINGS = {
    State.WAITING: "Waiting",
    State.LANDED: "Landed",
    State.REJECTED: "Rejected",
    State.CANCELLED: "Withdrawn",
    State.SUPERSEDED: "Withdrawn",
}


def heading(entry: Entry) -> str:
    return _HEADINGS.get(State(entry.state), "In the queue")


def about_entry(entry: Entry, position: int | None, label: str) -> str:
    parts = [f"{MARKER}\n**{heading(entry)}** (FactoryOps, entry {entry.pk})"]
    if entry.state == State.LANDED:
        parts.append(f"It is on {code(entry.queue.target.branch)} as {entry.landed_sha}.")
    batch = [entry.batch.summary] if entry.batch else []
    parts += batch if entry.state == State.LANDED else []
    if entry.reason:
        parts += _reason(entry.reason)
    parts += (
        _block(finding["message"])
        for finding in entry.findings
        if finding["code"] == "untested_merge"
    )
    if entry.state == State.REJECTED:
        parts += [*_checks(entry), *_conflicts(entry), _again(label)]
    if not entry.is_live:
        return "\n\n".join([*parts, *_numbers(entry, "became"), *_merged(entry)])
    place = f", at position {position}" if position else ""
    progress = [f"{PROGRESS}\nIt is {entry.state}{place}.", *_numbers(entry, "will become")]
    return "\n\n".join([*parts, *progress, *batch, *_checks(entry), *_merged(entry)])


def about_refusal(refusal: Mapping[str, str], label: str) -> str:
    return "\n\n".join([f"{MARKER}\n**Not queued** (FactoryOps)", *_reason(refusal), _again(label)])


def _block(text: str) -> str:
    return block(text.replace(PROGRESS, ""))


def _reason(reason: Mapping[str, str]) -> list[str]:
    hint = ["What to do:", _block(reason["hint"])] if reason["hint"] else []
    return [f"{code(reason['code'])}:", _block(reason["message"]), *hint]


def _again(label: str) -> str:
    return f"To ask again, add the label {code(label)} or comment `/factoryops land`."


def _numbers(entry: Entry, verb: str) -> Iterator[str]:
    moved = [
        allocation for allocation in entry.allocations if allocation["old"] != allocation["new"]
    ][:_MOST_ROWS]
    if moved:
        yield "\n".join(
            f"- {code(move['old'])} {verb} {code(move['new'])} in {code(move['namespace'])}"
            for move in moved
        )


def _merged(entry: Entry) -> Iterator[str]:
    notes = [finding for finding in entry.findings if "rung" in finding]
    if notes:
        rows = [f"- {code(n['path'])}: {n['rung']}" for n in notes[:_MOST_FILES]]
        rows += [f"- and {len(notes) - len(rows)} more"] * (len(notes) > len(rows))
        yield "\n".join(["Merged beyond git, and by which rung:", *rows])
    for note in notes[:_MOST_DIFFS]:
        yield _folded("From git's conflict to the result", note["path"], note["diff"])


def _conflicts(entry: Entry) -> Iterator[str]:
    for finding in [each for each in entry.findings if each.get("hunks")][: _MOST_DIFFS // 2]:
        hunks = "\n\n".join(map(with_markers, finding["hunks"]))
        yield _folded("What conflicts", finding["path"], hunks)


def _folded(summary: str, path: str, text: str) -> str:
    # A summary is HTML, where a file's name could mention people.
    body = _block(f"{path}\n\n{text}")
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _checks(entry: Entry) -> Iterator[str]:
    rows = entry.checks[:_MOST_ROWS]
    if rows:
        yield "\n".join(f"- {code(row['name'])}: {_linked(row)}" for row in rows)


def _linked(check: Mapping[str, str]) -> str:
    if not check["url"].startswith(("http://", "https://")):
        return check["outcome"]
    return f"[{check['outcome']}]({quote(check['url'][:1000], safe=':/?#&=%@+,;')})"
