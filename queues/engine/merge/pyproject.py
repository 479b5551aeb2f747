"""Merge pyproject.toml by its keys, and its lists of requirements by package."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError

from queues.engine.merge.json_keys import KeysConflict, Place, merge_values, same

_REQUIREMENT_LISTS = re.compile(
    r"project\.dependencies|build-system\.requires|tool\.uv\.(dev|constraint|override)-dependencies"
    r"|(project\.optional-dependencies|dependency-groups)\..+"
)
_PACKAGE_TABLES = re.compile(r"tool\.uv\.sources|tool\.poetry\.(dev-|group\..+\.)?dependencies")
_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#[^\r\n]*)""")
_UNREADABLE = (ValueError, RecursionError, TOMLKitError)


def merge_pyproject(base: bytes, ours: bytes, theirs: bytes, by_git: bytes) -> bytes | None:
    """None where only a merge by lines could keep everything, as with a new comment."""
    try:
        values = [_read(content) for content in (base, ours, theirs)]
    except _UNREADABLE:
        return None
    merge_values(*values, ignore_lists=True)
    _require_removals_stand(*values, place=())
    try:
        wanted = merge_values(*values)
    except KeysConflict:
        return None
    with suppress(*_UNREADABLE):
        if same(_read(by_git), wanted):
            return by_git
    with suppress(*_UNREADABLE, LookupError, TypeError):
        merged = _edited(ours, theirs, wanted)
        old, mine, other, kept = map(_comments, (base, ours, theirs, merged))
        if same(_read(merged), wanted) and kept == (mine & other) | ((mine | other) - old):
            return merged
    return None


def _read(content: bytes) -> Any:
    return _keyed(tomllib.loads(content.decode("utf-8-sig")), ())


def _keyed(value: Any, place: Place) -> Any:
    """With each list of requirements as a table, and each package's table as one value."""
    if isinstance(value, dict) and _PACKAGE_TABLES.fullmatch(".".join(place[:-1])):
        return tuple(sorted(value.items()))
    if isinstance(value, dict):
        return {key: _keyed(inner, (*place, key)) for key, inner in value.items()}
    if not (isinstance(value, list) and _REQUIREMENT_LISTS.fullmatch(".".join(place))):
        return value
    if len(table := {_package(item): item for item in value}) < len(value):
        raise ValueError("a package is listed twice")
    return table


def _require_removals_stand(base: Any, ours: Any, theirs: Any, *, place: Place) -> None:
    """A new marker makes a new key, which would bring back what the other side has removed."""
    if not all(isinstance(side, dict) for side in (base, ours, theirs)):
        return
    if not _REQUIREMENT_LISTS.fullmatch(".".join(place)):
        for key, inner in base.items():
            _require_removals_stand(inner, ours.get(key), theirs.get(key), place=(*place, key))
        return

    def names(keys: Iterable[str]) -> set[str]:
        return {key.split()[0] for key in keys if not key.startswith("group ")}

    for remover, other in ((ours, theirs), (theirs, ours)):
        if back := (names(base) - names(remover)) & names(other.keys() - base.keys()):
            raise KeysConflict(".".join((*place, min(back))))


def _package(item: Any) -> str:
    if not isinstance(item, str):
        return f"group {item.get('include-group')}" if isinstance(item, dict) else str(item)
    requirement = Requirement(item)
    return f"{canonicalize_name(requirement.name)} {requirement.marker or ''}".strip()


def _edited(ours: bytes, theirs: bytes, wanted: Mapping[str, Any]) -> bytes:
    texts = (content.decode("utf-8-sig").replace("\r\n", "\n") for content in (ours, theirs))
    document, source = map(tomlkit.parse, texts)
    _update(document, source, wanted, ())
    text = document.as_string().replace("\n", "\r\n" if b"\r\n" in ours else "\n")
    return text.encode("utf-8-sig" if ours.startswith("\ufeff".encode()) else "utf-8")


def _update(table: Any, source: Any, wanted: Mapping[str, Any], place: Place) -> None:
    """Whatever the table lacks comes from the other side, as that side wrote it."""
    present = _keyed(table.unwrap(), place)
    for key in present.keys() - wanted.keys():
        del table[key]
    for key, value in wanted.items():
        if key in present and same(present[key], value):
            continue
        if not (isinstance(value, dict) and isinstance(present.get(key), dict)):
            table[key] = source[key]
        elif isinstance(table[key], list):
            _update_requirements(table[key], value)
        else:
            _update(table[key], source[key], value, (*place, key))


def _update_requirements(array: Any, wanted: Mapping[str, Any]) -> None:
    for position in reversed(range(len(array))):
        if _package(array[position]) not in wanted:
            del array[position]
    for position, (package, item) in enumerate(wanted.items()):
        listed = [_package(each) for each in array]
        if package not in listed:
            array.insert(position, item)
        elif array[listed.index(package)] != item:
            array[listed.index(package)] = item


def _comments(content: bytes) -> set[str]:
    return set(_COMMENT.findall(content.decode())) - {""}
