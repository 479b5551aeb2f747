"""What a proof says of populated tables: failures on rows, lost values and lock hazards."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from queues.engine.findings import Finding, Severity, listing
from queues.engine.proof.replay.protocol import Failure, Hazard, RowsOutcome, Script, Trial
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.proof.trials import scripts_at
from queues.engine.workbench import RowsPolicy
from registry.remotes.tree import Tree

# From the errors of all three engines to the kind of row, and the usual cure.
_CAUSES = {
    r"null value|NOT NULL|cannot be null|use of NULL|have a default value": (
        "a row that has no value for that column",
        "Give the column a default, or fill it with an UPDATE before it becomes NOT NULL.",
    ),
    r"unique|duplicate|exclusion": (
        "two rows with the same value",
        "Delete or change the repeats first.",
    ),
    r"too long|exceeds maximum": (
        "a row with long text",
        "Shorten the long values first, or keep the column wide.",
    ),
    r"(?<!index )out of range|overflow": (
        "a row with a large or negative number",
        "Bring the values into range first, or keep the wider type.",
    ),
    r"foreign key": (
        "a row that refers to no parent",
        "Delete or mend such rows first. PostgreSQL can also add the key as NOT VALID.",
    ),
    r"check constraint|constraint \S+ failed": (
        "a row that the new check refuses",
        "Mend such rows first. PostgreSQL can also add the check as NOT VALID.",
    ),
    r"invalid input|incorrect \w+ value|truncated|invalid json": (
        "a row whose value the new type does not take",
        "Map or clear such values first.",
    ),
    r"pending trigger events": (
        "any row that the same transaction has changed",
        "Change the rows in one migration, and the table in the next.",
    ),
    "": ("rows that today's constraints allow", "Handle such rows in the migration."),
}
_IF_NO_SUCH_ROWS = "If your data cannot hold such rows, name SQL with your own as `seed`."
_KEYS_PRAGMA = re.compile(r"\bPRAGMA\s+foreign_keys\s*=\s*(\w+)", re.IGNORECASE)
_IF_KEYS_ARE_ON = (
    "SQLite ignores `PRAGMA foreign_keys=OFF` in a transaction, so dropping a table deletes or "
    "orphans the rows that refer to it. Turn them off before you migrate. Where FactoryOps runs "
    "the SQL itself, put that same statement into `bootstrap`."
)
_HAZARDS = {
    "rewrite": (
        "rewrites {table}",
        "Add a new column, fill it in batches, and then switch to it.",
    ),
    "index": (
        "builds the index {name} on {table}",
        "Use CREATE INDEX CONCURRENTLY, outside a transaction.",
    ),
    "validation": (
        "checks every row of {table} against {name}",
        "Add the constraint as NOT VALID, and VALIDATE it in a later transaction.",
    ),
}


def seed_at(start: Tree, policy: RowsPolicy) -> Script | None:
    """The target's copy, which suits the schema that it is loaded into."""
    return next(map(Script.without_psql, scripts_at(start, [policy.seed])), None)


def asking_for_rows(
    trial: Trial, start: Tree, policy: RowsPolicy | None, *, enforces_keys: bool = False
) -> Trial:
    """The bootstrap has the last word on whether SQLite enforces foreign keys."""
    if policy is None or not trial.upgrade:
        return trial
    for value in _KEYS_PRAGMA.findall(_sql_of(trial.preparation)):
        enforces_keys = value.lower() in ("on", "1", "true", "yes")
    return replace(
        trial,
        watches_locks=True,
        with_rows=policy.level != "off",
        seed=seed_at(start, policy),
        enforces_keys=enforces_keys and trial.engine == "sqlite",
    )


def with_findings(
    proof: Proof,
    rows: RowsOutcome | None,
    hazards: Sequence[Hazard],
    policy: RowsPolicy | None,
    scripts: Sequence[Script],
) -> Proof:
    """The proof on empty tables, and what else was seen. `scripts` are named by their paths."""
    if proof.status is ProofStatus.FAILED or policy is None:
        return proof
    faults = list(_faults(rows, policy, scripts)) if rows else []
    findings = [*proof.findings, *faults, *_warnings(hazards, scripts)]
    status: ProofStatus = proof.status
    detail = proof.detail
    if faults:
        only = ' That is only a warning, unless rows = "reject".' * (policy.level == "warn")
        detail += f" On populated tables: {faults[0].code}.{only}"
    elif rows and rows.filled:
        detail += f" That was repeated with rows in {listing(rows.filled)}."
    if gap := _gap_in(rows, policy) if rows else "":
        detail += gap
        status = ProofStatus.WEAKER if status is ProofStatus.PASSED else status
    # A mere warning must not hide from `require_proof` that a part did not run.
    if faults and (faults[0].is_error or status is ProofStatus.PASSED):
        status = ProofStatus.FAILED
    return replace(proof, status=status, detail=detail, findings=findings)


def _gap_in(rows: RowsOutcome, policy: RowsPolicy) -> str:
    if rows.obstacle:
        cure = "Mend the seed." if policy.seed else "`seed` can name SQL that makes some."
        return f" Rows could not be made. {rows.obstacle} {cure}"
    return f" The seed leaves {listing(rows.empty)} empty." if rows.empty and policy.seed else ""


def _faults(rows: RowsOutcome, policy: RowsPolicy, scripts: Sequence[Script]) -> Iterator[Finding]:
    severity = Severity.ERROR if policy.level == "reject" else Severity.WARNING
    if failure := rows.failure:
        row, cure = _cause_of(failure)
        if rows.cascades and "FOREIGN KEY" in failure.error:
            row, cure = "a row that another refers to", _IF_KEYS_ARE_ON
        source = f" in {policy.seed}" if policy.seed else ""
        message = f"It works on empty tables, but not on {row}{source}. {failure}"
        hint = cure if policy.seed else f"{cure} {_IF_NO_SUCH_ROWS}"
        path = _path_of(failure.statement, scripts)
        yield Finding("fails_on_rows", message, hint, path, severity)
    if rows.losses:
        message = f"On populated tables, values are lost: {listing(rows.losses)}."
        hint = "Keep or copy them. If that is meant, pick them out first with a WHERE or a CASE."
        if any(loss.startswith(tuple(rows.cascades)) for loss in rows.losses):
            hint = _IF_KEYS_ARE_ON
        yield Finding("data_loss", message, hint, _path_of("", scripts), severity)


def _cause_of(failure: Failure) -> tuple[str, str]:
    # Quoted names and values say nothing of the cause.
    error = re.sub(r""""[^"]*"|'[^']*'""", "_", failure.error)
    return next(cause for pattern, cause in _CAUSES.items() if re.search(pattern, error, re.I))


def _warnings(hazards: Sequence[Hazard], scripts: Sequence[Script]) -> Iterator[Finding]:
    for kind, (work, cure) in _HAZARDS.items():
        if found := [hazard for hazard in hazards if hazard.kind == kind]:
            works = dict.fromkeys(work.format(table=one.table, name=one.name) for one in found)
            message = f"It {listing(works)}, under a lock that stops writes until it ends."
            hint = f"On a large table, that is an outage. {cure}"
            path = _path_of(found[0].statement, scripts)
            yield Finding("lock_hazard", message, hint, path, Severity.WARNING)


def _path_of(statement: str, scripts: Sequence[Script]) -> str:
    holders = (each for each in scripts if any(statement.strip() in s for s in each.statements))
    return next((script.name for script in (*holders, *scripts)), "")


def _sql_of(scripts: Sequence[Script]) -> str:
    return "\n".join(statement for script in scripts for statement in script.statements)
