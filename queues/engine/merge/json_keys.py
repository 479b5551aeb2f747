"""Merge a JSON source, such as package.json, by its keys and not by its lines."""

import json
import re
from typing import Any

_ABSENT = object()


class KeysConflict(Exception):
    """Names the key that both sides gave different values."""


def merge_objects(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None if the file is not laid out so regularly that it could be written back as it is."""
    try:
        values = [json.loads(content.decode("utf-8-sig")) for content in (base, ours, theirs)]
        if _written(values[1], like=ours) != ours:
            return None
        return _written(_merged(*values, place=()), like=ours)
    except (ValueError, RecursionError):
        return None


def _merged(base: Any, ours: Any, theirs: Any, *, place: tuple[str, ...]) -> Any:
    if ours == theirs or theirs == base:
        return ours
    if ours == base:
        return theirs
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        raise KeysConflict(".".join(place))
    old = base if isinstance(base, dict) else {}
    keys = list({**ours, **theirs})
    if all(list(side) == sorted(side) for side in (ours, theirs)):
        keys.sort()
    sides = (old, ours, theirs)
    merged = {
        k: _merged(*(side.get(k, _ABSENT) for side in sides), place=(*place, k)) for k in keys
    }
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def _written(value: Any, *, like: bytes) -> bytes:
    text = like.decode()
    indent = re.search(r"\n([ \t]+)\S", text)
    body = json.dumps(value, indent=indent[1] if indent else None, ensure_ascii=False)
    body = body.replace("\n", "\r\n") if "\r\n" in text else body
    return ("\ufeff" * text.startswith("\ufeff") + body + text[len(text.rstrip()) :]).encode()
