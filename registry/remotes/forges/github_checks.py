"""Which of a commit's statuses and check runs count on GitHub, and how each stands."""

from collections.abc import Callable, Iterable, Sequence

from registry.remotes.forges.rest import Json
from registry.remotes.forges.types import Outcome, Result

_OUTCOMES = {
    "success": Outcome.PASSED,
    "pending": Outcome.RUNNING,
    **dict.fromkeys(("failure", "error", "timed_out"), Outcome.FAILED),
    **dict.fromkeys(("skipped", "neutral"), Outcome.SKIPPED),
}


def of_statuses(newest_first: Iterable[Json], app_of: Callable[[Json], int | None]) -> list[Result]:
    latest = {row["context"].casefold(): row for row in reversed(list(newest_first))}
    return [
        Result(
            row["context"],
            _outcome(row["state"]),
            row["target_url"] or "",
            app_of(row["creator"] or {}),
        )
        for row in latest.values()
    ]


def of_runs(rows: Sequence[Json], workflow_runs: Callable[[], Iterable[Json]]) -> list[Result]:
    """GitHub gives the latest of each suite, and each run of a workflow is a suite.

    A run replaces an earlier one only if the same workflow made both, for the same event.
    """
    has_twins = len({row["name"] for row in rows}) < len(rows)
    runs = {run.get("check_suite_id"): run for run in workflow_runs()} if has_twins else {}
    jobs: dict[tuple[object, ...], dict[str | None, Result]] = {}
    for row in sorted(rows, key=lambda row: row["id"]):
        run, app = runs.get(_id_in(row, "check_suite"), {}), _id_in(row, "app")
        outcome = _outcome(row["conclusion"]) if row["status"] == "completed" else Outcome.RUNNING
        by_event = jobs.setdefault((row["name"], app, run.get("workflow_id")), {})
        by_event[run.get("event")] = Result(row["name"], outcome, row["html_url"] or "", app)
    return [result for by_event in jobs.values() for result in _that_ran([*by_event.values()])]


def _that_ran(results: list[Result]) -> list[Result]:
    """A job is often skipped for one event because it runs for another."""
    return [result for result in results if result.outcome is not Outcome.SKIPPED] or results


def _outcome(state: str | None) -> Outcome:
    return _OUTCOMES.get(state or "", Outcome.UNDECIDED)


def _id_in(row: Json, key: str) -> int | None:
    return (row.get(key) or {}).get("id")
