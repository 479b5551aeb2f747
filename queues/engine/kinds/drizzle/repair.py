"""Mend what can be mended with no effect on any database, and have the tool write the snapshots."""

import codecs
from contextlib import suppress

from queues.engine.findings import CommandFailed, Finding, Severity, listing
from queues.engine.kinds.base import ProofStatus, Settlement
from queues.engine.kinds.drizzle import metadata, structure
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.extend import Extension
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.formatting import laid_out_like
from queues.engine.kinds.drizzle.history import History
from queues.engine.kinds.drizzle.kit import open_kit
from queues.engine.kinds.drizzle.prove import prove_alone
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits


def repair(folder: Folder, bench: Workbench, *, force: bool) -> Settlement:
    if folder.problem:
        return Settlement(findings=structure.inspect(folder, Advice(folder.project)))
    edits, findings = Edits(), list[Finding]()
    # The first needs the commit's history, which an edited tree no longer has.
    for mend in (_without_phantoms, _without_marks, _without_strays, _unforked):
        step = mend(folder, bench)
        edits, findings = edits | step.edits, [*findings, *step.findings]
        folder = folder.at(folder.tree.edit(step.edits))
    if (
        not folder.entries
        or folder.tags_without_sql
        or (folder.has_tip and not folder.is_stale(bench))
    ):
        return Settlement(edits, findings=findings)
    findings += repair_blockers(folder, bench, force=force)
    if not any(finding.is_error for finding in findings):
        with open_kit(folder.project, folder.tree, bench) as kit:
            extension = Extension(kit, folder, folder)
            extension.rewrite_tip()
            edits |= extension.finish()
    return Settlement(edits, findings=findings)


def _without_marks(folder: Folder, bench: Workbench) -> Settlement:
    tree = folder.tree
    paths = (fault.path for fault in _faults(folder) if fault.subject == "bom")
    return Settlement({p: tree.store(tree.read(p).removeprefix(codecs.BOM_UTF8)) for p in paths})


def _without_phantoms(folder: Folder, bench: Workbench) -> Settlement:
    tags = [] if folder.bundle_path else sorted(folder.never_applied_tags(folder.tree.revision))
    message = f"{listing(tags)} never had SQL, so no database has run that. The journal drops it."
    note = Finding("entry_without_sql", message, "", folder.journal_path, Severity.INFO)
    return Settlement(
        Folder(folder.project, folder.tree, tags).journal_edit(), findings=[note] * bool(tags)
    )


def _without_strays(folder: Folder, bench: Workbench) -> Settlement:
    """One that belongs to unlisted SQL stays, as that does."""
    unlisted = {metadata.prefix_of(tag) for tag in folder.sql.keys() - folder.tags}
    strays = (
        fault.path for fault in _faults(folder) if fault.subject == "stray" and fault.is_error
    )
    named = {path: path.rpartition("/")[2] for path in strays}
    return Settlement(
        {
            path: None
            for path, name in named.items()
            if name in folder.links and metadata.prefix_of(name) not in unlisted
        }
    )


def _unforked(folder: Folder, bench: Workbench) -> Settlement:
    edits = Edits()
    if not folder.forked:
        return Settlement()
    # The tool may not read a snapshot of an old format. That fork is then left to `way_out`.
    with suppress(CommandFailed), open_kit(folder.project, folder.tree, bench) as kit:
        for _ in folder.links:
            if not (forked := folder.forked):
                return Settlement(edits)
            name, snapshot = forked[0], folder.snapshot(forked[0]) or {}
            earlier = [link for n, link in folder.links.items() if n < name and not link.problem]
            own_id = folder.links[name].id
            is_taken = own_id in {link.id for link in earlier}
            ids = {"parent_id": earlier[-1].id, "own_id": "" if is_taken else own_id}
            copy = kit.copy(snapshot, folder.journal or {}, **ids)
            if metadata.schema_facts(metadata.parse(copy)) != metadata.schema_facts(snapshot):
                break
            path = folder.snapshot_path(name)
            edits[path] = folder.tree.store(laid_out_like(copy, [folder.tree.read(path)]))
            folder = folder.at(folder.tree.edit(edits))
    return Settlement()


def _faults(folder: Folder) -> list[Finding]:
    return structure.inspect(folder, Advice(folder.project))


def repair_blockers(folder: History, bench: Workbench, *, force: bool) -> list[Finding]:
    # A snapshot hides from `generate` whatever it holds, so the SQL must hold that too.
    proof = prove_alone(folder, bench, for_repair=True)
    findings = list(proof.findings)
    path = folder.last_snapshot_path
    if proof.status is ProofStatus.NOT_RUN:
        message = f"Nothing shows that the SQL makes this schema. {proof.detail}"
        generate = Advice(folder.project).generate()
        hint = f"Run `{generate}` if the schema has changed since the last migration."
        severity = Severity.ERROR if folder.has_tip else Severity.WARNING
        findings.append(Finding("snapshot_mismatch", message, hint, path, severity))
    return [finding.as_warning() for finding in findings] if force else findings
