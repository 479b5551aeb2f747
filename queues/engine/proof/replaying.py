"""Prove that a chain of SQL runs: from the target's end on, and where history changed, afresh.

Where the chain cannot run, the new SQL is still parsed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from queues.engine.findings import Finding, Severity, listing
from queues.engine.proof import populated
from queues.engine.proof.failure_hints import bootstrap_hint, transaction_hint
from queues.engine.proof.replay.protocol import (
    PLACEHOLDER,
    Failure,
    Migrator,
    Outcome,
    Script,
    Trial,
)
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.proof.trials import (
    is_stand_in,
    lacks_server,
    run_trial,
    scripts_at,
    syntax_failure,
)
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

__all__ = ["Chain", "Migrator", "Replay", "Script"]


@dataclass(frozen=True)
class Chain:
    """The migrations of one commit. A script's name is its path."""

    scripts: list[Script]
    # Why only its own tool can run it. Scripts that are not SQL are then empty.
    obstacle: str = ""
    # Whether that tool fills in such as ${name}.
    has_placeholders: bool = False
    # Why the tool would not even start on a migration, by its path.
    refusals: Mapping[str, Finding] = field(default_factory=dict)


@dataclass(frozen=True)
class Replay:
    namespace: str
    dialect: str
    chain_at: Callable[[Tree], Chain]
    bench: Workbench
    bootstrap: str | None = None
    # The path of DDL for the whole schema, which stands in for a history that fails.
    reference: str | None = None
    migrator: Migrator | None = None

    def prove(self, start: Tree | None, end: Tree) -> Proof:
        """With no `start`, the whole chain is on trial."""
        return self.run(start, end)[0]

    def run(self, start: Tree | None, end: Tree) -> tuple[Proof, Outcome | None]:
        """The proof, and the trial that it rests on if the new SQL ran on the target's own."""
        if lack := lacks_server(self.dialect, self.bench):
            return Proof(self.namespace, ProofStatus.NOT_RUN, f"No SQL was run. {lack}"), None
        history, chain = self.chain_at(start).scripts if start else [], self.chain_at(end)
        landed = {script.name for script in (history if start else chain.scripts)}
        history = [script.without_psql() for script in history]
        whole = [each.without_psql() if each.name in landed else each for each in chain.scripts]
        new = [script for script in whole if not (start and script.name in landed)]
        if refusals := [finding for path, finding in chain.refusals.items() if path not in landed]:
            return Proof(self.namespace, ProofStatus.FAILED, "No SQL was run.", refusals), None
        if chain.obstacle and self.migrator is None:
            return self._parse_only(chain, new, chain.obstacle), None

        outcome = upgrade = self._run(start, end, history, new)
        if not outcome.upgrade_failure and whole != [*history, *new]:
            afresh = self._run(start, end, [], whole)
            # An edit may mend the history. If that still fails, the change is not to blame.
            if not (outcome.history_failure and afresh.upgrade_failure):
                outcome = afresh
        if why := self._why_unproved(chain, outcome):
            return self._parse_only(chain, new, why), None
        if failure := outcome.upgrade_failure:
            detail = f"{outcome.server}: migration_failed."
            return Proof(self.namespace, ProofStatus.FAILED, detail, [_failed(failure)]), None
        status, detail = ProofStatus.PASSED, f"The migrations ran on {outcome.server}."
        if old := outcome.history_failure:
            ran = f"The new SQL ran on {outcome.server}, on a database made from {self.reference}."
            status, detail = ProofStatus.WEAKER, f"{ran} {_history_fails(old)}"
        if start and upgrade.unwrapped:
            detail += f" {listing(upgrade.unwrapped)} can run only outside a transaction."
        proof = populated.with_findings(
            Proof(self.namespace, status, detail),
            upgrade.rows,
            upgrade.hazards,
            self.bench.rows,
            new,
        )
        return proof, None if old else upgrade

    def _run(
        self, start: Tree | None, end: Tree, history: list[Script], upgrade: list[Script]
    ) -> Outcome:
        dumps = map(Script.without_psql, scripts_at(start, [self.reference]) if start else [])
        trial = Trial(
            self.dialect,
            preparation=scripts_at(end, [self.bootstrap]),
            history=history,
            upgrade=upgrade,
            schema_before=next(dumps, None),
            schema_after=None,
            is_atomic=False,
            migrator=self.migrator,
        )
        if start and history:
            trial = populated.asking_for_rows(trial, start, self.bench.rows)
        return run_trial(trial, self.bench, (start or end, end))

    def _why_unproved(self, chain: Chain, outcome: Outcome) -> str:
        """Empty if the trial is a fair test of the new SQL."""
        old, new = outcome.history_failure, outcome.upgrade_failure
        is_without_history = outcome.before is None or bool(new and new.is_missing_object)
        failure = old if old and is_without_history else new
        if failure is None:
            return ""
        if failure.is_syntax and is_stand_in(self.dialect, self.bench):
            return f"{outcome.server} does not understand this SQL for {self.dialect}: {failure}"
        if chain.has_placeholders and (found := PLACEHOLDER.search(failure.statement)):
            return f"Without a value for {found[0]}, {failure}"
        return _history_fails(failure) if failure is old else ""

    def _parse_only(self, chain: Chain, new: list[Script], why: str) -> Proof:
        detail = f"Proofs have stopped, and new SQL is only parsed. {why}"
        failure = syntax_failure(
            self.dialect, new, self.bench, has_placeholders=chain.has_placeholders
        )
        if failure is None:
            return Proof(self.namespace, ProofStatus.NOT_RUN, detail)
        # MySQL, or the project's own command, may take what this database does not.
        if self.migrator or is_stand_in(self.dialect, self.bench):
            message = f"The scratch database cannot parse it, though yours may: {failure}"
            doubt = Finding("not_understood", message, "", failure.script, Severity.WARNING)
            return Proof(self.namespace, ProofStatus.NOT_RUN, detail, [doubt])
        return Proof(self.namespace, ProofStatus.FAILED, detail, [_failed(failure)])


def _history_fails(failure: Failure) -> str:
    cure = bootstrap_hint(failure) or "`bootstrap` can name SQL that makes what they need."
    return f"The target's own migrations fail: {failure} {cure}"


def _failed(failure: Failure) -> Finding:
    hint = (
        "Run `factoryops restack --onto <target> --no-proof`, then correct the SQL until "
        "`factoryops check` passes."
    )
    message = f"On a scratch database, {failure}"
    hint = bootstrap_hint(failure) or transaction_hint(failure) or hint
    return Finding("migration_failed", message, hint, failure.script)
