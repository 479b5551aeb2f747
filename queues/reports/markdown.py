"""A report as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from queues.markdown import code
from queues.reports.summary import Report

_BAR_WIDTH = 20


def as_markdown(report: Report) -> str:
    counts = [
        ("Landed", report.landed),
        *([("Rewound since", report.rewound)] if report.rewound else []),
        ("Rejected", report.rejected),
        *((f"Rejected as {cause}", count) for cause, count in report.rejected_by_cause.items()),
        ("Cancelled", report.cancelled),
        ("Superseded", report.superseded),
        ("Still live", report.live),
        ("Renumbered", report.renumbered),
        ("Conflicts merged", report.conflicts_merged),
        ("Verifications for each landing", report.verifications_per_landing),
        ("Batches", report.batches),
        ("Batches that failed", report.failed_batches),
        ("Verifications to bisect them", report.bisections),
    ]
    namespaces = report.namespaces.items()
    waits = [
        (
            name,
            summary.landed,
            summary.waits.median_seconds,
            summary.waits.p90_seconds,
            summary.waits.p99_seconds,
        )
        for name, summary in namespaces
    ]
    numbers = [
        (name, a.branch, a.old, a.new) for name, summary in namespaces for a in summary.allocations
    ]
    rejections = [
        (rejection.entry, rejection.branch, rejection.code, rejection.message)
        for rejection in report.rejections
    ]
    overrides = [
        (
            override.entry,
            override.branch,
            " ".join(["emergency"] * override.emergency + override.waived),
            override.reason,
        )
        for override in report.overrides
    ]
    hot_files = [(file.path, file.merged, file.rejected) for file in report.hot_files]
    parts = [
        f"# Report on {code(report.repository)}",
        "\n".join(f"- {name}: {_cell(count)}" for name, count in counts),
        *_table("Seconds of waiting", ("Namespace", "Landed", "Median", "90th", "99th"), waits),
        *_table("Timeline", ("From (UTC)", "Landed", "Rejected", ""), _bars(report)),
        *_table("Numbers given", ("Namespace", "Branch", "As written", "Landed as"), numbers),
        *_table("Files that conflict most", ("File", "Merged", "Rejected"), hot_files),
        *_table("Rejections", ("Entry", "Branch", "Code", "Why"), rejections),
        *_table("Emergencies and waivers", ("Entry", "Branch", "What", "Who, and why"), overrides),
    ]
    return "\n\n".join(parts) + "\n"


def _bars(report: Report) -> Iterator[Sequence[object]]:
    tallest = max((span.landed + span.rejected for span in report.timeline), default=0)
    scale = min(_BAR_WIDTH / (tallest or 1), 1)
    for span in report.timeline:
        bar = "#" * round(span.landed * scale) + "x" * round(span.rejected * scale)
        yield f"{span.start:%Y-%m-%d %H:%M:%S}", span.landed, span.rejected, bar


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    if lines := [" | ".join(map(_cell, row)) for row in rows]:
        yield f"## {title}"
        rule = " | ".join(["---"] * len(headings))
        yield "\n".join(f"| {line} |" for line in (" | ".join(headings), rule, *lines))


def _cell(value: object) -> str:
    if isinstance(value, str):
        # A bar would end the cell even inside code, and not every reader honours its escape.
        return code(value.replace("|", "\N{BROKEN BAR}")) if value.strip() else ""
    return "-" if value is None else str(value)
