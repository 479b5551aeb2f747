"""Propose `verify` commands from a project's own scripts and tools. Nothing is run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from queues.engine.config import ConfigError, parse_toml
from queues.engine.kinds.base import Namespace, is_own_code
from queues.engine.sandbox.package_managers import MANIFEST, Manager, read_manifests, within
from registry import globs
from registry.remotes.tree import Tree

# The quickest first. Of each group, the first that is usable.
_SCRIPTS = (
    ("format:check", "format-check", "check:format", "fmt:check", "prettier:check"),
    ("lint:ci", "lint:check", "lint"),
    ("typecheck", "type-check", "check-types", "check:types", "types:check", "tsc", "check"),
    ("test:ci", "test:run", "test:unit", "test"),
)
# It never ends, never passes, passes by changing files, or needs a browser or Docker.
_UNUSABLE = re.compile(
    r"--watch(?!(All)?[= ]false)|\bvitest (watch|dev)\b|--ui\b|no test specified|--write\b"
    r"|\b(playwright|cypress|docker|ultracite(@\S+)? fix)\b"
)
_RUNS_SCRIPTS = re.compile(r"\b(npm|pnpm|yarn|bun|turbo|nx|lerna|run-[sp])\b")
_RUNS_WORKSPACES = re.compile(r"\b(turbo|nx|lerna|workspaces?|filter|recursive|ws)\b| -[rwF]\b")
_PYTHON_FILES = ("pyproject.toml", "requirements.txt", "requirements/base.txt", "manage.py")
_REQUIREMENTS = globs.Patterns(["*requirements*.txt", "requirements/*.txt"])
# The default `setup` installs none of these toolchains' packages.
_OTHER_TOOLS = {
    "go.mod": ("go vet ./...", "go test ./..."),
    "Cargo.toml": ("cargo test --locked",),
    "pom.xml": ("mvn --batch-mode verify",),
    "gradlew": ("./gradlew check",),
    ".rubocop.yml": ("bundle exec rubocop",),
    ".rspec": ("bundle exec rspec",),
    "test/test_helper.rb": ("bundle exec rake test",),
    "mix.exs": ("mix test",),
    "phpunit.xml": ("vendor/bin/phpunit",),
    "phpunit.xml.dist": ("vendor/bin/phpunit",),
}


@dataclass(frozen=True)
class Proposal:
    command: str
    # Whether it can pass only with a `setup` of the project's own.
    needs_setup: bool = False


def propose(tree: Tree, namespaces: Sequence[Namespace]) -> list[Proposal]:
    """The root's commands usually cover its workspaces, so those are asked only if it has none."""
    folders = sorted({namespace.workdir for namespace in namespaces} - {"."})
    proposals: list[Proposal] = []
    for commands_in in (_package_scripts, _python_tools):
        found = list(commands_in(tree, "."))
        proposals += found or (each for folder in folders for each in commands_in(tree, folder))
    for marker in filter(tree.has_file, _OTHER_TOOLS):
        proposals += (Proposal(command, needs_setup=True) for command in _OTHER_TOOLS[marker])
    return list(dict.fromkeys(proposals or _make_targets(tree)))


def _package_scripts(tree: Tree, folder: str) -> Iterator[Proposal]:
    path = globs.join(folder, MANIFEST)
    scripts = read_manifests(tree, [path]).get(path, {}).get("scripts")
    if not (isinstance(scripts, dict) and (manager := Manager.nearest(tree, folder))):
        return
    manifests = read_manifests(tree, filter(is_own_code, tree.paths_with(f"/{MANIFEST}")))
    workspaces = [_table(manifest, "scripts") for manifest in manifests.values()]

    def is_usable(name: str) -> bool:
        texts = [str(scripts.get(name) or "")]
        # What it hands on to other scripts, its own or its workspaces', counts too.
        if _RUNS_SCRIPTS.search(texts[0]):
            tables = [scripts, *(workspaces if _RUNS_WORKSPACES.search(texts[0]) else ())]
            texts += [str(table.get(word, "")) for table in tables for word in texts[0].split()]
        return bool(texts[0]) and not any(map(_UNUSABLE.search, texts))

    for group in _SCRIPTS:
        if name := next(filter(is_usable, group), None):
            yield Proposal(within(folder, f"{manager.program} run {name}"))


def _python_tools(tree: Tree, folder: str) -> Iterator[Proposal]:
    def has(name: str) -> bool:
        return tree.has_file(globs.join(folder, name))

    def is_locked_by(lock: str) -> bool:
        return any(tree.has_file(globs.join(above, lock)) for above in globs.ancestors(folder))

    if not any(map(has, _PYTHON_FILES)):
        return
    project = _toml(tree, globs.join(folder, "pyproject.toml"))
    prefix = "" if folder == "." else f"{folder}/"
    inside = (path.removeprefix(prefix) for path in tree.files if path.startswith(prefix))
    lists = [tree.read_text(prefix + name) for name in _REQUIREMENTS.select(inside) if has(name)]
    declared = _package_names(project, lists)
    settings = _table(project, "tool")
    hooks = tree.read_text(name) if tree.has_file(name := ".pre-commit-config.yaml") else ""

    commands = []
    if "ruff" in declared:
        commands.append("ruff check .")
        if "format" in _table(settings, "ruff") or re.search(r"ruff[- ]format", hooks):
            commands.append("ruff format --check .")
    commands += ["black --check ."] * ("black" in declared)
    commands += ["flake8 --extend-exclude=.venv,.factoryops*"] * ("flake8" in declared)
    # Without these keys, what to check is in some script's arguments.
    if "mypy" in declared and {"files", "packages"} & _table(settings, "mypy").keys():
        commands.append("mypy")
    if any(name == "pytest" or name.startswith("pytest-") for name in declared):
        commands.append("pytest")
    elif has("manage.py"):
        commands.append("python manage.py test")
    runner = "uv run " if is_locked_by("uv.lock") else ".venv/bin/"
    runner = "poetry run " if is_locked_by("poetry.lock") else runner
    yield from (Proposal(within(folder, runner + command)) for command in commands)


def _package_names(project: dict[str, Any], requirement_files: Sequence[str]) -> set[str]:
    poetry = _table(project, "tool", "poetry")
    groups = [
        _table(project, "project").get("dependencies"),
        _table(project, "tool", "uv").get("dev-dependencies"),
        *_table(project, "project", "optional-dependencies").values(),
        *_table(project, "dependency-groups").values(),
        poetry.get("dependencies"),
        poetry.get("dev-dependencies"),
        *(_table(poetry, "group", name, "dependencies") for name in _table(poetry, "group")),
        *(text.splitlines() for text in requirement_files),
    ]
    lines = (line for group in groups if isinstance(group, list | dict) for line in group)
    return {re.split(r"[^\w.-]", str(line).strip())[0].lower().replace("_", "-") for line in lines}


def _make_targets(tree: Tree) -> Iterator[Proposal]:
    text = tree.read_text("Makefile") if tree.has_file("Makefile") else ""
    targets = set(re.findall(r"^([\w-]+) *:(?!=)", text, re.MULTILINE))
    chosen = [name for name in ("lint", "test") if name in targets] or {"check"} & targets
    yield from (Proposal(f"make {name}") for name in chosen)


def _toml(tree: Tree, path: str) -> dict[str, Any]:
    with suppress(ConfigError):
        return parse_toml(tree.read(path)) if tree.has_file(path) else {}
    return {}


def _table(value: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
