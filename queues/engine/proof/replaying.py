"""Prove that a chain of SQL runs: from the target's end on, and where history changed, afresh."""

from collections.abc import Callable

from queues.engine.findings import Finding
from queues.engine.kinds.base import Proof, ProofStatus
from queues.engine.proof.replay.protocol import Failure, Outcome, Script, Trial
from queues.engine.proof.trials import run_trial
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

__all__ = ["Script", "Unreplayable", "replay"]


class Unreplayable(Exception):
    """Says why the chain cannot be run without its own tool."""


def replay(
    namespace: str,
    dialect: str,
    bootstrap: str | None,
    chain: Callable[[Tree], list[Script]],
    start: Tree | None,
    end: Tree,
    bench: Workbench,
) -> Proof:
    """A script's name is its path. With no `start`, the whole chain is on trial."""
    preparation = [Script(p, [end.read_text(p)]) for p in [bootstrap] if p and end.has_file(p)]

    def run(history: list[Script], upgrade: list[Script]) -> Outcome:
        nothing = Script("no schema", [])
        trial = Trial(dialect, preparation, history, upgrade, None, nothing, is_atomic=False)
        return run_trial(trial, bench)

    try:
        history, whole = chain(start) if start else [], chain(end)
    except Unreplayable as reason:
        return Proof(namespace, ProofStatus.NOT_RUN, f"No SQL was run: {reason}")
    landed = {script.name for script in history}
    upgrade = [script for script in whole if script.name not in landed]
    outcome = run(history, upgrade)
    if outcome.history_failure:
        detail = (
            f"The new SQL was not run, since {outcome.history_failure} `bootstrap` can name SQL "
            "that makes what the target's migrations need."
        )
        return Proof(namespace, ProofStatus.NOT_RUN, detail)
    if not outcome.upgrade_failure and whole != [*history, *upgrade]:
        outcome = run([], whole)
    if failure := outcome.upgrade_failure:
        return Proof(
            namespace,
            ProofStatus.FAILED,
            f"{outcome.server}: migration_failed.",
            [_failed(failure)],
        )
    return Proof(namespace, ProofStatus.PASSED, f"The migrations ran on {outcome.server}.")


def _failed(failure: Failure) -> Finding:
    hint = (
        "Run `factoryops restack --onto <target> --no-proof`, then correct the SQL until "
        "`factoryops check` passes."
    )
    return Finding("migration_failed", f"On a scratch database, {failure}", hint, failure.script)
