"""Merge a JSON source, such as package.json, by its keys and not by its lines."""

import json
import re
from typing import Any

_ABSENT = object()

# The keys that lead to a value.
Place = tuple[str, ...]


class KeysConflict(Exception):
    """Names the key that both sides gave different values."""


def merge_objects(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None if the file is not laid out so regularly that it could be written back as it is."""
    try:
        values = [json.loads(content.decode("utf-8-sig")) for content in (base, ours, theirs)]
        if _written(values[1], like=ours) != ours:
            merge_values(*values, ignore_lists=True)
            return None
        return _written(merge_values(*values), like=ours)
    except (ValueError, RecursionError):
        return None


def same(left: Any, right: Any) -> bool:
    """To Python alone, 1, 1.0 and true are equal."""
    if left is right or left != right:
        return left is right
    return len({json.dumps(value, sort_keys=True, default=str) for value in (left, right)}) == 1


def merge_values(
    base: Any, ours: Any, theirs: Any, *, place: Place = (), ignore_lists: bool = False
) -> Any:
    """`ignore_lists` only looks for conflicts that no merge by lines could settle."""
    if same(ours, theirs) or same(theirs, base):
        return ours
    if same(ours, base):
        return theirs
    if ignore_lists and isinstance(ours, list) and isinstance(theirs, list):
        return ours
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        raise KeysConflict(".".join(place))
    old = base if isinstance(base, dict) else {}
    keys = _in_order(list(ours), list(theirs))
    if all(list(side) == sorted(side) for side in (ours, theirs)):
        keys.sort()
    merged = {}
    for key in keys:
        values = (side.get(key, _ABSENT) for side in (old, ours, theirs))
        merged[key] = merge_values(*values, place=(*place, key), ignore_lists=ignore_lists)
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def _in_order(ours: list[str], theirs: list[str]) -> list[str]:
    """Each of their new keys comes before the one that follows it there, as `exports` needs."""
    known, before, new = set(ours), dict[str, list[str]](), list[str]()
    for key in theirs:
        if key in known:
            before[key], new = new, []
        else:
            new.append(key)
    return [*(each for key in ours for each in (*before.get(key, ()), key)), *new]


def _written(value: Any, *, like: bytes) -> bytes:
    text = like.decode()
    indent = re.search(r"\n([ \t]+)\S", text)
    body = json.dumps(value, indent=indent[1] if indent else None, ensure_ascii=False)
    body = body.replace("\n", "\r\n") if "\r\n" in text else body
    return ("\ufeff" * text.startswith("\ufeff") + body + text[len(text.rstrip()) :]).encode()
