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
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from queues.engine.findings import Unavailable, listing
from queues.engine.sandbox import package_managers, process
from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.workspace import Workspace, failure, remove_folder
from registry import globs
from registry.remotes.tree import Tree

Ecosystem = Literal["node", "python"]

CACHED_INSTALLS = 8
NO_EXTRAS = {f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")}
_KEPT_AT_LEAST_SECONDS = 2 * 86_400

_MANIFESTS = (
    *package_managers.OTHER_LOCKS,
    *package_managers.NPM_LOCKS,
    *("package.json", "pnpm-workspace.yaml", "bunfig.toml", ".npmrc", ".yarnrc", ".yarnrc.yml"),
    *(".pnpmfile.cjs", ".yarn", "patches", "requirements*.txt", "pyproject.toml", "uv.lock"),
    "poetry.lock",
)
_OUTAGE = re.compile(
    r"\b(EAI_AGAIN|ECONNREFUSED|ECONNRESET|ENETUNREACH|ENOTFOUND|ENOSPC|ETIMEDOUT|E5\d\d|E429"
    r"|ERR_PNPM_FETCH_5\d\d|ERR_SOCKET_TIMEOUT|ConnectionRefused|FailedToOpenSocket"
    r"|NewConnectionError|ReadTimeoutError|error sending request"
    r"|Temporary failure in name resolution|No space left on device)\b"
)
_REFUSAL = re.compile(
    r"\b(E40[13]|ENEEDAUTH|ERR_PNPM_FETCH_40[13]|YN0041|Failed to replace env in config"
    r"|40[13] (Unauthorized|Forbidden|Client Error))\b"
)


def python_tool(name: str) -> str:
    """A shell command that puts the tool on the PATH, fetching it into the tree if need be."""
    tools = f'"$PWD/{TOOLS}"'
    fetch = f"python3 -m venv {tools} && {tools}/bin/python -m pip install --quiet {name}"
    return f'{{ command -v {name} >/dev/null || {{ {fetch} && PATH="$PATH":{tools}/bin; }}; }}'


def raise_outage(result: process.Result) -> None:
    """If that is why a download failed."""
    if outage := _OUTAGE.search(result.last_lines(40)):
        raise Unavailable(
            f"Installing dependencies met an outage ({outage[0]}).\n{result.excerpt()}",
            "Check the worker's network and disk with `factoryops doctor`. The entry tries again.",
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


@dataclass(frozen=True)
class SetupPlan:
    # None: choose by the lock files at or above `workdirs`.
    configured: str | None
    workdirs: Sequence[str]
    extra_inputs: Sequence[str] = ()
    ecosystem: ClassVar[Ecosystem] = "node"

    def command(self, tree: Tree) -> str:
        if self.configured is not None:
            return self.configured
        steps = (package_managers.node_install(tree, workdir) for workdir in self.workdirs)
        return " && ".join(dict.fromkeys(step for step in steps if step))

    @property
    def own_inputs(self) -> globs.Patterns:
        """What the config names, as opposed to the usual manifests."""
        words = re.findall(r"[\w./@+-]+", self.configured or "")
        named = [posixpath.normpath(word) for word in words if globs.stays_inside(word)]
        return globs.Patterns(self.extra_inputs, literal=named)

    def inputs(self, tree: Tree) -> list[str]:
        usual = [f"**/{name}" for name in _MANIFESTS]
        return globs.Patterns([*usual, *self.own_inputs.written]).select(tree.files)


@dataclass(frozen=True)
class CachedInstaller:
    cache: Path

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        command = plan.command(tree)
        if not command:
            return
        inputs = plan.inputs(tree)
        cached = self.cache / _key(command, {path: tree.files[path] for path in inputs}, into)
        with self._lock(cached, into):
            if not cached.is_dir():
                self._fill(cached, tree, inputs, command, into)
        if cached.is_dir():
            cached.touch()
            _graft(cached, into, "", lend=into.runner.sandbox.can_lend and not writable)
        else:
            _require_success(_run(command, into, "setup, on the whole tree"), command)

    def _fill(
        self, cached: Path, tree: Tree, inputs: list[str], command: str, beside: Workspace
    ) -> None:
        with beside.runner.workspace() as bare:
            tree.export(bare.tree, only=inputs)
            result = _run(command, bare, "setup")
            if result.was_stopped or _OUTAGE.search(result.last_lines(40)):
                _require_success(result, command)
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
        stop = workspace.runner.stop
        with cached.with_suffix(".lock").open("w") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if stop is not None and stop.is_set():
                        raise process.Stopped from None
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


def _run(command: str, workspace: Workspace, title: str) -> process.Result:
    argv, secrets = ["/bin/sh", "-c", command], workspace.runner.secrets
    env = {**NO_EXTRAS, **secrets}
    result = workspace.run(argv, title=f"{title}: {command}", env=env, downloads=True)
    if secrets:
        _keep_secrets(workspace)
    return result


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


def _graft(cached: Path, workspace: Workspace, folder: str, *, lend: bool) -> None:
    """Add what the install made. Where the tree has a file or link of that name, it stays."""
    for entry in os.scandir(cached / folder):
        path = posixpath.join(folder, entry.name)
        destination = workspace.tree / path
        is_folder = entry.is_dir(follow_symlinks=False)
        if not os.path.lexists(destination):
            if lend and is_folder:
                destination.mkdir()
                workspace.borrowed[path] = Path(entry.path)
            else:
                subprocess.run(["cp", "-a", entry.path, destination], check=True)
        elif is_folder and destination.is_dir() and not destination.is_symlink():
            _graft(cached, workspace, path, lend=lend)
