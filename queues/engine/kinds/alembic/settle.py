"""Re-parent a branch's revisions. An id changes only if it is taken, or if ids count upwards."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, TargetBroken, split_by_age
from queues.engine.kinds import numbers
from queues.engine.kinds.alembic.graph import Graph
from queues.engine.kinds.alembic.locations import Locations
from queues.engine.kinds.base import Allocation, Settlement, late_copy
from queues.engine.kinds.python import history, lineage
from queues.engine.merge.python_source import Source, Span
from registry.remotes.tree import Blob, Tree

# Such as 0042, rev42 or 0042_users. A date or a random id has more digits, or letters among them.
_COUNTED = re.compile(r"(?P<before>[^0-9]*)(?P<number>[0-9]{1,6})(?P<after>[_-].*)?")
_DATE = re.compile(r"([0-9]{4}[_-][0-9]{2}[_-][0-9]{2}(_[0-9]{4})?[_-])?")


class Delta:
    def __init__(self, change: Change, locations: Locations) -> None:
        self.change, self.locations = change, locations
        base, head, onto = (
            Graph(tree, locations) for tree in (change.base, change.head, change.onto)
        )
        self.base, self.head, self.onto = base, head, onto
        authored = [path for path in head.files if path not in base.files]
        moved = [path for path in base.files if base.files[path] != onto.files.get(path)]
        recent = [path for path in onto.files if onto.files[path] != base.files.get(path)]
        # By path: what has landed under another id, from a branch beneath this one or as a copy.
        self.landed_at = history.twins(
            _digests(base, moved) | _digests(head, authored), _digests(onto, recent)
        )
        self.copies = [path for path in authored if path in self.landed_at]
        self.new = [path for path in authored if path not in self.landed_at]
        self.landed_as = {
            _id(head if old in head.files else base, old): _id(onto, new)
            for old, new in self.landed_at.items()
        }


def settle(namespace: str, delta: Delta, merged: Tree) -> Settlement:
    head, onto = delta.head, delta.onto
    edits = history.carried(delta.change, list(delta.base.files))
    paths = _placeable(delta)
    for path in delta.copies:
        if any(parent.value in paths for parent in head.files[path].parents):
            raise late_copy(path, delta.landed_at[path], path)
    unplaced = (path for path in delta.new if path not in paths.values())
    edits |= {path: head.tree.files[path] for path in unplaced}
    revisions = {name: head.files[path] for name, path in paths.items()}
    parents = {
        n: [p.value for p in revision.parents if p.value != n] for n, revision in revisions.items()
    }
    plan = lineage.plan(
        parents,
        tip_after=onto.head_after,
        base_tips=delta.base.heads,
        landed_as=delta.landed_as,
        standalone=[name for name, revision in revisions.items() if revision.labels],
    )
    ids, allocations, moves = dict[str, str](), [], dict(delta.landed_at)
    for name, links in plan.items():
        final = {old: ids[link.name] if link.is_new else link.name for old, link in links.items()}
        ids[name] = _final_id(
            name, list(final.values()), revisions[name].digest, {*onto.parents, *ids.values()}
        )
        moves[paths[name]] = path = _final_path(paths[name], name, ids[name], merged)
        edits[path] = _rewritten(head, paths[name], final, delta.landed_as | ids)
        number = counted_number(ids[name]) or ""
        allocations.append(Allocation(namespace, name, ids[name], number))
    _require_sound(delta, Graph(merged.edit(edits), delta.locations))
    notes = [history.already_landed(p, delta.landed_at[p], p) for p in delta.copies]
    return Settlement(edits, allocations, notes, moves)


def counted_number(revision: str) -> str | None:
    return counted["number"] if (counted := _COUNTED.fullmatch(revision)) else None


def _placeable(delta: Delta) -> dict[str, str]:
    """The paths of the new revisions, by id."""
    paths: dict[str, str] = {}
    for path in delta.new:
        revision = delta.head.files[path]
        if not revision.id or revision.is_computed:
            continue
        if (other := paths.setdefault(revision.id.value, path)) != path:
            message = f"{other} and {path} are both {revision.id.value}, and both are the branch's."
            raise Rejected(Finding("duplicate_number", message, "Give one another id.", path))
    return paths


def _final_id(own: str, parents: Sequence[str], digest: str, taken: set[str]) -> str:
    counted = _COUNTED.fullmatch(own)
    alike = [
        m
        for m in map(_COUNTED.fullmatch, taken)
        if m and counted and m["before"] == counted["before"]
    ]
    is_behind = counted and any(int(m["number"]) >= int(counted["number"]) for m in alike)
    if counted and is_behind and any(match[0] in parents for match in alike):
        number = numbers.next_version(counted["number"], [match["number"] for match in alike])
        return f"{counted['before']}{number}{counted['after'] or ''}"
    return digest[:12] if own in taken else own


def _final_path(path: str, old_id: str, new_id: str, merged: Tree) -> str:
    folder, name = posixpath.split(path)
    # A part of the date that `file_template` puts first may look like the id.
    start = len(date[0]) if (date := _DATE.match(name)) and len(old_id) < 8 else 0
    own_id = rf"(?<![0-9A-Za-z]){re.escape(old_id)}(?![0-9A-Za-z])"
    name = name[:start] + re.sub(own_id, lambda _: new_id, name[start:], count=1)
    is_taken = posixpath.join(folder, name) in merged.files
    return posixpath.join(folder, f"{name.removesuffix('.py')}_{new_id}.py" if is_taken else name)


def _rewritten(
    graph: Graph, path: str, parents: Mapping[str | None, str], ids: Mapping[str, str]
) -> Blob:
    revision, blob = graph.files[path], graph.tree.files[path]
    assert revision.id is not None
    literals = {
        literal: ids.get(literal.value, literal.value) for literal in (revision.id, *revision.needs)
    }
    literals |= {parent: parents.get(parent.value, parent.value) for parent in revision.parents}
    if None not in parents and all(literal.value == new for literal, new in literals.items()):
        return blob
    source = Source(graph.tree.read_followed([path])[path])
    changes: list[tuple[Span, str]] = [
        (literal.span, source.quoted(new, literal.span))
        for literal, new in literals.items()
        if literal.value != new
    ]
    if None in parents and revision.parent_span:
        changes.append((revision.parent_span, source.quoted(parents[None], revision.id.span)))
    headers = {"Revision ID": literals[revision.id], "Revises": ", ".join(parents.values())}
    for key, text in revision.header:
        space = " " * (source.text[text.span.start - 1] == ":" and bool(headers[key]))
        changes.append((text.span, space + headers[key]))
    return history.rewritten(graph.tree, path, source.edited(changes))


def _require_sound(delta: Delta, settled: Graph) -> None:
    old = list(delta.onto.inspect())
    for fault in (fault for fault in split_by_age(settled.inspect(), old) if fault.is_error):
        if forked := next(
            (earlier for earlier in old if earlier.code == fault.code == "multiple_heads"), None
        ):
            raise TargetBroken(
                f"On the target: {forked.message}", "Submit a merge revision for it."
            )
        if fault.code != "multiple_heads":
            raise Rejected(fault)
        hint = "Delete the branch's merge revisions, and any branch label that the target has too."
        raise Rejected(replace(fault, hint=hint))


def _digests(graph: Graph, paths: Sequence[str]) -> dict[str, str]:
    return {path: graph.files[path].digest for path in paths if graph.files[path].id}


def _id(graph: Graph, path: str) -> str:
    own = graph.files[path].id
    return own.value if own else ""
