"""The project's own interpreter, and by default the packages that it needs."""

import re
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.sandbox.installing import (
    Installer,
    SetupPlan,
    Step,
    folders_entered,
    python_tool,
)
from queues.engine.sandbox.obstacles import PYTHON_OMISSIONS, Omissions
from queues.engine.sandbox.package_managers import within
from queues.engine.sandbox.workspace import Workspace
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_REQUIREMENTS = (
    *("requirements.txt", "requirements/base.txt", "requirements/common.txt"),
    *("requirements/production.txt", "requirements/prod.txt"),
)
_DEVELOPMENT = ("dev", "test", "tests", "testing", "lint", "typing")
_DEVELOPMENT_FILES = [
    *(f"{name}-requirements.txt" for name in _DEVELOPMENT),
    *(f"requirements{mark}{name}.txt" for name in (*_DEVELOPMENT, "local") for mark in "-_/"),
]
_INPUTS = (
    "**/*requirements.txt",
    "**/requirements/**",
    "**/constraints*.txt",
    "**/.python-version",
)
_USES_PYTHON = re.compile(r"(^|[\s;&(/])\.venv/|\b(uv|poetry) run\b")
_MEMBER = re.compile(r'^source = \{ (editable|virtual) = "([^"\n]+)" \}', re.MULTILINE)
# An interpreter that uv downloads must lie in the tree, or it would not be kept.
_UV = f'{python_tool("uv")} && export UV_PYTHON_INSTALL_DIR="$PWD/.factoryops-python"'


@dataclass(frozen=True)
class PythonPlan(SetupPlan):
    ecosystem = "python"

    def steps(self, tree: Tree) -> list[Step]:
        named = (path for path in folders_entered(self.later_commands) if path in tree.folders)
        steps = (self._nearest_install(tree, workdir) for workdir in (*self.workdirs, *named))
        return list(dict.fromkeys(step for step in steps if step))

    def variables(self, tree: Tree) -> dict[str, str]:
        return {}

    def omissions(self, tree: Tree) -> Omissions:
        return PYTHON_OMISSIONS

    def _nearest_install(self, tree: Tree, workdir: str) -> Step | None:
        # A proof needs no linter or test runner.
        with_tools = bool(self.later_commands)
        folders = globs.ancestors(_workspace_root(tree, workdir) or workdir)
        steps = (_install(tree, folder, workdir, with_tools) for folder in folders)
        return next(filter(None, steps), None)


def bench_for(bench: Workbench, workdir: str) -> Workbench:
    """A `setup` of the repository's own is trusted to install everything."""
    if bench.setup.configured is not None:
        return bench
    return replace(bench, setup=_plan(bench, workdir), prepare=None)


def with_python(bench: Workbench, commands: Sequence[str]) -> Workbench:
    """For commands that ask for the project's interpreter: both default installs."""
    if bench.setup.configured is not None or not any(map(_USES_PYTHON.search, commands)):
        return bench
    plan = replace(_plan(bench, "."), later_commands=list(filter(_USES_PYTHON.search, commands)))
    return replace(bench, installer=_Also(bench.installer, plan))


@dataclass(frozen=True)
class _Also:
    installer: Installer
    plan: PythonPlan

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        for each in (plan, self.plan):
            self.installer.install(tree, each, into, writable=writable)
        # `uv run` would otherwise want the network, to install the project itself.
        into.variables["UV_NO_SYNC"] = "1"


def _plan(bench: Workbench, workdir: str) -> PythonPlan:
    return PythonPlan(None, [workdir], [*_INPUTS, *bench.setup.extra_inputs])


def interpreter(workdir: str, configured: str | None, arguments: Sequence[str]) -> str:
    """A shell command, to be run in `workdir`."""
    given = shlex.join(arguments)
    if configured:
        return f"{configured} {given}"
    above = ["../" * depth for depth in range(len(globs.ancestors(workdir)))]
    places = " ".join(f"./{up}{name}/bin/python" for up in above for name in (".venv", "venv"))
    return f'for python in {places} python3; do [ -x $python ] && break; done; "$python" {given}'


def _workspace_root(tree: Tree, workdir: str) -> str | None:
    """Of a uv workspace that has `workdir` in a member, whose own manifest is then not enough."""
    above = globs.ancestors(workdir)
    for position, folder in enumerate(above):
        if tree.has_file(lock := globs.join(folder, "uv.lock")):
            members = (globs.join(folder, p) for _, p in _MEMBER.findall(tree.read_text(lock)))
            return folder if set(members) & set(above[:position]) else None
    return None


def _install(tree: Tree, folder: str, workdir: str, with_tools: bool) -> Step | None:
    def has(name: str, place: str = folder) -> bool:
        return tree.has_file(globs.join(place, name))

    def text(name: str) -> str:
        return tree.read_text(globs.join(folder, name))

    def tools(place: str, **options: str) -> str:
        return _tool_options(tree, place, **options) if with_tools else ""

    # Without the sandbox, each copy of the tree lies at another path.
    with_uv = f"{_UV} && {within(folder, 'uv venv --quiet --relocatable --allow-existing')}"
    with_venv = within(folder, "python3 -m venv .venv")
    if has("uv.lock"):
        # In a workspace, uv installs for the member in whose folder it is run.
        member = next((f for f in globs.ancestors(workdir) if has("pyproject.toml", f)), folder)
        sync = "uv sync --frozen --inexact --no-install-workspace --link-mode copy"
        sync += tools(member, extra="--extra", group="--group")
        own = [path for kind, path in _MEMBER.findall(text("uv.lock")) if kind == "editable"]
        return Step(within(member, sync), with_uv, _importable(tree, folder, own))
    if has("poetry.lock"):
        install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-root --no-interaction"
        install += tools(folder, extra="--extras")
        before = f"{python_tool('poetry')} && {with_venv}"
        return Step(within(folder, install), before, _importable(tree, folder, ["."]))
    main = next(filter(has, _REQUIREMENTS), None)
    listed = [*filter(None, [main]), *filter(has, _DEVELOPMENT_FILES if with_tools else ())]
    files = "".join(f" -r {name}" for name in listed)
    if not main and has("pyproject.toml") and "[project]" in text("pyproject.toml"):
        install = f"uv pip install --link-mode copy -r pyproject.toml{files}"
        install += tools(folder, extra="--extra", group="--group")
        return Step(within(folder, install), with_uv, _importable(tree, folder, ["."]))
    install = f".venv/bin/python -m pip install --prefer-binary{files}"
    return Step(within(folder, install), with_venv) if files else None


def _tool_options(tree: Tree, folder: str, *, extra: str, group: str = "") -> str:
    """The options that ask for those extras and groups in which tools are usually kept."""
    try:
        manifest = tomllib.loads(tree.read_text(globs.join(folder, "pyproject.toml")))
        offered = {
            extra: manifest.get("project", {}).get("optional-dependencies", {}),
            group: manifest.get("dependency-groups", {}),
        }
        pairs = [(o, n) for o, names in offered.items() for n in _DEVELOPMENT if o and n in names]
    except (KeyError, ValueError, AttributeError, TypeError, RecursionError):
        return ""
    return "".join(f" {option} {name}" for option, name in pairs)


def _importable(tree: Tree, folder: str, packages: Sequence[str]) -> str:
    """Stands in for an editable install of the project's packages, which could not be cached."""
    roots = []
    for package in packages:
        source = globs.join(folder, f"{package}/src")
        has_source = any(path.startswith(f"{source}/") for path in tree.files)
        roots.append(f"../../../../{package}/src" if has_source else f"../../../../{package}")
    if not roots:
        return ""
    write = f'printf "%s\\n" {shlex.join(roots)} >"$site/factoryops.pth"'
    return within(folder, f"for site in .venv/lib/*/site-packages; do {write}; done")
