"""Run a `generated` namespace's command on a tree, and read back what it wrote."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from queues.engine.findings import Unavailable
from queues.engine.kinds.generated import locks, mirrors
from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.installing import NO_EXTRAS, raise_outage, run_install
from queues.engine.sandbox.package_managers import within
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Edits, Tree

_NEVER_OUTPUT = (".git", ".venv", TOOLS, "__pycache__", "node_modules")


class Outage(Unavailable):
    """A registry did not answer, or refused."""


@dataclass(frozen=True)
class Generator:
    files: globs.Patterns
    workdir: str
    # The first of `files`, if that is a lock file.
    lock_path: str | None
    # None: the lock file's own.
    command: str | None
    shown: str
    downloads: bool
    is_set_up: bool

    @property
    def lock(self) -> locks.Lock | None:
        return locks.lock_at(self.lock_path) if self.lock_path else None

    @property
    def also_written(self) -> list[str]:
        if not (self.lock_path and self.lock and self.lock.writes_manifest):
            return []
        return [globs.join(globs.parent(self.lock_path), self.lock.manifest)]

    def generate(
        self, tree: Tree, bench: Workbench, *, sides: Sequence[Tree] = (), is_proof: bool = False
    ) -> Edits:
        """`sides` hold the lock files that authors made, where `tree` does not."""
        edits = self._attempt(tree, bench, is_proof)
        # A proof does not compare addresses.
        if is_proof and self.lock and self.lock.format:
            return edits
        path = self.lock_path
        if not (path and (made := edits.get(path))) or made == tree.files.get(path):
            return edits
        known = [locks.text_of(side.read(path)) for side in sides or [tree] if side.has_file(path)]
        if not (hosts := mirrors.foreign_hosts(known)):
            return edits
        # Byte for byte, as the file may be binary.
        text = tree.git.read_blobs([made.id])[0].decode("latin-1")
        if not mirrors.names_any(text, hosts):
            return edits
        if self.lock and self.lock.format:
            text = mirrors.restored(path, text, known, hosts)
        if mirrors.names_any(text, hosts):
            return self._attempt(tree, bench, is_proof, mirrors.switched_off("".join(known[:1])))
        return edits | {path: tree.store(text.encode("latin-1"), made.mode)}

    def _attempt(self, tree: Tree, bench: Workbench, is_proof: bool, unset: str = "") -> Edits:
        with (
            bench.checkout(tree, writable_install=True)
            if self.is_set_up
            else bench.bare_checkout(tree)
        ) as workspace:
            self._require_success(self._run(tree, workspace, is_proof, unset))
            old = set(self.files.select(tree.files))
            paths = {*old, *self.files.select(_files_in(workspace))}
            made = {
                p: workspace.read(p) for p in (*paths, *([] if is_proof else self.also_written))
            }
            runnable = {
                path for path in made if made[path] and os.access(workspace.tree / path, os.X_OK)
            }
        return {
            path: None
            if content is None
            else tree.store(content, "100755" if path in runnable else "100644")
            for path, content in made.items()
            if tree.has_file(path) or (path not in old and content is not None)
        }

    def _run(self, tree: Tree, workspace: Workspace, is_proof: bool, unset: str) -> Result:
        title = f"generate{', without the mirror' if unset else ''}: {self.shown}"
        if self.command:
            script, cwd = "\n".join(filter(None, [unset, self.command])), self.workdir
        else:
            assert self.lock_path is not None
            assert self.lock is not None
            provision, command = locks.commands_for(tree, self.lock_path, is_proof=is_proof)
            steps = [provision, unset, within(globs.parent(self.lock_path), command)]
            script, cwd = " && ".join(filter(None, steps)), "."
            # Resolving a private package takes the same token as installing it.
            if self.downloads and not (self.is_set_up or self.lock.is_manifest_code):
                return run_install(script, workspace, title)
        argv = ["/bin/sh", "-c", script]
        return workspace.run(argv, title=title, cwd=cwd, env=NO_EXTRAS, downloads=self.downloads)

    def _require_success(self, result: Result) -> None:
        if result.ok:
            return
        if self.downloads:
            try:
                raise_outage(result)
            except Unavailable as outage:
                raise Outage(str(outage), outage.finding.hint) from None
        hint = f"Merge the target, run `{self.shown}`, and commit what mends it."
        raise failure(result, what=f"`{self.shown}`", code="verify_failed", hint=hint)


def _files_in(workspace: Workspace) -> list[str]:
    found: list[str] = []
    for folder, children, names in os.walk(workspace.tree):
        children[:] = [name for name in children if name not in _NEVER_OUTPUT]
        found += (os.path.relpath(os.path.join(folder, name), workspace.tree) for name in names)
    return found
