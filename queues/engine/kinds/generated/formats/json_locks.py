"""package-lock.json and composer.lock."""

import json
import re
from typing import Any

from queues.engine.kinds.generated.formats.entries import Entries, Entry, Format

_COMPOSER_LISTS = ("packages", "packages-dev")


def _read_npm(text: str) -> Entries:
    lock = json.loads(text, object_pairs_hook=_without_repeats)
    entries: Entries = {}
    for place, package in lock.pop("packages").items():
        _, is_installed, name = place.rpartition("node_modules/")
        version = str(package.get("version", ""))
        if place:
            entry = Entry(package, name if is_installed and version else "", version, asks=place)
        else:
            wanted = {k: v for k, v in package.items() if k.lower().endswith("dependencies") and v}
            entry = Entry(package, asks=wanted)
        entries["packages", place] = entry
    # Format 2 repeats its packages there for npm 6, and npm writes that part afresh.
    lock.pop("dependencies", None)
    return {(key,): Entry(value) for key, value in lock.items()} | entries


def _write_npm(entries: Entries, like: str) -> str:
    packages = {key[1]: entry.body for key, entry in entries.items() if len(key) == 2}
    return _written(_header(entries) | {"packages": packages}, like)


def _read_composer(text: str) -> Entries:
    lock = json.loads(text, object_pairs_hook=_without_repeats)
    entries: Entries = {
        ("packages", package["name"]): Entry((part, package), package["name"], package["version"])
        for part in _COMPOSER_LISTS
        for package in lock.pop(part, None) or ()
    }
    return {
        (key,): Entry(value, asks=value if key == "content-hash" else None)
        for key, value in lock.items()
    } | entries


def _write_composer(entries: Entries, like: str) -> str:
    packages = [entry.body for entry in entries.values() if entry.name]
    lists = {name: [each for part, each in packages if part == name] for name in _COMPOSER_LISTS}
    # Composer leaves a file alone if it finds nothing to change.
    return _written(_header(entries) | lists | {"content-hash": ""}, like)


def _header(entries: Entries) -> dict[str, Any]:
    return {key[0]: entry.body for key, entry in entries.items() if len(key) == 1}


def _written(lock: dict[str, Any], like: str) -> str:
    """The tools keep the indentation that they find."""
    indent = re.search(r"\n([ \t]+)\S", like)
    return json.dumps(lock, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return value


NPM = Format(_read_npm, _write_npm)
COMPOSER = Format(_read_composer, _write_composer)
