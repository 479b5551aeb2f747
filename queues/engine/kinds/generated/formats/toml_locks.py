"""Cargo.lock, uv.lock and poetry.lock: a list of packages, and some settings."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

import tomli_w

from queues.engine.kinds.generated.formats.entries import Entries, Entry, Format

Package = dict[str, Any]

# Cargo locks one version of each such range.
_COMPATIBLE = re.compile(r"(?:0\.)*[0-9]*")
_UV_KEPT = ("name", "version", "source", "resolution-markers", "sdist", "wheels")


def _read(
    text: str, variant: Callable[[Package], object], asks: Callable[[Package], object]
) -> Entries:
    lock = tomllib.loads(text)
    entries: Entries = {}
    for package in lock.pop("package", ()):
        name, version = package["name"], package.get("version", "")
        key: tuple[str, ...] = ("package", name, str(variant(package)))
        entries[(*key, version) if key in entries else key] = Entry(
            package, "" if _is_own(package) else name, version, asks(package)
        )
    return {(key,): Entry(value) for key, value in lock.items()} | entries


def _is_own(package: Package) -> bool:
    """A member of the workspace, whose version is no pin. Poetry lists no such."""
    source = package.get("source")
    if isinstance(source, dict):
        return "virtual" in source or "editable" in source
    return source is None and "python-versions" not in package


def _write(entries: Entries, packages: list[Package]) -> str:
    settings = {key[0]: entry.body for key, entry in entries.items() if len(key) == 1}
    return tomli_w.dumps(settings | {"package": packages})


def _packages(entries: Entries) -> list[Package]:
    return [entry.body for key, entry in entries.items() if len(key) > 1]


def _read_cargo(text: str) -> Entries:
    def variant(package: Package) -> object:
        source = package.get("source", "").partition("#")[0]
        return source and (source, _COMPATIBLE.findall(package["version"])[0])

    return _read(text, variant, lambda package: sorted(package.get("dependencies", ())))


def _read_uv(text: str) -> Entries:
    return _read(
        text,
        lambda package: package.get("resolution-markers"),
        lambda package: package.get("metadata"),
    )


def _write_uv(entries: Entries, _like: str) -> str:
    """Only the pins. uv refuses an edge that leads nowhere, and trusts those that it finds."""
    pinned = (package for package in _packages(entries) if not _is_own(package))
    return _write(entries, [{k: p[k] for k in _UV_KEPT if k in p} for p in pinned])


def _read_poetry(text: str) -> Entries:
    entries = _read(text, lambda package: "", lambda package: None)
    metadata = entries["metadata",].body
    return entries | {("metadata",): Entry(metadata, asks=metadata["content-hash"])}


def _write_poetry(entries: Entries, _like: str) -> str:
    # Poetry leaves a file alone if it finds nothing to change.
    metadata = Entry(entries["metadata",].body | {"content-hash": ""})
    return _write(entries | {("metadata",): metadata}, _packages(entries))


CARGO = Format(_read_cargo, lambda entries, _like: _write(entries, _packages(entries)))
UV = Format(_read_uv, _write_uv)
POETRY = Format(_read_poetry, _write_poetry)
