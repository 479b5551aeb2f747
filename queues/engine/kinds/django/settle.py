"""Renumber and re-parent an app's new migrations. Nothing changes in them but those literals."""

import re
from collections.abc import Mapping

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, TargetBroken, listing, split_by_age
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Allocation, Settlement, late_copy
from queues.engine.kinds.django import files
from queues.engine.kinds.django.files import MAX_FILE
from queues.engine.kinds.django.graph import Graph
from queues.engine.kinds.python import history, lineage
from queues.engine.kinds.python.lineage import Link
from queues.engine.merge.python_source import Source, Span
from registry import globs
from registry.remotes.tree import Blob, Edits, Tree


class Delta:
    def __init__(self, change: Change, folder: str, label: str | None) -> None:
        self.change = change
        self.head = Graph(change.head, folder, label)
        self.base, self.onto = (
            Graph(t, folder, self.head.label) for t in (change.base, change.onto)
        )
        base, head, onto = self.base, self.head, self.onto
        # What has landed under another name: from a branch that this one is stacked on, or copies.
        moved = {
            n
            for n in base.files
            if base.files[n].digest != getattr(onto.files.get(n), "digest", "")
        }
        recent = {n for n in onto.files if onto.files[n] != base.files.get(n)}
        authored = head.files.keys() - base.files.keys()
        self.landed_as = history.twins(
            base.digests(moved) | head.digests(authored), onto.digests(recent)
        )
        self.copies = sorted(authored & self.landed_as.keys())
        self.new = sorted(authored - self.landed_as.keys())


def settle(namespace: str, delta: Delta, merged: Tree) -> Settlement:
    head, onto, change = delta.head, delta.onto, delta.change
    edits = history.carried(change, list(map(delta.base.path, delta.base.files)))
    for name in delta.copies:
        if {*head.files[name].named("dependencies", head.label)} & {*delta.new}:
            raise late_copy(name, delta.landed_as[name], head.path(name))
    # A squash stands for old migrations, and so keeps its name and place.
    squashes = [name for name in delta.new if head.files[name].named("replaces", head.label)]
    parents = {
        name: head.files[name].named("dependencies", head.label)
        for name in delta.new
        if name not in squashes
    }
    plan = lineage.plan(
        parents,
        tip_after=lambda _parent: onto.leaves[0] if len(onto.leaves) == 1 else None,
        base_tips=delta.base.leaves,
        landed_as=delta.landed_as,
    )
    names = {name: name for name in squashes} | _final_names(plan, delta)
    _refuse_moving_what_is_squashed(delta, squashes, names)
    for name, final in names.items():
        edits[head.path(final)] = _rewritten(delta, name, plan.get(name, {}), names)
    settled = Graph(merged.edit(edits), head.folder, head.label)
    edits |= _max_file(change, settled)
    _require_sound(delta, Graph(merged.edit(edits), head.folder, head.label))
    return Settlement(
        edits,
        [Allocation(namespace, name, final) for name, final in names.items()],
        [history.already_landed(n, delta.landed_as[n], head.path(n)) for n in delta.copies],
        {head.path(old): head.path(new) for old, new in (delta.landed_as | names).items()},
    )


def redirect(settled: Tree, graph: Graph, renamed: Mapping[str, str], paths: list[str]) -> Edits:
    """Follow the renames in `paths`, which are new migrations. The app's own have done so."""
    edits: Edits = {}
    for path, content in settled.read_followed(paths).items():
        _refuse_import(path, content, graph, renamed)
        stale = [
            reference.name
            for reference in files.read(content).references
            if reference.app == graph.label and reference.name.value in renamed
        ]
        if stale and globs.parent(path) != graph.folder:
            source = Source(content)
            new = (
                (reference.span, source.quoted(renamed[reference.value], reference.span))
                for reference in stale
            )
            edits[path] = history.rewritten(settled, path, source.edited(new))
    return edits


def max_file_for(graph: Graph, like: bytes = b"\n") -> Blob:
    ending = "\r\n" if like.endswith(b"\r\n") else "\n"
    return graph.tree.store(f"{graph.leaves[0]}{ending}".encode())


def _final_names(plan: lineage.Plan, delta: Delta) -> dict[str, str]:
    last, names = delta.onto.last_number, dict[str, str]()
    for name, links in plan.items():
        own = numbers.number_of(name)
        is_in_place = all(old == link.name for old, link in links.items())
        final = name
        if own and not (is_in_place and int(own) > int(last) and name not in delta.onto.files):
            final = numbers.following(last.zfill(len(own))) + name.removeprefix(own)
        while final in delta.onto.files or final in names.values():
            later = own and numbers.following(numbers.number_of(final)) + name.removeprefix(own)
            final = later or f"{final}_again"
        names[name], last = final, numbers.number_of(final) or last
    return names


def _rewritten(
    delta: Delta, name: str, links: Mapping[str | None, Link], names: Mapping[str, str]
) -> Blob:
    head = delta.head
    path, file, blob = head.path(name), head.files[name], head.tree.files[head.path(name)]
    final = {old: names[link.name] if link.is_new else link.name for old, link in links.items()}
    replaced = {
        reference.name.span: new
        for reference in file.references
        if reference.app == head.label
        and reference.field != "replaces"
        and (
            new := (final if reference.field == "dependencies" else names).get(reference.name.value)
        )
        and new != reference.name.value
    }
    if not (replaced or None in final):
        return blob
    if file.is_computed or (None in final and file.insertion is None):
        leaves = listing(delta.onto.leaves)
        message = f"{path} must follow {leaves}, but its `dependencies` are no plain list."
        hint = "Write them out as a list of pairs, or merge the target and correct them yourself."
        raise Rejected(Finding("multiple_heads", message, hint, path))
    source = Source(head.tree.read_followed([path])[path])
    changes: list[tuple[Span, str]] = [
        (span, source.quoted(new, span)) for span, new in replaced.items()
    ]
    if None in final and file.insertion:
        pair = f"({source.quoted(head.label)}, {source.quoted(final[None])})"
        is_last = source.text[file.insertion.start] == "]"
        changes.append(
            (
                file.insertion,
                pair
                + ("" if is_last else "," if source.text[file.insertion.start].isspace() else ", "),
            )
        )
    return history.rewritten(head.tree, path, source.edited(changes))


def _refuse_moving_what_is_squashed(
    delta: Delta, squashes: list[str], names: Mapping[str, str]
) -> None:
    head = delta.head
    for squash in squashes:
        inside = {*head.files[squash].named("replaces", head.label)}
        is_moved = any(
            new != old for old, new in (delta.landed_as | dict(names)).items() if old in inside
        )
        if is_moved or squash in delta.onto.files:
            message = f"{squash} squashes migrations that must be renumbered behind the target's."
            hint = (
                "Leave the squash out, and make it in a change of its own once these have landed."
            )
            raise Rejected(Finding("multiple_heads", message, hint, head.path(squash)))


def _refuse_import(path: str, content: bytes, graph: Graph, renamed: Mapping[str, str]) -> None:
    package = graph.folder.replace("/", ".").rpartition(".migrations")[0].rpartition(".")[2]
    here = r"""|["']""" * (globs.parent(path) == graph.folder)
    for old in renamed:
        if re.search(
            rf"(\b{re.escape(package)}\.migrations{here})\.{re.escape(old)}\b",
            content.decode(errors="replace"),
        ):
            message = f"{path} imports {old}, which becomes {renamed[old]} as it lands."
            hint = "Copy what it needs into the file. A migration's code is never rewritten."
            raise Rejected(Finding("migration_failed", message, hint, path))


def _max_file(change: Change, settled: Graph) -> Edits:
    path = globs.join(settled.folder, MAX_FILE)
    is_removed = path in change.paths and path not in change.head.files
    holder = next((tree for tree in (change.onto, change.head) if tree.has_file(path)), None)
    if is_removed or holder is None:
        return {path: None}
    return {path: max_file_for(settled, holder.read(path))} if len(settled.leaves) == 1 else {}


def _require_sound(delta: Delta, settled: Graph) -> None:
    if len(delta.onto.leaves) > 1 and len(settled.leaves) > 1 and delta.new:
        fault = next((f for f in delta.onto.inspect() if f.code == "multiple_heads"), None)
        if fault:
            raise TargetBroken(
                f"On the target, {fault.message}", "Submit a merge migration for it."
            )
    for fault in split_by_age(settled.inspect(), delta.onto.inspect()):
        if fault.is_error:
            hint = (
                "Delete the branch's merge migrations, since landing joins its migrations itself."
            )
            raise Rejected(
                Finding(
                    fault.code,
                    fault.message,
                    hint if fault.code == "multiple_heads" else fault.hint,
                    fault.path,
                )
            )
