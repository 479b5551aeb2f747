"""bun.lock. It is merged as a graph, since bun trusts whatever package it finds at a place."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from queues.engine.kinds.generated.formats.entries import Entries, Entry, Format

# The names that lead to a package, as through nested node_modules.
Place = tuple[str, ...]

_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])')
_NAME = re.compile(r"(?:@[^/]+/)?[^/]+")
_PEERS = "peerDependencies"
_TABLES = ("dependencies", "devDependencies", "optionalDependencies", _PEERS)
# Packages that need each other in two versions would be nested for ever.
_DEEPEST = 30


class _Edge(NamedTuple):
    # A package, as name@version.
    to: str
    # The range, if a workspace asks for it.
    asks: object = None
    # It comes inside the package that needs it, and so lies beneath that.
    is_bundled: bool = False


def _read(text: str) -> Entries:
    lock = json.loads(_TRAILING_COMMA.sub(r"\1", text))
    placed = {tuple(_NAME.findall(key)): value for key, value in lock.pop("packages").items()}
    entries: Entries = {}

    def add_edge(key: tuple[str, ...], start: Place, name: str, asks: object = None) -> None:
        found = _lookup(placed, start, name)
        to = found[0] if found else ""
        is_bundled = bool(start and _details(placed.get((*start, name), [])).get("bundled"))
        entries[key] = Entry(
            _Edge(to, asks, is_bundled), version=to[1:].partition("@")[2], asks=asks
        )

    for folder, manifest in lock.pop("workspaces").items():
        rest = {key: value for key, value in manifest.items() if key not in _TABLES}
        entries["workspace", folder] = Entry(rest, asks=folder)
        for table, name in _needs(manifest):
            start = (manifest["name"],) if folder else ()
            add_edge(("wants", folder, table, name), start, name, manifest[table][name])
    for place, package in placed.items():
        name, _, version = package[0][1:].partition("@")
        entries["package", package[0]] = Entry(
            _as(package, is_bundled=False), package[0][0] + name, version
        )
        for _table, needed in _needs(_details(package)):
            add_edge(("needs", package[0], needed), place, needed)
    return {(key,): Entry(value) for key, value in lock.items()} | entries


def _write(entries: Entries, _like: str) -> str:
    workspaces = {key[1]: dict(e.body) for key, e in entries.items() if key[0] == "workspace"}
    placed: dict[Place, Any] = {}
    waiting: deque[Place] = deque()

    def place(start: Place, name: str, edge: _Edge, *, is_peer: bool = False) -> None:
        package, found = entries.get(("package", edge.to)), _lookup(placed, start, name)
        if not package or (found and not edge.is_bundled and (is_peer or found[0] == edge.to)):
            return
        if len(where := (*start, name) if found or edge.is_bundled else (name,)) > _DEEPEST:
            raise ValueError("its packages are nested too deeply")
        placed[where] = _as(package.body, is_bundled=edge.is_bundled)
        waiting.append(where)

    for folder, manifest in workspaces.items():
        if folder:
            place((), manifest["name"], _Edge(f"{manifest['name']}@workspace:{folder}"))
    # The root comes first, so that its packages are at the top.
    for key in sorted(key for key in entries if key[0] == "wants" and key[1] in workspaces):
        (_, folder, table, name), edge = key, entries[key].body
        workspaces[folder].setdefault(table, {})[name] = edge.asks
        start: Place = (workspaces[folder]["name"],) if folder else ()
        place(start, name, edge, is_peer=table == _PEERS)
    while waiting:
        package = placed[start := waiting.popleft()]
        for table, name in _needs(_details(package)):
            if need := entries.get(("needs", package[0], name)):
                place(start, name, need.body, is_peer=table == _PEERS)
    lock = {key[0]: entry.body for key, entry in entries.items() if len(key) == 1}
    packages = {"/".join(where): package for where, package in placed.items()}
    return json.dumps(lock | {"workspaces": workspaces, "packages": packages}, indent=2)


def _lookup(placed: Mapping[Place, Any], start: Place, name: str) -> Any:
    nearest = ((*start[:depth], name) for depth in range(len(start), -1, -1))
    return next((placed[place] for place in nearest if place in placed), None)


def _as(package: list[Any], *, is_bundled: bool) -> list[Any]:
    details = {key: value for key, value in _details(package).items() if key != "bundled"}
    details |= {"bundled": True} if is_bundled else {}
    return [details if isinstance(part, dict) else part for part in package]


def _details(package: list[Any]) -> dict[str, Any]:
    return next((part for part in package if isinstance(part, dict)), {})


def _needs(manifest: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    return ((table, name) for table in _TABLES for name in manifest.get(table, ()))


BUN = Format(_read, _write)
