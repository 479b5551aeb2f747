"""Prove on scratch databases that a folder's SQL makes its schema, and loses nothing by accident.

The snapshot is made from the schema files, so drizzle-kit would agree with any SQL at all. The
first trial upgrades a database from the target to the candidate. Only if that leaves a difference
or loses something do further trials ask whose doing it is.
"""

from collections.abc import Sequence
from dataclasses import replace

from queues.engine.findings import Finding, TargetBroken, listing
from queues.engine.hints import correct_sql_hint, restack_command
from queues.engine.kinds.base import Proof, ProofStatus
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.blame import blame, forgotten
from queues.engine.kinds.drizzle.history import History, Step
from queues.engine.kinds.drizzle.metadata import Facts, describe_difference
from queues.engine.kinds.drizzle.together import deployed_together
from queues.engine.kinds.drizzle.upgrade import Unprovable, Upgrade
from queues.engine.proof import populated, verdicts
from queues.engine.proof.drift import Drift, compare
from queues.engine.proof.failure_hints import bootstrap_hint
from queues.engine.proof.replay.protocol import Failure, Outcome
from queues.engine.workbench import Workbench, blame_by

_CHECK_HINT = "Correct the SQL until `factoryops check` passes."


def prove_change(delta: Step, candidate: History, bench: Workbench) -> Proof:
    project, onto = delta.project, delta.onto
    if onto.files and not candidate.files:
        return Proof(project.name, ProofStatus.NOT_RUN, "The change removes the folder.")
    if onto.problem:
        with blame_by(lambda: None):
            return examine(candidate, bench)
    with blame_by(lambda: examine(onto, bench)):
        facts = candidate.survey(bench).facts
        if candidate.files == onto.files and (
            facts == onto.recorded(bench) or facts == onto.survey(bench).facts
        ):
            detail = "Neither the migrations nor what drizzle-kit makes of the schema has changed."
            return Proof(project.name, ProofStatus.PASSED, detail)
        try:
            return _prove_upgrade(delta, candidate, bench)
        except Unprovable as reason:
            findings = _judge_without_database(delta, bench)
            return Proof(project.name, ProofStatus.NOT_RUN, str(reason), findings)


def examine(folder: History, bench: Workbench) -> Proof:
    project = folder.project
    if folder.problem:
        return Proof(project.name, ProofStatus.NOT_RUN, "The journal cannot be read.")
    facts = folder.survey(bench).facts
    proof = prove_alone(folder, bench)
    if folder.has_tip and folder.is_stale(bench):
        return replace(proof, findings=[*proof.findings, stale_snapshot(folder, facts, bench)])
    return proof


def prove_alone(folder: History, bench: Workbench, *, for_repair: bool = False) -> Proof:
    """Replay the whole chain and compare it with the schema."""
    project = folder.project
    if not folder.order:
        return Proof(project.name, ProofStatus.NOT_RUN, "There are no migrations yet.")
    try:
        outcome = Upgrade(folder, folder, [], bench).run()
        if failure := outcome.history_failure:
            return _result(project.name, outcome, [_failed(folder, failure, _CHECK_HINT)])
        drifts = _drift_after(outcome)
    except Unprovable as reason:
        return Proof(project.name, ProofStatus.NOT_RUN, str(reason))
    strictness = (
        verdicts.Strictness.EVERYTHING
        if project.options.strict_schema
        else verdicts.Strictness.ESSENTIALS
    )
    if for_repair:
        strictness = max(strictness, verdicts.Strictness.OBJECTS)
    hint, unseen = Advice(project).add_migration, forgotten(folder, drifts, bench)
    findings = verdicts.own_drift(drifts, strictness, hint, project.folder, forgotten=unseen)
    return _result(project.name, outcome, findings)


def stale_snapshot(folder: History, actual: Facts, bench: Workbench) -> Finding:
    path = folder.last_snapshot_path
    places = listing(describe_difference(folder.recorded(bench), actual))
    return Finding(
        "snapshot_mismatch",
        f"{path} is not what drizzle-kit makes of the schema. They differ in {places}.",
        "Run `factoryops repair`. It rewrites the snapshot, or says which migration is missing.",
        path,
        subject="stale",
    )


def _prove_upgrade(delta: Step, candidate: History, bench: Workbench) -> Proof:
    upgrade = Upgrade(delta.onto, candidate, candidate.pending(after=delta.onto), bench)
    outcome = upgrade.run(fresh=True)
    proof, scripts = _judge(delta, upgrade, outcome), upgrade.scripts_by_path
    return populated.with_findings(proof, outcome.rows, outcome.hazards, bench.rows, scripts)


def _judge(delta: Step, upgrade: Upgrade, outcome: Outcome) -> Proof:
    name, hint = delta.project.name, correct_sql_hint(delta.change)
    candidate, bench = upgrade.end, upgrade.bench
    if outcome.before is None:
        if failure := upgrade.parse():
            return _result(name, outcome, [_failed(candidate, failure, hint)])
        why = f"The target's own migrations fail: {outcome.history_failure}"
        raise Unprovable(f"Proofs have stopped. {why}")
    if failure := outcome.upgrade_failure:
        if outcome.history_failure and failure.is_missing_object:
            raise TargetBroken(
                f"The target's own migrations fail ({outcome.history_failure}), and on a database "
                f"made from its schema instead, {failure}",
                "Name SQL that creates what they need as `bootstrap` in .factoryops.toml.",
            )
        return _result(name, outcome, [_explained(_failed(candidate, failure, hint), delta, bench)])

    findings = _replay_edited_history(delta, candidate, outcome, bench)
    findings = findings or deployed_together(upgrade)
    if outcome.fresh_failure and not outcome.history_failure and not findings:
        message = (
            "An upgrade works, but a fresh database runs all migrations in one transaction, and "
            f"there {outcome.fresh_failure}"
        )
        findings.append(
            Finding("migration_failed", message, path=candidate.project.folder).as_warning()
        )
    if outcome.schema_failure:
        findings += blame(delta, upgrade, outcome, [])
        findings += _judge_without_database(delta, bench)
        detail = f"The SQL ran, but was not compared with the schema: {outcome.schema_failure}"
        return Proof(name, ProofStatus.NOT_RUN, detail, findings)
    drifts, old = _drift_after(outcome), set()
    if drifts or not upgrade.tags:
        if outcome.schema_before is None:
            outcome = upgrade.run(compare_start=True)
        old = set(compare(outcome.before, outcome.schema_before))
    findings += verdicts.old_drift(
        [drift for drift in drifts if drift in old], delta.project.folder
    )
    findings += blame(delta, upgrade, outcome, [drift for drift in drifts if drift not in old])
    # A catalog does not show everything. With no SQL, a schema may change only to match old SQL.
    if not (upgrade.tags or old - set(drifts) or any(finding.is_error for finding in findings)):
        findings += _unmigrated(delta, bench)
    return _result(name, outcome, findings)


def _explained(failed: Finding, delta: Step, bench: Workbench) -> Finding:
    base = delta.base
    if not (base.order and base.is_stale(bench)):
        return failed
    cause = (
        " The target's last snapshot was missing or behind its schema when the branch began, so "
        "drizzle-kit may have repeated SQL that has landed."
    )
    command = restack_command(delta.change, "--regenerate")
    hint = f"Run `git fetch` and `{command}`, then push and submit again."
    return replace(failed, message=failed.message + cause, hint=hint)


def _replay_edited_history(
    delta: Step, candidate: History, outcome: Outcome, bench: Workbench
) -> list[Finding]:
    """An upgrade never runs an edited migration again, but every new database does."""
    onto = delta.onto
    is_edited = any(candidate.sql_of(tag) != onto.sql_of(tag) for tag in onto.order)
    if is_edited and outcome.fresh_failure and not outcome.history_failure:
        failure = Upgrade(candidate, candidate, [], bench).run().history_failure
        return [_failed(candidate, failure, _CHECK_HINT)] if failure else []
    return []


def _judge_without_database(delta: Step, bench: Workbench) -> list[Finding]:
    """With no proof, the author's own snapshot is the only sign that the tool saw the schema."""
    if not delta.authored_tags:
        return _unmigrated(delta, bench)
    head = delta.head
    return [stale_snapshot(head, head.survey(bench).facts, bench)] if head.is_stale(bench) else []


def _unmigrated(delta: Step, bench: Workbench) -> list[Finding]:
    project = delta.project
    facts = delta.head.survey(bench).facts
    if delta.authored_tags:
        return []
    if changed := describe_difference(facts, delta.base.survey(bench).facts):
        message = f"The schema changes in {listing(changed)}, and the branch adds no migration."
        return [Finding("missing_migration", message, delta.advice.add_migration, project.folder)]
    return []


def _drift_after(outcome: Outcome) -> list[Drift]:
    if outcome.schema_failure:
        raise Unprovable(f"The schema itself cannot be created: {outcome.schema_failure}")
    return compare(outcome.after, outcome.schema_after)


def _failed(folder: History, failure: Failure, hint: str) -> Finding:
    path = folder.sql_path(failure.script) if failure.script in folder.order else failure.script
    message = f"On a scratch database, {failure}"
    return Finding("migration_failed", message, bootstrap_hint(failure) or hint, path)


def _result(name: str, outcome: Outcome, findings: Sequence[Finding]) -> Proof:
    if errors := [finding.code for finding in findings if finding.is_error]:
        return Proof(name, ProofStatus.FAILED, f"{outcome.server}: {listing(errors)}.", findings)
    if outcome.history_failure:
        detail = (
            f"The new SQL ran on {outcome.server}, on a database made from the target's schema. "
            f"The target's own migrations fail: {outcome.history_failure} "
            f"{bootstrap_hint(outcome.history_failure) or ''}"
        ).strip()
        return Proof(name, ProofStatus.WEAKER, detail, findings)
    detail = f"The migrations ran on {outcome.server}, and the result was compared with the schema."
    return Proof(name, ProofStatus.PASSED, detail, findings)
