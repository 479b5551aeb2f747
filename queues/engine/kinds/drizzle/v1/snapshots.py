"""Snapshots as values. One holds the whole schema as `ddl`, or only its own step as `deltas`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.metadata import Facts, Json, Unreadable
from queues.engine.parse_cache import parse_once
from registry.remotes.tree import Blob, Tree

_NO_PARENT = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Node:
    """A snapshot's place in the graph, or why it cannot be read."""

    id: str = ""
    parents: tuple[str, ...] = ()
    dialect: str = ""
    version: str = ""
    # `base` or `diff` where a snapshot needs all those before it. Otherwise empty.
    type: str = ""
    problem: str = ""


def read_nodes(tree: Tree, blobs: Mapping[str, Blob]) -> dict[str, Node]:
    nodes = parse_once(tree.git, blobs, node_of)
    return {tag: nodes.get(tag, Node(problem="is not a regular file")) for tag in blobs}


def node_of(content: bytes) -> Node:
    try:
        snapshot = metadata.parse(content)
    except Unreadable as error:
        return Node(problem=str(error))
    # The first betas wrote one `prevId`.
    own, parents = snapshot.get("id"), snapshot.get("prevIds", [snapshot.get("prevId")])
    if not (isinstance(parents, list) and all(isinstance(link, str) for link in [own, *parents])):
        return Node(problem="has no `id` or `prevIds`")
    dialect, version, kind = (str(snapshot.get(key, "")) for key in ("dialect", "version", "type"))
    real = tuple(parent for parent in parents if parent not in ("", _NO_PARENT))
    return Node(str(own), real, dialect, version, kind)


def facts_of(snapshot: Json) -> Facts:
    return frozenset(_fact(row) for row in _objects(snapshot.get("ddl")))


def facts_before(step: Json, after: Facts) -> Facts:
    """Undo a step's deltas, far enough to tell where the two differ. They hold no old values."""
    created, altered = set(), set()
    for delta in _objects(step.get("deltas")):
        if isinstance(row := delta.get("row"), dict):
            created.add(_fact(row))
        else:
            altered.add(_place_of_key(str(delta.get("key"))))
    kept = {fact for fact in after - created if fact[0] not in altered}
    return frozenset(kept | {(place, "altered since") for place in altered})


def without_schema(content: bytes) -> bytes:
    """The same snapshot with no schema in it. A diff from it only creates, so it never prompts."""
    return metadata.serialize(metadata.parse(content) | {"ddl": []})


def _objects(listed: object) -> Iterator[Json]:
    return (item for item in (listed if isinstance(listed, list) else ()) if isinstance(item, dict))


def _fact(row: Json) -> tuple[tuple[str, ...], str]:
    names = [str(row[key]) for key in ("schema", "table", "name") if row.get(key)]
    place = _place(str(row.get("entityType")), names, is_of_table=bool(row.get("table")))
    return place, json.dumps(row, sort_keys=True)


def _place_of_key(key: str) -> tuple[str, ...]:
    kind, _, listed = key.partition("\0")
    with suppress(ValueError, TypeError):
        names = [str(name) for name in json.loads(listed) if name]
        return _place(kind, names, is_of_table=len(names) > 2)
    return kind, listed


def _place(kind: str, names: list[str], *, is_of_table: bool) -> tuple[str, ...]:
    """Shaped as the journal layout's snapshots nest it."""
    if is_of_table:
        return "tables", ".".join(names[:-1]), kind, names[-1]
    return kind, ".".join(names)
