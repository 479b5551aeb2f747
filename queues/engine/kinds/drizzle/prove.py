"""Prove on scratch databases that a folder's SQL makes its schema, and loses nothing by accident.

The snapshot is made from the schema files, so drizzle-kit would agree with any SQL at all. The
first trial upgrades a database from the target to the candidate. Only if that leaves a difference
or loses something do further trials ask whose doing it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.findings import Finding, TargetBroken, listing
from queues.engine.hints import correct_sql_hint
from queues.engine.kinds.base import Proof, ProofStatus
from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.delta import Delta
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.kit import survey
from queues.engine.kinds.drizzle.metadata import JournalEntry, describe_difference, schema_facts
from queues.engine.kinds.drizzle.settle import stale_snapshot
from queues.engine.proof import verdicts
from queues.engine.proof.drift import Drift, compare
from queues.engine.proof.replay.protocol import Failure, Outcome, Script, Trial
from queues.engine.proof.trials import run_trial
from queues.engine.workbench import Workbench, blame_by

_CHECK_HINT = "Correct the SQL until `factoryops check` passes."


class _Unprovable(Exception):
    """Says why no scratch database can judge this folder."""


@dataclass(frozen=True)
class _Upgrade:
    """A database taken from one folder's end to another's."""

    start: Folder
    end: Folder
    entries: Sequence[JournalEntry]
    bench: Workbench

    def run(self, *, compare_start: bool = False, fresh: bool = False) -> Outcome:
        engine = chain.engine_for(self.end)
        if engine is None:
            raise _Unprovable(f"There is no scratch database for the dialect {self.end.dialect!r}.")
        trial = Trial(
            engine,
            preparation=chain.preparation(self.end),
            history=chain.scripts(self.start, self.start.entries),
            upgrade=chain.scripts(self.end, self.entries),
            schema_before=self._schema(self.start) if compare_start else None,
            schema_after=self._schema(self.end),
            fresh=chain.scripts(self.end, self.end.entries) if fresh else None,
        )
        outcome = run_trial(trial, self.bench)
        if outcome.history_failure and self.start is not self.end and not compare_start:
            outcome = run_trial(replace(trial, schema_before=self._schema(self.start)), self.bench)
        failure = outcome.upgrade_failure or outcome.history_failure
        if failure and self.end.dialect == "turso" and failure.is_syntax and outcome.after is None:
            raise _Unprovable(f"SQLite does not understand this libSQL: {failure}")
        return outcome

    def _schema(self, folder: Folder) -> Script:
        return chain.script("the schema", survey(folder.site, folder.tree, self.bench).sql)


def prove_change(delta: Delta, candidate: Folder, bench: Workbench) -> Proof:
    site, onto = delta.site, delta.onto
    if onto.files and not candidate.files:
        return Proof(site.name, ProofStatus.NOT_RUN, "The change removes the folder.")
    if onto.problem:
        with blame_by(lambda: None):
            return examine(candidate, bench)
    with blame_by(lambda: examine(onto, bench)):
        facts = survey(site, candidate.tree, bench).facts
        if candidate.files == onto.files and (
            facts == schema_facts(onto.tip) or facts == survey(site, onto.tree, bench).facts
        ):
            detail = "Neither the migrations nor what drizzle-kit makes of the schema has changed."
            return Proof(site.name, ProofStatus.PASSED, detail)
        try:
            return _prove_upgrade(delta, candidate, bench)
        except _Unprovable as reason:
            findings = _judge_without_database(delta, bench)
            return Proof(site.name, ProofStatus.NOT_RUN, str(reason), findings)


def examine(folder: Folder, bench: Workbench) -> Proof:
    site = folder.site
    if folder.problem:
        return Proof(site.name, ProofStatus.NOT_RUN, "The journal cannot be read.")
    facts = survey(site, folder.tree, bench).facts
    proof = prove_alone(folder, bench, strict=site.options.strict_schema)
    if folder.tip is not None and schema_facts(folder.tip) != facts:
        return replace(proof, findings=[*proof.findings, stale_snapshot(folder, facts)])
    return proof


def prove_alone(folder: Folder, bench: Workbench, *, strict: bool) -> Proof:
    """Replay the whole chain and compare it with the schema."""
    site = folder.site
    if not folder.entries:
        return Proof(site.name, ProofStatus.NOT_RUN, "There are no migrations yet.")
    try:
        outcome = _Upgrade(folder, folder, [], bench).run()
        if failure := outcome.history_failure:
            return _result(site.name, outcome, [_failed(folder, failure, _CHECK_HINT)])
        drifts = _drift_after(outcome)
    except _Unprovable as reason:
        return Proof(site.name, ProofStatus.NOT_RUN, str(reason))
    rigour = (
        verdicts.Rigour.EVERYTHING if site.options.strict_schema else verdicts.Rigour.ESSENTIALS
    )
    if strict:
        rigour = max(rigour, verdicts.Rigour.OBJECTS)
    findings = verdicts.own_drift(drifts, rigour, Advice(site).add_migration, site.folder)
    return _result(site.name, outcome, findings)


def _prove_upgrade(delta: Delta, candidate: Folder, bench: Workbench) -> Proof:
    name, hint = delta.site.name, correct_sql_hint(delta.change)
    upgrade = _Upgrade(delta.onto, candidate, chain.pending(candidate, after=delta.onto), bench)
    outcome = upgrade.run(fresh=True)
    if outcome.before is None:
        raise _Unprovable(f"The target's own migrations fail: {outcome.history_failure}")
    if failure := outcome.upgrade_failure:
        if outcome.history_failure and failure.is_missing_object:
            raise TargetBroken(
                f"The target's own migrations fail ({outcome.history_failure}), and on a database "
                f"made from its schema instead, {failure}",
                "Name SQL that creates what they need as `bootstrap` in .factoryops.toml.",
            )
        return _result(name, outcome, [_failed(candidate, failure, hint)])

    findings = _replay_edited_history(delta, candidate, outcome, bench)
    if outcome.fresh_failure and not outcome.history_failure and not findings:
        message = (
            "An upgrade works, but a fresh database runs all migrations in one transaction, and "
            f"there {outcome.fresh_failure}"
        )
        findings.append(
            Finding("migration_failed", message, path=candidate.site.folder).as_warning()
        )
    if outcome.schema_failure:
        findings += _blame(delta, upgrade, outcome, [], bench)
        findings += _judge_without_database(delta, bench)
        detail = f"The SQL ran, but was not compared with the schema: {outcome.schema_failure}"
        return Proof(name, ProofStatus.NOT_RUN, detail, findings)
    if drifts := _drift_after(outcome):
        if outcome.schema_before is None:
            outcome = upgrade.run(compare_start=True)
        old = set(compare(outcome.before, outcome.schema_before))
        findings += verdicts.old_drift([d for d in drifts if d in old], delta.site.folder)
        drifts = [drift for drift in drifts if drift not in old]
    return _result(name, outcome, [*findings, *_blame(delta, upgrade, outcome, drifts, bench)])


def _blame(
    delta: Delta, upgrade: _Upgrade, outcome: Outcome, drifts: list[Drift], bench: Workbench
) -> list[Finding]:
    """Tell the author's own doing from what only the merge brings about."""
    if not (drifts or outcome.lost):
        return []
    site, change = delta.site, delta.change
    own = outcome
    if site.is_touched_by(change.base.changed_paths(change.onto)):
        own = _Upgrade(delta.base, delta.head, delta.authored, bench).run()
    own_drifts = set(compare(own.after, own.schema_after))
    hint = correct_sql_hint(change)
    rigour = _rigour(delta, upgrade, bench) if drifts else verdicts.Rigour.ESSENTIALS
    return [
        *verdicts.losses(outcome.lost, intended=own.lost, hint=hint, path=site.folder),
        *verdicts.merge_drift([d for d in drifts if d not in own_drifts], hint, site.folder),
        *verdicts.own_drift(
            [d for d in drifts if d in own_drifts],
            rigour,
            delta.advice.add_migration,
            site.folder,
            has_sql=bool(upgrade.entries),
        ),
    ]


def _rigour(delta: Delta, upgrade: _Upgrade, bench: Workbench) -> verdicts.Rigour:
    """SQL may be tuned by hand, but a change that the tool never saw has simply been forgotten."""
    if delta.site.options.strict_schema or not upgrade.entries:
        return verdicts.Rigour.EVERYTHING
    is_stale = schema_facts(delta.head.tip) != survey(delta.site, delta.change.head, bench).facts
    return verdicts.Rigour.OBJECTS if is_stale else verdicts.Rigour.ESSENTIALS


def _replay_edited_history(
    delta: Delta, candidate: Folder, outcome: Outcome, bench: Workbench
) -> list[Finding]:
    """An upgrade never runs an edited migration again, but every new database does."""
    onto = delta.onto
    is_edited = any(candidate.sql.get(tag) != onto.sql.get(tag) for tag in onto.tags)
    if is_edited and outcome.fresh_failure and not outcome.history_failure:
        failure = _Upgrade(candidate, candidate, [], bench).run().history_failure
        return [_failed(candidate, failure, _CHECK_HINT)] if failure else []
    return []


def _judge_without_database(delta: Delta, bench: Workbench) -> list[Finding]:
    """With no proof, the author's own snapshot is the only sign that the tool saw the schema."""
    site, head = delta.site, delta.head
    facts = survey(site, head.tree, bench).facts
    if delta.authored:
        return [] if schema_facts(head.tip) == facts else [stale_snapshot(head, facts)]
    if changed := describe_difference(facts, survey(site, delta.base.tree, bench).facts):
        message = f"The schema changes in {listing(changed)}, and the branch adds no migration."
        return [Finding("missing_migration", message, delta.advice.add_migration, site.folder)]
    return []


def _drift_after(outcome: Outcome) -> list[Drift]:
    if outcome.schema_failure:
        raise _Unprovable(f"The schema itself cannot be created: {outcome.schema_failure}")
    return compare(outcome.after, outcome.schema_after)


def _failed(folder: Folder, failure: Failure, hint: str) -> Finding:
    path = folder.sql_path(failure.script) if failure.script in folder.sql else failure.script
    return Finding("migration_failed", f"On a scratch database, {failure}", hint, path)


def _result(name: str, outcome: Outcome, findings: Sequence[Finding]) -> Proof:
    if errors := [finding.code for finding in findings if finding.is_error]:
        return Proof(name, ProofStatus.FAILED, f"{outcome.server}: {listing(errors)}.", findings)
    if outcome.history_failure:
        detail = (
            f"The new SQL ran on {outcome.server}, on a database made from the target's schema. "
            f"The target's own migrations fail: {outcome.history_failure}"
        )
        return Proof(name, ProofStatus.WEAKER, detail, findings)
    detail = f"The migrations ran on {outcome.server}, and the result was compared with the schema."
    return Proof(name, ProofStatus.PASSED, detail, findings)
