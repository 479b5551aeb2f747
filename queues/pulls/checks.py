"""Set the results on a commit against the checks that are required. Only a pass is a pass."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from queues.engine.findings import Finding, listing, printable
from registry.remotes.forges.types import OWN_STATUS, Outcome, RequiredCheck, Result

_WORST_FIRST = (Outcome.RUNNING, Outcome.FAILED, Outcome.UNDECIDED, Outcome.SKIPPED, Outcome.PASSED)
SKIPPED_HINT = (
    "Have its job run on pushes to `factoryops/staging/**`: see its `if`, and whether a job that "
    "it needs has failed. If it is skipped by design, list it in `skippable_checks`."
)


def judge(
    wanted: Iterable[RequiredCheck],
    results: Sequence[Result],
    skippable: Collection[str] = (),
    *,
    passes_skipped: bool = False,
) -> list[Result]:
    """One result for each. Where several bear its name, all of them must pass."""
    results = [result for result in results if result.name.casefold() != OWN_STATUS]
    may_skip = {name.casefold() for name in skippable}
    verdicts = []
    for check in (required for required in wanted if required.name.casefold() != OWN_STATUS):
        own = [
            replace(result, outcome=Outcome.PASSED)
            if result.outcome is Outcome.SKIPPED
            and (passes_skipped or result.name.casefold() in may_skip)
            else result
            for result in results
            if _answers(result, check)
        ]
        missing = Result(check.name, Outcome.MISSING, app=check.app)
        verdicts.append(
            min(own, key=lambda result: _WORST_FIRST.index(result.outcome), default=missing)
        )
    return verdicts


def having(outcome: Outcome, results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.outcome is outcome]


def unmet(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.outcome is not Outcome.PASSED]


def described(results: Iterable[Result]) -> str:
    def state(result: Result) -> str:
        is_awaited = result.app and result.outcome is Outcome.MISSING
        return f"missing from the App {result.app}" if is_awaited else result.outcome

    return listing(f"{result.name} ({state(result)})" for result in results)


def failure(result: Result, where: str) -> Finding:
    message = f"The check {result.name} failed on {where}" + (
        f": {result.url}" if result.url else "."
    )
    hint = "See the job's log, push what mends it, and ask to land again."
    return Finding("verify_failed", message, hint)


def as_rows(results: Iterable[Result]) -> list[dict[str, str]]:
    return [
        {
            "name": printable(result.name),
            "outcome": result.outcome.value,
            "url": printable(result.url),
        }
        for result in results
    ]


def _answers(result: Result, check: RequiredCheck) -> bool:
    if check.app not in (None, result.app):
        return False
    is_named = result.name.casefold() == check.name.casefold()
    return is_named or (check.is_pattern and fnmatchcase(result.name, check.name))
