"""Install a tree's dependencies, once for each set of inputs.

A cached install is made in a copy that holds nothing but the files in its key, and is afterwards
only lent read-only or copied. So no branch can influence what a different branch gets.
"""

import fcntl
import hashlib
import json
import os
import platform
import posixpath
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

from queues.engine.findings import Unavailable, listing
from queues.engine.sandbox import obstacles, package_managers, process
from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.linking import MODULES, link
from queues.engine.sandbox.package_managers import Manager
from queues.engine.sandbox.workspace import Workspace, failure, remove_folder
from registry import globs
from registry.remotes import submodules
from registry.remotes.tree import Tree

Ecosystem = Literal["node", "python"]

CACHED_INSTALLS = 8
NO_EXTRAS = {f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")}
_KEPT_AT_LEAST_SECONDS = 2 * 86_400

_MANIFESTS = (
    *package_managers.LOCKS,
    *("package.json", "pnpm-workspace.yaml", "bunfig.toml", ".npmrc", ".yarnrc", ".yarnrc.yml"),
    *(".pnpmfile.cjs", ".yarn", "patches", "requirements*.txt", "pyproject.toml", "uv.lock"),
    "poetry.lock",
)
_USUAL_INPUTS = globs.Patterns(f"**/{name}" for name in _MANIFESTS)
# Those patterns are slow on the many files that cannot match.
_MAY_BE_MANIFEST = re.compile("|".join(re.escape(name.partition("*")[0]) for name in _MANIFESTS))
_ENTERED = re.compile(
    r"(?:\bcd +|\s-C +|--(?:prefix|dir|directory|project|cwd)[ =]+|(?=[\w./-]+/\.venv/))"
    r"[\"']?([\w./@+-]+?)(?:/\.venv/\S*|(?![\w./@+-]))"
)
_OUTAGE = re.compile(
    r"\b(EAI_AGAIN|ECONNREFUSED|ECONNRESET|ENETUNREACH|ENOTFOUND|ENOSPC|ETIMEDOUT|E5\d\d|E429"
    r"|ERR_PNPM_FETCH_5\d\d|ERR_SOCKET_TIMEOUT|ConnectionRefused|FailedToOpenSocket"
    r"|NewConnectionError|ReadTimeoutError|error sending request"
    r"|ERR_PNPM_FETCH_429|ERR_PNPM_META_FETCH_FAIL|50[234] (Bad Gateway|Service|Gateway)"
    r"|SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_GET_ISSUER_CERT\w*|UNABLE_TO_VERIFY_LEAF_SIGNATURE"
    r"|CERTIFICATE_VERIFY_FAILED|invalid peer certificate"
    r"|Could(n't| not) resolve host|spurious network error|dial tcp|curl error (6|7|28)"
    r"|Could not (fetch specs from|reach host)"
    r"|Temporary failure in name resolution|No space left on device)\b"
)
_REFUSAL = re.compile(
    r"\b(E40[13]|ENEEDAUTH|ERR_PNPM_FETCH_40[13]|YN0041|Failed to replace env in config"
    r"|40[13] (Unauthorized|Forbidden|Client Error))\b"
)


def python_tool(name: str) -> str:
    """A shell command that puts the tool on the PATH, fetching it into the tree if need be."""
    tools = f'"$PWD/{TOOLS}"'
    # Without -I, a venv.py or pip.py of the branch would run, with the secrets.
    fetch = f"python3 -I -m venv {tools} && {tools}/bin/python -I -m pip install --quiet {name}"
    return f'{{ command -v {name} >/dev/null || {{ {fetch} && PATH="$PATH":{tools}/bin; }}; }}'


def raise_outage(result: process.Result) -> None:
    """If that is why a download failed."""
    if outage := _OUTAGE.search(result.last_lines(40)):
        raise Unavailable(
            f"Installing dependencies met an outage ({outage[0]}).\n{result.excerpt()}",
            "Check the worker's network, certificates and disk with `factoryops doctor`. The "
            "entry tries again.",
        )
    # A token that has expired is no author's fault.
    if _REFUSAL.search(result.last_lines(40)):
        raise Unavailable(
            f"A package registry refused access.\n{result.excerpt()}",
            "An administrator gives `setup` its token, with `factoryops secret set NAME`.",
        )


class Installer(Protocol):
    def install(self, tree: Tree, plan: "SetupPlan", into: Workspace, *, writable: bool) -> None:
        """Put the dependencies of `tree` into a fresh export of it."""


class Step(NamedTuple):
    """Shell commands, for the tree's root."""

    # The part that people are shown, since they could type it.
    command: str
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class SetupPlan:
    # None: choose by the lock files at or above `workdirs`.
    configured: str | None
    workdirs: Sequence[str]
    extra_inputs: Sequence[str] = ()
    # The project's commands that follow. A package whose folder they enter is installed too.
    later_commands: Sequence[str] = ()
    # Whether only the first of `workdirs` is needed, with the workspaces that it uses.
    is_partial: bool = False
    ecosystem: ClassVar[Ecosystem] = "node"

    def steps(self, tree: Tree) -> list[Step]:
        managers = self._managers(tree)
        if self.configured is not None:
            words = paths_named(self.configured)
            fetched = [manager.provision for manager in managers if manager.program in words]
            return [Step(self.configured, " && ".join(filter(None, fetched)))]
        return [
            Step(manager.install(self._workspaces(tree, manager)), manager.provision)
            for manager in managers
        ]

    def command(self, tree: Tree) -> str:
        steps = self.steps(tree)
        parts = (part for step in steps for part in (step.before, step.command, step.after))
        return " && ".join(filter(None, parts))

    def shown(self, tree: Tree) -> str:
        return " && ".join(step.command for step in self.steps(tree))

    def variables(self, tree: Tree) -> dict[str, str]:
        """What the install and every later command must agree on."""
        managers = self._managers(tree) if self.configured is None else []
        return {name: text for manager in managers for name, text in manager.variables.items()}

    def omissions(self, tree: Tree) -> obstacles.Omissions:
        if self.configured is not None:
            return {}
        omissions = dict(obstacles.PYTHON_OMISSIONS)
        for manager in self._managers(tree):
            script = package_managers.own_install_script(tree, manager)
            omissions |= obstacles.node_omissions(manager.plain_install, script)
        return omissions

    @property
    def own_inputs(self) -> globs.Patterns:
        """What the config names, as opposed to the usual manifests."""
        return globs.Patterns(self.extra_inputs, literal=paths_named(self.configured or ""))

    def inputs(self, tree: Tree) -> list[str]:
        usual = _USUAL_INPUTS.select(filter(_MAY_BE_MANIFEST.search, tree.files))
        manifests = globs.Patterns([f"**/{package_managers.MANIFEST}"]).select(usual)
        manifests = manifests if self.ecosystem == "node" else []
        linked = list(package_managers.linked_paths(tree, manifests))
        # A submodule may hold packages of the workspace.
        if modules := submodules.paths_in(tree):
            linked += [*modules, submodules.FILE]
        own = globs.Patterns(self.own_inputs.written, literal=linked)
        return sorted({*usual, *own.select(tree.files)})

    def _managers(self, tree: Tree) -> list[Manager]:
        """The root's comes last, so that its version is the one that later commands find."""
        named = folders_entered(self.later_commands)
        packages = [p for p in named if tree.has_file(globs.join(p, package_managers.MANIFEST))]
        found = (Manager.nearest(tree, folder) for folder in (*self.workdirs, *packages))
        managers = dict.fromkeys(manager for manager in found if manager)
        return sorted(managers, key=lambda manager: manager.folder == ".")

    def _workspaces(self, tree: Tree, manager: Manager) -> list[str]:
        if not self.is_partial:
            return []
        return package_managers.needed_workspaces(tree, manager, self.workdirs[0])


def folders_entered(commands: Sequence[str]) -> list[str]:
    """As with `cd web` or `npm --prefix web`."""
    return paths_named(" ".join(_ENTERED.findall("\n".join(commands))))


def paths_named(command: str) -> list[str]:
    """Each word of it that could be a path in the tree."""
    words = re.findall(r"[\w./@+-]+", command)
    return [posixpath.normpath(word) for word in words if globs.stays_inside(word)]


@dataclass(frozen=True)
class CachedInstaller:
    cache: Path
    # For a command that only reads them, to spare a copy. Nothing keeps it from writing there.
    links_modules: bool = False

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        into.variables |= plan.variables(tree)
        if plan.command(tree):
            self._provide(tree, plan, into, writable)
        into.omissions |= plan.omissions(tree)

    def _provide(self, tree: Tree, plan: SetupPlan, into: Workspace, writable: bool) -> None:
        command, shown = plan.command(tree), plan.shown(tree)
        inputs = plan.inputs(tree)
        cached = self.cache / _key(command, {path: tree.files[path] for path in inputs}, into)
        with self._lock(cached, into):
            if not cached.is_dir():
                self._fill(cached, tree, plan, into)
        if cached.is_dir():
            cached.touch()
            lend = into.runner.sandbox.can_lend and not writable
            _graft(cached, into, "", lend=lend, links=self.links_modules and not writable)
        else:
            title = f"setup, on the whole tree: {shown}"
            _require_success(run_install(command, into, title), shown)

    def _fill(self, cached: Path, tree: Tree, plan: SetupPlan, beside: Workspace) -> None:
        command, shown = plan.command(tree), plan.shown(tree)
        with beside.runner.workspace() as bare:
            bare.fill(tree, only=plan.inputs(tree))
            bare.variables = beside.variables
            result = run_install(command, bare, f"setup: {shown}")
            if result.was_stopped or _OUTAGE.search(result.last_lines(40)):
                _require_success(result, shown)
            # Any other failure may only mean that the command reads more than the manifests.
            if result.ok:
                partial = cached.with_suffix(".partial")
                remove_folder(partial)
                shutil.move(bare.tree, partial)
                partial.rename(cached)
                self._evict()

    def _evict(self) -> None:
        installs = [path for path in self.cache.iterdir() if path.is_dir() and not path.suffix]
        installs.sort(key=lambda path: path.stat().st_mtime, reverse=True)
        for old in installs[CACHED_INSTALLS:]:
            # A recent one may still be lent to a running command.
            if time.time() - old.stat().st_mtime > _KEPT_AT_LEAST_SECONDS:
                remove_folder(old.rename(old.with_suffix(".evicted")))
                old.with_suffix(".lock").unlink(missing_ok=True)

    @contextmanager
    def _lock(self, cached: Path, workspace: Workspace) -> Iterator[None]:
        self.cache.mkdir(parents=True, exist_ok=True)
        stop, reported_at = workspace.runner.stop, time.monotonic()
        with cached.with_suffix(".lock").open("w") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if stop is not None and stop.is_set():
                        raise process.Stopped from None
                    if time.monotonic() - reported_at > process.PROGRESS_EVERY_SECONDS:
                        workspace.runner.progress("setup: waiting for the same install", "")
                        reported_at = time.monotonic()
                    time.sleep(0.1)
            yield


def _key(command: str, inputs: object, workspace: Workspace) -> str:
    runner = workspace.runner
    node = Path(shutil.which("node") or "/").resolve()
    machine = [platform.machine(), str(node), node.stat().st_size, type(runner.sandbox).__name__]
    facts = json.dumps(
        [command, inputs, dict(runner.env), machine, dict(runner.secrets)], sort_keys=True
    )
    return hashlib.sha256(facts.encode()).hexdigest()[:32]


def run_install(command: str, workspace: Workspace, title: str) -> process.Result:
    """With the network and the repository's secrets."""
    argv = ["/bin/sh", "-c", command]
    result = workspace.run(argv, title=title, env=NO_EXTRAS, downloads=True, with_secrets=True)
    _tidy(workspace.tree)
    if workspace.runner.secrets:
        _keep_secrets(workspace)
    return result


def _tidy(tree: Path) -> None:
    """Leave nothing for `prettier --check .` or its like that a developer's checkout lacks."""
    # pnpm puts its store here when $HOME is on another mount. node_modules does not need it.
    store, tools = tree / ".pnpm-store", tree / TOOLS
    if store.is_dir() and not store.is_symlink():
        remove_folder(store)
    if tools.is_dir() and not tools.is_symlink():
        with suppress(OSError):
            for name in ("package.json", "package-lock.json"):
                (tools / name).unlink(missing_ok=True)
            with (tools / ".gitignore").open("x") as ignore:
                ignore.write("*\n")


def _keep_secrets(workspace: Workspace) -> None:
    """Later commands get the tree, and must not find in it what only `setup` may see."""
    remove_folder(workspace.root / "tmp")
    (workspace.root / "tmp").mkdir(exist_ok=True)
    longest = (max(value.splitlines(), key=len) for value in workspace.runner.secrets.values())
    argv = ["grep", "-rlF", "--devices=skip", "--file=-", "."]
    found = subprocess.run(
        argv, cwd=workspace.tree, input="\n".join(longest).encode(), capture_output=True
    )
    if paths := os.fsdecode(found.stdout).splitlines():
        raise Unavailable(
            f"After `setup`, {listing(paths)} holds a secret, which later commands could read.",
            "Have it read secrets from the environment, as with ${NAME} in .npmrc.",
        )


def _require_success(result: process.Result, command: str) -> None:
    if result.ok:
        return
    raise_outage(result)
    hint = f"Run `{command}` in a fresh clone of the branch, and commit what mends it."
    raise failure(result, what=f"`{command}`", code="setup_failed", hint=hint)


def _graft(cached: Path, workspace: Workspace, folder: str, *, lend: bool, links: bool) -> None:
    """Add what the install made. Where the tree has a file or link of that name, it stays."""
    for entry in os.scandir(cached / folder):
        path = posixpath.join(folder, entry.name)
        destination = workspace.tree / path
        is_folder = entry.is_dir(follow_symlinks=False)
        if not os.path.lexists(destination):
            if lend and is_folder:
                destination.mkdir()
                workspace.borrowed[path] = Path(entry.path)
            elif links and is_folder and entry.name == MODULES:
                link(Path(entry.path), destination, origin=cached, copy=workspace.tree)
            else:
                subprocess.run(["cp", "-a", entry.path, destination], check=True)
                workspace.is_large |= is_folder and entry.name in (MODULES, ".venv")
        elif is_folder and destination.is_dir() and not destination.is_symlink():
            _graft(cached, workspace, path, lend=lend, links=links)
