"""Restore a missing or stale last snapshot through the tool."""

from queues.engine.findings import Finding, Severity
from queues.engine.kinds.base import ProofStatus, Settlement
from queues.engine.kinds.drizzle import structure
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.extend import Extension
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.history import History
from queues.engine.kinds.drizzle.kit import open_kit
from queues.engine.kinds.drizzle.prove import prove_alone
from queues.engine.workbench import Workbench


def repair(folder: Folder, bench: Workbench, *, force: bool) -> Settlement:
    site, tree = folder.site, folder.tree
    if folder.problem:
        return Settlement(findings=structure.inspect(folder, Advice(site)))
    if not folder.entries:
        return Settlement()
    if folder.has_tip and not folder.is_stale(bench):
        return Settlement()

    findings = objections(folder, bench, force=force)
    if any(finding.is_error for finding in findings):
        return Settlement(findings=findings)
    with open_kit(site, tree, bench) as kit:
        extension = Extension(kit, folder, folder)
        extension.rewrite_tip()
        return Settlement(extension.finish(), findings=findings)


def objections(folder: History, bench: Workbench, *, force: bool) -> list[Finding]:
    # A snapshot hides from `generate` whatever it holds, so the SQL must hold that too.
    proof = prove_alone(folder, bench, for_repair=True)
    findings = list(proof.findings)
    path = folder.last_snapshot_path
    if proof.status is ProofStatus.NOT_RUN:
        message = f"Nothing shows that the SQL makes this schema. {proof.detail}"
        generate = Advice(folder.site).generate()
        hint = f"Run `{generate}` if the schema has changed since the last migration."
        severity = Severity.ERROR if folder.has_tip else Severity.WARNING
        findings.append(Finding("snapshot_mismatch", message, hint, path, severity))
    return [finding.as_warning() for finding in findings] if force else findings
