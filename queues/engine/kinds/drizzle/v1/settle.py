"""Give snapshots to migrations that have their final names.

The author's stay if drizzle-kit accepts them beside the target's and then finds nothing to
generate: they record renames exactly, and a fork is no fault. Otherwise the tool writes new ones.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from queues.engine.findings import CommandFailed, Finding, split_by_age
from queues.engine.kinds.base import Settlement
from queues.engine.kinds.drizzle.advice import REWRITTEN_AT_LANDING
from queues.engine.kinds.drizzle.formatting import examples_in
from queues.engine.kinds.drizzle.kit import Clock
from queues.engine.kinds.drizzle.metadata import Facts
from queues.engine.kinds.drizzle.project import BUNDLE
from queues.engine.kinds.drizzle.prove import stale_snapshot
from queues.engine.kinds.drizzle.v1 import structure
from queues.engine.kinds.drizzle.v1.delta import Delta
from queues.engine.kinds.drizzle.v1.folder import Folder
from queues.engine.kinds.drizzle.v1.kit import open_kit
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Edits, Tree


def add_snapshots(delta: Delta, renamed: Settlement, merged: Tree, bench: Workbench) -> Settlement:
    edits, findings = renamed.edits | delta.carried(), list(renamed.findings)
    start = delta.onto.at(merged.edit(edits))
    tags = {
        allocation.old: allocation.new
        for allocation in renamed.allocations
        if allocation.new in start.sql
    }
    with blame_by(lambda: delta.onto.is_stale(bench)):
        if tags and (kept := _kept(delta, start, tags, bench)):
            edits |= kept
        elif tags:
            edits |= fresh_snapshots(start, list(tags.values()), bench, author=delta.head)
            findings += _stale(delta, bench)
        elif delta.rewrites_base_tip and delta.head.is_stale(bench):
            findings.append(delta.history_edit(delta.base.last_snapshot_path))
    findings += _new_errors(delta, start.at(merged.edit(edits)))
    return replace(renamed, edits=edits, findings=findings)


def fresh_snapshots(
    folder: Folder, tags: Sequence[str], bench: Workbench, *, author: Folder | None = None
) -> Edits:
    """Snapshots for the folder's last migrations. All that they change is in the very last."""
    project, tree = folder.project, folder.tree
    earlier = {tag: content for tag, content in folder.contents().items() if tag not in tags}
    recorded = max((tag for tag, content in earlier.items() if content), default="")
    unrecorded = [folder.sql_path(tag) for tag in folder.sql if tag > recorded]
    sql = ";\n".join(
        text.decode(errors="replace") for text in tree.read_followed(unrecorded).values()
    )
    written: dict[str, bytes] = {}
    sides = [folder, *filter(None, [author])]
    snapshots = examples_in(*((s.tree, s.snapshot_path(max(s.graph))) for s in sides if s.graph))
    bundles = examples_in(*((side.tree, side.bundle_path) for side in sides))
    with open_kit(project, tree, bench) as kit:
        for tag in tags:
            # Held at the folder's own time, the tool lists it under its final name in a bundle.
            moment, name = structure.timestamp_in(tag), tag.partition("_")[2] or "migration"
            clock = Clock(moment, moment) if moment else Clock.real()
            generated = kit.generate(name, earlier, clock, sql=sql) if tag == tags[-1] else None
            generated = generated or kit.generate(name, earlier, clock, custom=True)
            assert generated is not None
            written[folder.snapshot_path(tag)] = earlier[tag] = generated.snapshot
            if generated.bundle is not None:
                if generated.tag != tag:
                    raise CommandFailed(_misnamed(folder, tag))
                written[project.path(BUNDLE)] = generated.bundle
        examples = {path: bundles if path.endswith(BUNDLE) else snapshots for path in written}
        written = kit.reformat(written, examples)
    return {path: tree.store(content) for path, content in written.items()}


def _kept(delta: Delta, start: Folder, tags: Mapping[str, str], bench: Workbench) -> Edits | None:
    head = delta.head
    if not tags.keys() <= head.graph.keys():
        return None
    edits: Edits = {start.snapshot_path(new): head.snapshots[old] for old, new in tags.items()}
    if bundle := head.bundle_path or delta.onto.bundle_path:
        listed = head.tree.read_text(bundle) if head.bundle_path else ""
        if any(f"/{tag}/" not in listed for tag in start.sql):
            return None
        edits[bundle] = head.tree.files[bundle]
    folder = start.at(start.tree.edit(edits))
    ids = {node.id for node in folder.graph.values()}
    is_rooted = all(ids.issuperset(head.graph[old].parents) for old in tags)
    # The tool refuses forks that conflict. Whether they do in this order is for the proof to say.
    with suppress(CommandFailed):
        if is_rooted and not _new_errors(delta, folder) and not folder.is_stale(bench):
            return edits
    return None


def _new_errors(delta: Delta, settled: Folder) -> list[Finding]:
    faults = split_by_age(
        *(structure.inspect(side, delta.advice) for side in (settled, delta.onto))
    )
    return [fault for fault in faults if fault.is_error]


def _stale(delta: Delta, bench: Workbench) -> Iterator[Finding]:
    head = delta.head
    with suppress(CommandFailed):
        if head.has_tip and head.is_stale(bench):
            finding = stale_snapshot(head, head.survey(bench).facts, bench).as_warning()
            finding = replace(finding, hint=REWRITTEN_AT_LANDING)
            is_old = _unrecorded(head, bench) == _unrecorded(delta.base, bench)
            yield finding.as_old() if is_old else finding


def _unrecorded(folder: Folder, bench: Workbench) -> Facts:
    return folder.recorded(bench) ^ folder.survey(bench).facts


def _misnamed(folder: Folder, tag: str) -> Finding:
    message = f"drizzle-kit gives no folder the name {tag}, so it cannot list it in {BUNDLE}."
    hint = "Generate the migration again, move your SQL into it and remove the old folder."
    return Finding("verify_failed", message, hint, folder.sql_path(tag))
