"""The lock files that are detected, and how each is made without running any package's scripts."""

import json
import posixpath
import tomllib
from contextlib import suppress
from dataclasses import dataclass

from queues.engine.sandbox.installing import python_tool
from queues.engine.sandbox.package_managers import Manager, within
from registry import globs
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Lock:
    manifest: str
    # As an author would type it, and as it is run.
    shown: str
    command: str
    settings: tuple[str, ...] = ()


_NPM = Lock(
    "package.json",
    "npm install --package-lock-only",
    "npm install --package-lock-only --ignore-scripts",
)
LOCKS = {
    "package-lock.json": _NPM,
    "npm-shrinkwrap.json": _NPM,
    "pnpm-lock.yaml": Lock(
        "package.json",
        "pnpm install --lockfile-only",
        "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
        ("pnpm-workspace.yaml",),
    ),
    "uv.lock": Lock("pyproject.toml", "uv lock", "uv lock"),
    # Before version 2, poetry would upgrade everything unless told not to.
    "poetry.lock": Lock(
        "pyproject.toml",
        "poetry lock",
        "poetry lock --no-interaction $(poetry lock --help | grep -o -m1 -e --no-update)",
    ),
}


def lock_at(path: str) -> Lock | None:
    return LOCKS.get(posixpath.basename(path))


def script_for(tree: Tree, path: str) -> str:
    """A shell command for the tree's root. It gets its program as `setup` does."""
    folder, name = globs.parent(path), posixpath.basename(path)
    lock = LOCKS[name]
    if lock.manifest == "package.json":
        provision = Manager.of_lock(tree, folder, name).provision
    else:
        provision = python_tool(lock.command.split()[0])
    return " && ".join(filter(None, [provision, within(folder, lock.command)]))


def sources_of(tree: Tree, path: str, lock: Lock) -> list[str]:
    """Its manifest, and those of workspace members: all beneath it with no lock of their own."""
    folder = globs.parent(path)
    rivals = [name for name, other in LOCKS.items() if other.manifest == lock.manifest]

    def nearest(manifest: str) -> str | None:
        above = globs.ancestors(globs.parent(manifest))
        return next((f for f in above if any(globs.join(f, n) in tree.files for n in rivals)), None)

    manifests = (
        globs.join(member, lock.manifest) for member in tree.folders if "node_modules" not in member
    )
    members = [path for path in manifests if path in tree.files and nearest(path) == folder]
    return [*members, *(globs.join(folder, name) for name in lock.settings)]


def significant_content(path: str, content: bytes) -> object:
    """What matters in it. Versions of npm and of poetry disagree about what else they write."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if posixpath.basename(path) == "poetry.lock":
            locked = tomllib.loads(content.decode())
            packages = sorted(
                (package["name"], package["version"]) for package in locked["package"]
            )
            return locked["metadata"]["content-hash"], packages
        if lock_at(path) is _NPM:
            packages = json.loads(content, object_pairs_hook=_without_repeats)["packages"]
            wanted = {
                k: v
                for k, v in packages.pop("").items()
                if k.lower().endswith("dependencies") and v
            }
            return wanted, {place: package.get("version") for place, package in packages.items()}
    return content.splitlines()


def versions(path: str, content: bytes) -> dict[str, str]:
    """By package. Empty for pnpm's file, and for any that is no lock file."""
    try:
        if lock_at(path) is _NPM:
            packages = json.loads(content)["packages"].items()
            return {
                p.removeprefix("node_modules/"): package.get("version")
                for p, package in packages
                if p
            }
        return {
            package["name"]: package["version"]
            for package in tomllib.loads(content.decode())["package"]
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return value
