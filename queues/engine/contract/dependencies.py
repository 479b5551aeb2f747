"""Count the third-party packages that a change adds to a repository's manifests."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from registry.remotes.tree import Tree
from registry.text import decode_text

_VENDORED = re.compile(r"(^|/)(node_modules|vendor|testdata)/")
_REQUIREMENTS = re.compile(r"(^|/)([^/]*requirements[^/]*|requirements/[^/]+)\.(txt|in)$")
_NPM_GROUPS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_NPM_LOCAL = ("workspace:", "file:", "link:", "portal:", ".", "/")


class Uncountable(Exception):
    """Names a manifest that cannot be read."""


@dataclass
class _Manifest:
    needs: set[str] = field(default_factory=set)
    # Packages of the repository itself.
    provides: set[str] = field(default_factory=set)
    # Go modules that are marked as needed only by other modules.
    indirect: set[str] = field(default_factory=set)


def new_dependencies(base: Tree, head: Tree) -> list[str]:
    """Those that the base has in no manifest at all, so moving or upgrading one adds none."""
    changed = set(base.changed_paths(head))
    if not any(map(_reader, changed)):
        return []
    before, after = _survey(base, must_read=set()), _survey(head, must_read=changed)
    # `go get` marks a module as indirect if it runs before the import is written.
    sources = [path for path in sorted(changed) if path.endswith(".go") and head.has_file(path)]
    code = b"".join(head.read_many(sources).values()).decode(errors="replace")
    imported = {f"{name} (Go)" for name in after.indirect - before.indirect if f'"{name}' in code}
    return sorted((after.needs | imported) - after.provides - before.needs)


def _survey(tree: Tree, *, must_read: set[str]) -> _Manifest:
    whole = _Manifest()
    readers = {
        path: reader for path in filter(tree.has_file, tree.files) if (reader := _reader(path))
    }
    for path, content in tree.read_many(list(readers)).items():
        ecosystem, read = readers[path]
        try:
            found = read(decode_text(content, "replace").text.replace("\r\n", "\n"))
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            if path in must_read:
                raise Uncountable(f"{path} cannot be read: {error}") from None
            continue
        whole.needs |= {f"{name} ({ecosystem})" for name in found.needs}
        whole.indirect |= found.indirect
        whole.provides |= {f"{name} ({ecosystem})" for name in found.provides}
    return whole


def _reader(path: str) -> tuple[str, Callable[[str], _Manifest]] | None:
    if _VENDORED.search(path):
        return None
    if _REQUIREMENTS.search(path):
        return "Python", _requirements
    by_name = {
        "package.json": ("npm", _package),
        "pyproject.toml": ("Python", _pyproject),
        "go.mod": ("Go", _go_mod),
    }
    return by_name.get(posixpath.basename(path))


def _package(text: str) -> _Manifest:
    package = json.loads(text)
    needs = {
        # "name": "npm:other@1" installs `other`.
        alias[1] if (alias := re.match(r"npm:(@?[^@]+)", version)) else name
        for group in _NPM_GROUPS
        for name, version in (package.get(group) or {}).items()
        if not version.startswith(_NPM_LOCAL)
    }
    return _Manifest(needs, {str(package.get("name"))})


def _requirements(text: str) -> _Manifest:
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.replace("\\\n", " ").splitlines())
    return _Manifest(
        set(_python_names(re.sub(r"^\s*(-e|--editable)[ =]*", "", line) for line in lines))
    )


def _pyproject(text: str) -> _Manifest:
    values = tomllib.loads(text)
    project, tools = values.get("project", {}), values.get("tool", {})
    poetry = tools.get("poetry", {})
    groups: list[Any] = [
        project.get("dependencies", []),
        values.get("build-system", {}).get("requires", []),
        tools.get("uv", {}).get("dev-dependencies", []),
        *project.get("optional-dependencies", {}).values(),
        *values.get("dependency-groups", {}).values(),
        *(poetry.get(name, {}) for name in ("dependencies", "dev-dependencies")),
        *(group.get("dependencies", {}) for group in poetry.get("group", {}).values()),
    ]
    needs = _python_names(line for group in groups for line in group if isinstance(line, str))
    own = _python_names(table.get("name", "") for table in (project, poetry))
    return _Manifest(set(needs), {"python", *own})


def _python_names(requirements: Iterable[str]) -> Iterator[str]:
    for requirement in map(str.strip, requirements):
        if url := re.match(r"[\w+]+://[^\s@#]+", requirement):
            if not requirement.startswith("file:"):
                yield url[0]
        elif name := re.match(r"[A-Za-z0-9][\w.-]*+(?=\s*(?:$|[\[(<>=!~;@]|--))", requirement):
            yield re.sub(r"[-_.]+", "-", name[0]).lower()


def _go_mod(text: str) -> _Manifest:
    found, block = _Manifest(), ""
    for line in text.splitlines():
        code, _, comment = line.partition("//")
        words = code.replace("(", " ( ").replace('"', "").split()
        if words[1:] == ["("] or words == [")"]:
            block = words[0].strip(")")
            continue
        verb, name, *rest = [*([block] if block else []), *words, "", ""]
        if verb == "require" and name:
            (found.indirect if comment.strip().startswith("indirect") else found.needs).add(name)
        elif verb == "module" or (verb == "replace" and any(word.startswith(".") for word in rest)):
            found.provides.add(name)
    return found
