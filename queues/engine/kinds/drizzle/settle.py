"""Bring a change's migrations onto the target's folder, under their final numbers."""

import codecs
from collections.abc import Iterator
from dataclasses import replace

from queues.engine.findings import Finding, Rejected, TargetBroken, split_by_age
from queues.engine.hints import restack_hint
from queues.engine.kinds.base import Allocation, Settlement
from queues.engine.kinds.drizzle import structure
from queues.engine.kinds.drizzle.advice import REWRITTEN_AT_LANDING
from queues.engine.kinds.drizzle.delta import Delta
from queues.engine.kinds.drizzle.extend import Extension
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.kit import open_kit, remember_survey, survey
from queues.engine.kinds.drizzle.metadata import Facts, schema_facts
from queues.engine.kinds.drizzle.prove import stale_snapshot
from queues.engine.kinds.history_findings import already_landed
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Edits, Tree


def settle(delta: Delta, merged: Tree, bench: Workbench) -> Settlement:
    base, head, onto = delta.base, delta.head, delta.onto
    if head.files == base.files and not onto.problem:
        return Settlement()
    if onto.problem and (head.problem or onto.files != base.files):
        raise TargetBroken(f"On the target, {onto.journal_path} {onto.problem}.")
    if base.problem or delta.rewrites_journal:
        settlement = _as_written(delta)
    else:
        with blame_by(lambda: survey(delta.project, onto.tree, bench)):
            settlement = _through_the_tool(delta, merged, bench)
    settled = Folder(delta.project, merged.edit(settlement.edits))
    faults = split_by_age(*(structure.inspect(f, delta.advice) for f in (settled, onto)))
    # What was only a warning on the branch, because settling cures it, may not survive settling.
    remaining = [] if onto.problem else [fault for fault in faults if fault.is_error]
    return replace(settlement, findings=[*settlement.findings, *remaining])


def _as_written(delta: Delta) -> Settlement:
    """A waived rewrite of the journal, or the mending of an unreadable one, has no tool to ask."""
    head, onto = delta.head, delta.onto
    if onto.files != delta.base.files:
        raise _conflict(delta, onto.journal_path)
    paths = {*head.files, *onto.files, *filter(None, (head.bundle_path, onto.bundle_path))}
    allocations = [Allocation(delta.project.name, entry.tag, entry.tag) for entry in delta.authored]
    return Settlement({path: head.tree.files.get(path) for path in paths}, allocations)


def _through_the_tool(delta: Delta, merged: Tree, bench: Workbench) -> Settlement:
    project, added = delta.project, delta.added
    findings = [*_notes(delta), *_judge_rewritten_tip(delta, bench)]
    edits = _carried_sql(delta) | delta.onto.journal_edit() | _carried_metadata(delta)
    start = Folder(project, merged.edit(edits))
    repairs_tip = delta.rewrites_base_tip and start.entries[-1:] == delta.base.entries[-1:]
    if not (added or repairs_tip):
        return Settlement(edits, findings=findings, moves=_moves(delta, delta.already_landed))

    with open_kit(project, merged, bench) as kit:
        extension = Extension(kit, start, delta.head)
        tags = [extension.append(entry, is_last=entry is added[-1]) for entry in added]
        if not added:
            extension.rewrite_tip()
        edits |= extension.finish()
    remember_survey(project, merged.edit(edits), bench, extension.survey)
    findings += _stale_snapshot(delta, extension.survey.facts, bench)
    allocations = [
        Allocation(project.name, old.tag, new, is_restamped=old.when != extension.stamp_of(new))
        for old, new in zip(added, tags, strict=True)
    ]
    final = delta.already_landed | {allocation.old: allocation.new for allocation in allocations}
    return Settlement(edits, allocations, findings, _moves(delta, final))


def _moves(delta: Delta, tags: dict[str, str]) -> dict[str, str]:
    return {delta.head.sql_path(old): delta.head.sql_path(new) for old, new in tags.items()}


def _notes(delta: Delta) -> Iterator[Finding]:
    for tag, twin in delta.already_landed.items():
        yield already_landed(tag, twin, delta.head.sql_path(tag))


def _judge_rewritten_tip(delta: Delta, bench: Workbench) -> Iterator[Finding]:
    """A landed snapshot may be replaced only by what the tool makes of the schema."""
    name = str(delta.base_tip_name)
    if delta.rewrites_base_tip and delta.base.snapshot(name) is not None:
        written = schema_facts(delta.head.snapshot(name))
        trees = (delta.change.base, delta.change.head)
        if delta.relinks(name):
            return
        if written == schema_facts(delta.base.tip) or not any(
            written == survey(delta.project, tree, bench).facts for tree in trees
        ):
            yield delta.history_edit(delta.base.snapshot_path(name))


def _carried_sql(delta: Delta) -> Edits:
    """Changes to SQL files that are no new migration: waived edits, and files that never run."""
    base, head, onto = delta.base, delta.head, delta.onto
    # A file that the base held unlisted, and the branch now lists, moves to its new number.
    edits: Edits = {
        onto.sql_path(entry.tag): None
        for entry in delta.added
        if entry.tag in base.sql and entry.tag not in onto.tags
    }
    listed = {entry.tag: entry for entry in base.entries}
    for tag in (base.sql.keys() | head.sql.keys()) - {entry.tag for entry in delta.authored}:
        if (blob := head.sql.get(tag)) == base.sql.get(tag):
            continue
        if onto.sql.get(tag) in (base.sql.get(tag), blob):
            edits[onto.sql_path(tag)] = blob
        elif tag in listed and (twins := delta.twins_on_target(listed[tag], base)):
            edits[onto.sql_path(twins[-1])] = blob
        else:
            raise _conflict(delta, head.sql_path(tag))
    return edits


def _carried_metadata(delta: Delta) -> Edits:
    """Reformatted, restored and (if waived) edited files, where the target left them alone."""
    base, head, onto = delta.base, delta.head, delta.onto
    names = base.meta.keys() | {entry.snapshot for entry in base.entries if entry.tag in onto.tags}
    paths = [base.snapshot_path(name) for name in sorted(names)]
    if head.journal == base.journal and not head.is_abridged:
        paths.append(base.journal_path)
    parents = {link.parent: name for name, link in onto.links.items()}
    forking = {
        head.snapshot_path(name)
        for name, link in head.links.items()
        if parents.get(link.parent, name) != name
        and link != base.links.get(name)
        and not delta.relinks(name)
    }
    changed = [
        path
        for path in paths
        if head.files.get(path) != base.files.get(path) == onto.files.get(path)
        and path not in forking
    ]
    contents = head.tree.read_many(list(filter(head.tree.has_file, changed)))
    readable = (path for path in changed if not contents.get(path, b"").startswith(codecs.BOM_UTF8))
    return {path: head.files.get(path) for path in readable}


def _stale_snapshot(delta: Delta, landed: Facts, bench: Workbench) -> Iterator[Finding]:
    if delta.head.tip is None:
        return
    theirs = schema_facts(delta.head.tip)
    # If the branch's snapshot makes the same step as the tool's, no further run is needed.
    if theirs ^ schema_facts(delta.base.tip) == landed ^ schema_facts(delta.onto.tip):
        return
    same_schema = delta.change.onto is delta.change.base
    actual = landed if same_schema else survey(delta.project, delta.change.head, bench).facts
    if theirs == actual:
        return
    finding = replace(
        stale_snapshot(delta.head, actual, bench).as_warning(), hint=REWRITTEN_AT_LANDING
    )
    old = schema_facts(delta.base.tip) ^ survey(delta.project, delta.change.base, bench).facts
    yield finding.as_old() if theirs ^ actual == old else finding


def _conflict(delta: Delta, path: str) -> Rejected:
    message = f"The branch rewrites {path}, and {delta.change.target_name} has changed it since."
    hint = f"Run `{delta.advice.restore(path)}` and commit. {restack_hint(delta.change)}"
    return Rejected(Finding("conflict", message, hint, path))
