"""Have the project's own interpreter migrate a scratch database, and say who is at fault."""

import json
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError

from queues.engine.change import Change
from queues.engine.findings import CommandFailed, Finding, Obstacle, Severity, Unavailable, listing
from queues.engine.hints import restack_command
from queues.engine.kinds.base import Namespace, Proof, ProofStatus
from queues.engine.kinds.python.environment import bench_for, interpreter
from queues.engine.proof import populated, scratch
from queues.engine.proof.replay.protocol import MISSING_EXTENSION, Hazard, RowsOutcome, Script
from queues.engine.workbench import Workbench, excuse_if_certain
from registry import globs
from registry.remotes.tree import Tree

_DRIVERS = Path(__file__).with_name("drivers")
_SCRATCH = ".factoryops-proof"
_LOADING = ("load", "check")
_FAILED_STAGES = {
    "load": "The project cannot be loaded",
    "fresh": "A fresh database runs it before other apps' migrations that it should depend on",
}


@dataclass(frozen=True)
class Outcome:
    """What a driver reports."""

    # The last that was begun: load, check, history, upgrade, rows, fresh or done.
    stage: str = "load"
    error: str = ""
    # What the tool would put into a new migration.
    drift: list[str] = field(default_factory=list)
    server: str = ""
    # Why there is no scratch database for this project.
    no_database: str = ""
    # The migration folders that the tool knows of, if it says.
    loaded: list[str] | None = None
    outage: str = ""
    code: str = "migration_failed"
    # Why the install failed here, and might not in a plain shell.
    obstacle: Obstacle | None = None
    hazards: list[Hazard] = field(default_factory=list)
    rows: RowsOutcome | None = None


_OUTCOME = TypeAdapter(Outcome)


def _why_unproved(mine: Outcome, theirs: Outcome) -> str:
    """Empty unless the target's own failure accounts for the candidate's."""
    if not (mine.error and theirs.error):
        return ""
    if mine.error == theirs.error:
        return f"The target fails in the same way: {theirs.error}"
    # A landed migration that fails when it is run is no excuse for code that does not load.
    is_earlier = mine.stage in _LOADING and theirs.stage not in _LOADING
    if is_earlier or mine.stage == "upgrade":
        return ""
    return f"The target cannot be migrated here either: {theirs.error}"


class PythonNamespace(Namespace):
    """Migrations that a driver runs, under the project's own interpreter."""

    has_database = True
    # A file in `drivers`.
    driver: ClassVar[str]
    # The command that writes a missing migration, and how far its word on one is trusted.
    generate_command: ClassVar[str]
    drift_severity: ClassVar[Severity]
    folder: str
    python: str | None

    @abstractmethod
    def driver_request(self, start: Tree | None, end: Tree) -> dict[str, object]:
        """What the driver needs in order to go from `start`, if any, to `end`."""

    @abstractmethod
    def missing_for_proof(self, tree: Tree) -> str | None:
        """Why the driver cannot start on this tree."""

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        if missing := self.missing_for_proof(candidate):
            return self._not_run(f"Only the graph was checked: {missing}.")
        mine = self._run(change.onto, candidate, bench, with_rows=True)
        theirs = self._run(None, change.onto, bench) if mine.error or mine.drift else Outcome()
        if not (why_unproved := _why_unproved(mine, theirs)):
            excuse_if_certain(CommandFailed(Finding(mine.code, mine.error), obstacle=mine.obstacle))
        hint = (
            f"Run `git fetch` and `{restack_command(change, '--no-proof')}`, and mend it until "
            "`factoryops check` passes."
        )
        findings = [] if why_unproved else self._failure(mine, hint)
        if new := [line for line in mine.drift if line not in theirs.drift]:
            is_merged = change.onto.id != change.base.id
            own = self._run(change.base, change.head, bench).drift if is_merged else new
            findings.append(self._drift(new, hint, is_of_merge=not {*new} & {*own}))
        if old := [line for line in mine.drift if line in theirs.drift]:
            findings.append(self._drift(old, "").as_old())
        if why_unproved and not any(finding.is_error for finding in findings):
            return self._not_run(f"Proofs have stopped. {why_unproved}", findings)
        proof, place = self._result(mine, findings), [Script(self.folder, [])]
        return populated.with_findings(proof, mine.rows, mine.hazards, bench.rows, place)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        if missing := self.missing_for_proof(tree):
            return self._not_run(f"Only the graph was checked: {missing}.")
        found = self._run(None, tree, bench)
        if found.error and found.stage == "load":
            return self._not_run(f"The project cannot be loaded here: {found.error}")
        findings = self._failure(found, "Mend it until `factoryops check` passes.")
        return self._result(found, findings + [self._drift(found.drift, "")] * bool(found.drift))

    def _failure(self, outcome: Outcome, hint: str) -> list[Finding]:
        lead = _FAILED_STAGES.get(outcome.stage, "Migrating fails")
        fault = Finding(outcome.code, f"{lead}: {outcome.error}", hint, self.folder)
        return [fault] if outcome.error else []

    def _drift(self, lines: list[str], hint: str, *, is_of_merge: bool = False) -> Finding:
        lead = "After the target's migrations, the" if is_of_merge else "The"
        message = f"{lead} models need a migration that nobody has written: {listing(lines)}."
        code = "schema_mismatch" if is_of_merge else "missing_migration"
        hint = hint if is_of_merge else f"Run `{self.generate_command}`, and commit what it writes."
        return Finding(code, message, hint, self.folder, self.drift_severity)

    def _result(self, outcome: Outcome, findings: list[Finding]) -> Proof:
        if errors := [finding.code for finding in findings if finding.is_error]:
            return Proof(self.name, ProofStatus.FAILED, f"{listing(errors)}.", findings)
        loaded = (globs.join(self.workdir, folder) for folder in outcome.loaded or ())
        if outcome.loaded is not None and self.folder not in loaded:
            why = "Its app is not installed, or it has no __init__.py."
            return self._not_run(f"The project does not load {self.folder}. {why}", findings)
        if outcome.no_database:
            return self._not_run(f"No migration was run: {outcome.no_database}", findings)
        detail = f"The project's own interpreter migrated a scratch database on {outcome.server}."
        return Proof(self.name, ProofStatus.PASSED, detail, findings)

    def _not_run(self, detail: str, findings: list[Finding] | None = None) -> Proof:
        return Proof(self.name, ProofStatus.NOT_RUN, detail, findings or [])

    def _run(
        self, start: Tree | None, end: Tree, bench: Workbench, *, with_rows: bool = False
    ) -> Outcome:
        request = self.driver_request(start, end)
        if start and with_rows and (policy := bench.rows):
            request["rows"] = {"level": policy.level, "seed": populated.seed_at(start, policy)}
        key = (self.driver, self.workdir, self.python, end.id, json.dumps(request))
        if key not in bench.remembered:
            try:
                bench.remembered[key] = self._drive(request, end, bench_for(bench, self.workdir))
            except CommandFailed as failed:
                bench.remembered[key] = Outcome(
                    error=str(failed), code=failed.finding.code, obstacle=failed.obstacle
                )
        outcome: Outcome = bench.remembered[key]
        if outcome.outage:
            raise scratch.outage(outcome.outage)
        if scratch.switch_postgres(outcome.error, bench):
            del bench.remembered[key]
            return self._run(start, end, bench, with_rows=with_rows)
        if start and outcome.stage == "upgrade" and MISSING_EXTENSION.search(outcome.error):
            message = f"This machine's PostgreSQL lacks something: {outcome.error}"
            raise Unavailable(message, scratch.extension_hint(outcome.error))
        return outcome

    def _drive(self, request: dict[str, object], tree: Tree, bench: Workbench) -> Outcome:
        # Only the project's own code can say which it uses.
        engines = [name for name in ("postgresql", "mysql") if scratch.programs_for(name, bench)]
        files = {
            "main.py": (_DRIVERS / self.driver).read_bytes(),
            "factoryops_scratch.py": (_DRIVERS / "factoryops_scratch.py").read_bytes(),
        }
        with (
            scratch.replay_program("host", bench, *engines) as host,
            bench.checkout(tree) as workspace,
        ):
            request |= {"host": host.argv, "engines": ["sqlite", *engines]}
            files["request.json"] = json.dumps(request).encode()
            for name, content in files.items():
                workspace.write(globs.join(self.workdir, f"{_SCRATCH}/{name}"), content)
            command = interpreter(self.workdir, self.python, [f"{_SCRATCH}/main.py"])
            result = workspace.run(
                ["/bin/sh", "-c", command],
                title="migrate a scratch database",
                cwd=self.workdir,
                programs=host.shown,
            )
            written = workspace.read(globs.join(self.workdir, f"{_SCRATCH}/outcome.json"))
        try:
            return _OUTCOME.validate_json(written or b"")
        except ValidationError:
            code = result.code_or("migration_failed")
            return Outcome(error=f"Python {result.ending}.\n{result.excerpt()}".strip(), code=code)
