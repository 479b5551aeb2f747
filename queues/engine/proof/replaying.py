"""Prove that a chain of SQL runs: from the target's end on, and where history changed, afresh."""

import re
from collections.abc import Callable
from dataclasses import replace

from queues.engine.findings import Finding
from queues.engine.proof.failure_hints import bootstrap_hint
from queues.engine.proof.replay.protocol import Failure, Migrator, Outcome, Script, Trial
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.proof.trials import lacks_server, run_trial, scripts_at
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

__all__ = ["Migrator", "Script", "Unreplayable", "replay"]

# pg_dump writes these for psql. The last would keep the new SQL from finding its tables.
_PSQL_COMMAND = re.compile(
    r"^(\\(un)?restrict |SELECT pg_catalog.set_config\('search_path').*", re.M
)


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
    *,
    reference: str | None = None,
    migrator: Migrator | None = None,
) -> Proof:
    """A script's name is its path. With no `start`, the whole chain is on trial.

    `reference` is the path of DDL for the whole schema, which stands in for a history that fails.
    """
    engine = "mysql" if dialect == "mariadb" else dialect
    if lack := lacks_server(engine):
        return Proof(namespace, ProofStatus.NOT_RUN, f"No SQL was run. {lack}")
    dump = None
    if start and reference and start.has_file(reference):
        dump = Script(reference, [_PSQL_COMMAND.sub("", start.read_text(reference))])
    preparation = scripts_at(end, [bootstrap])

    def run(history: list[Script], upgrade: list[Script]) -> Outcome:
        nothing = Script("no schema", [])
        trial = Trial(engine, preparation, history, upgrade, dump, nothing, is_atomic=False)
        return run_trial(replace(trial, migrator=migrator), bench, (start or end, end))

    try:
        history, whole = chain(start) if start else [], chain(end)
    except Unreplayable as reason:
        return Proof(namespace, ProofStatus.NOT_RUN, f"No SQL was run: {reason}")
    landed = {script.name for script in history}
    upgrade = [script for script in whole if script.name not in landed]
    outcome = run(history, upgrade)
    failures = filter(None, (outcome.history_failure, outcome.upgrade_failure))
    if dialect == "mysql" and (foreign := next((f for f in failures if f.is_syntax), None)):
        detail = f"MariaDB does not understand this SQL for MySQL: {foreign}"
        return Proof(namespace, ProofStatus.NOT_RUN, detail)
    if old := outcome.history_failure:
        cure = bootstrap_hint(old) or "`bootstrap` can name SQL that makes what they need."
        why = f"The target's own migrations fail: {old} {cure}"
        is_unfair = outcome.upgrade_failure and outcome.upgrade_failure.is_missing_object
        if outcome.before is None or is_unfair:
            return Proof(namespace, ProofStatus.NOT_RUN, f"The new SQL was not run. {why}")
        if not outcome.upgrade_failure:
            detail = f"The new SQL ran on {outcome.server}, on a database made from {reference}."
            return Proof(namespace, ProofStatus.WEAKER, f"{detail} {why}")
    elif not outcome.upgrade_failure and whole != [*history, *upgrade]:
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
    message = f"On a scratch database, {failure}"
    return Finding("migration_failed", message, bootstrap_hint(failure) or hint, failure.script)
