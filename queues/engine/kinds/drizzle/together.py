"""Drizzle runs all pending migrations in one transaction, however they landed."""

import re

from queues.engine.findings import Finding, Severity
from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.upgrade import Upgrade
from queues.engine.proof.replay.protocol import Trial
from queues.engine.proof.trials import run_trial

# What PostgreSQL lets a transaction do only if an earlier one has committed the first part.
_NEW_LABEL = re.compile(r"\bADD\s+VALUE\s+(?:IF\s+NOT\s+EXISTS\s+)?('[^']*')", re.IGNORECASE)


def deployed_together(upgrade: Upgrade) -> list[Finding]:
    """Try a database that still lacks the last landed migration whose enum value is now used."""
    start, end, sql = upgrade.start, upgrade.end, upgrade.sql
    if end.project.options.migrate or chain.engine_for(end.dialect(upgrade.bench)) != "postgresql":
        return []
    landed = chain.scripts(start, start.order)
    adding = [
        position
        for position, script in enumerate(landed)
        if any(label in sql for text in script.statements for label in _NEW_LABEL.findall(text))
    ]
    if not adding:
        return []
    deployed, pending = landed[: adding[-1]], landed[adding[-1] :]
    together = [*pending, *chain.scripts(end, upgrade.tags)]
    preparation = chain.preparation(end, "postgresql")
    trial = Trial("postgresql", preparation, deployed, together, None, None)
    failure = run_trial(trial, upgrade.bench).upgrade_failure
    if failure is None or failure.script not in upgrade.tags:
        return []
    first = pending[0].name
    message = (
        f"It works once {first} is deployed. But Drizzle runs all pending migrations in one "
        f"transaction, and together with that one, {failure}"
    )
    hint = f"Deploy {first} to every database before this is deployed."
    path = end.sql_path(failure.script)
    return [Finding("migration_failed", message, hint, path, Severity.WARNING)]
