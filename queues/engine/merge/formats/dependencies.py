"""Where manifests name their dependencies, and which of two raised versions wins."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.merging import Place
from queues.engine.merge.structure.nodes import Node

_PYTHON_LISTS = (
    r"project\.dependencies|build-system\.requires|tool\.uv\.(dev|constraint|override)-dependencies"
    r"|(project\.optional-dependencies|dependency-groups)\.[^.]+"
)
_CATALOGS = r"catalog|catalogs\.[^.]+|overrides"
# By the name of a file, the tables and lists in it that have an entry for each package.
_TABLES = {
    "package.json": r"(dev|optional|peer)?[dD]ependencies|resolutions"
    rf"|(pnpm\.|workspaces\.)?({_CATALOGS})",
    "pnpm-workspace.yaml": _CATALOGS,
    "composer.json": r"require(-dev)?",
    "Cargo.toml": r"(workspace\.|target\..+\.)?(dev-|build-)?dependencies",
    "Pipfile": r"(dev-)?packages",
    "pyproject.toml": rf"{_PYTHON_LISTS}|tool\.uv\.sources"
    r"|tool\.poetry\.(dev-|group\..+\.)?dependencies",
}
# With no suffix, since what `-rc.1` or a commit's hash means for order differs by tool.
_VERSION = re.compile(r"(?<![\w.-])v?(\d{1,9}(?:\.\d{1,9}){0,3})(?![\w.+-])")
_UPPER_BOUND = re.compile(r"(<=?|!=)\s*$")


def is_package(file_name: str, place: Place) -> bool:
    table = _TABLES.get(file_name)
    return bool(table and re.fullmatch(table, ".".join(place[:-1])))


def is_version(file_name: str, place: Place) -> bool:
    """TOML may write several steps of the place as one dotted name."""
    dotted = ".".join(place).removesuffix(".version")
    table = _TABLES.get(file_name)
    return is_package(file_name, place) or bool(
        table and re.fullmatch(rf"({table})\.[^.]+", dotted)
    )


def is_python_list(file_name: str, place: Place) -> bool:
    return file_name == "pyproject.toml" and bool(re.fullmatch(_PYTHON_LISTS, ".".join(place)))


def describe_requirement(node: Node, requirement: str) -> None:
    """One package may be listed once for each marker."""
    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        node.name = requirement
        return
    node.sort_key = canonicalize_name(parsed.name)
    node.name = f"{node.sort_key} {parsed.marker or ''}".strip()
    node.declares = [node.name]


def higher(texts: Sides[str]) -> str | None:
    """The higher, if each side has only raised one version, and both to one major version."""
    base, target, branch = (_VERSION.split(text) for text in texts)
    if not base[::2] == target[::2] == branch[::2]:
        return None
    places = [at for at in range(1, len(base), 2) if not base[at] == target[at] == branch[at]]
    if len(places) != 1 or _UPPER_BOUND.search(base[places[0] - 1]):
        return None
    old, ours, theirs = (
        tuple(map(int, side[places[0]].split("."))) for side in (base, target, branch)
    )
    # To a caret, each minor version below 1.0 is a major one.
    major = 2 if ours[0] == 0 and base[places[0] - 1].endswith("^") else 1
    if old >= min(ours, theirs) or ours[:major] != theirs[:major]:
        return None
    return texts.target if ours >= theirs else texts.branch
