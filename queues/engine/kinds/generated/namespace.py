"""The `generated` kind: files that a command makes from others, and that no merge can get right."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from queues.engine.change import Change
from queues.engine.config import (
    ConfigError,
    Pattern,
    RelativePath,
    Table,
    Text,
    inside,
    patterns_at,
    validate,
)
from queues.engine.findings import CommandFailed, Finding, Rejected, Severity, listing
from queues.engine.hints import restack_command
from queues.engine.kinds.base import Namespace, Proof, ProofStatus, Settlement, is_own_code
from queues.engine.kinds.generated import locks
from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.installing import NO_EXTRAS, raise_outage, run_install
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench, blame_by, excuse_if_certain
from registry import globs
from registry.remotes.tree import Edits, Tree

_NEVER_OUTPUT = (".git", ".venv", TOOLS, "__pycache__", "node_modules")


class GeneratedTable(Table):
    kind: Literal["generated"] = "generated"
    workdir: RelativePath = "."
    files: Annotated[list[Pattern], Field(min_length=1)]
    sources: list[Pattern] | None = None
    command: Annotated[Text, Field(min_length=1)] | None = None
    # By default a lock file's command has the network and no `setup`, and any other the reverse.
    network: bool | None = None
    setup: bool | None = None


class GeneratedNamespace(Namespace):
    kind = "generated"
    settles_last = True

    def __init__(self, name: str, options: GeneratedTable, tree: Tree) -> None:
        self.name, self.options = name, options
        self.workdir = inside(name, "workdir", ".", options.workdir)
        self.files = patterns_at(name, "files", self.workdir, options.files)
        first = globs.join(self.workdir, options.files[0])
        self.lock = locks.lock_at(first)
        if options.sources is not None:
            self.sources = patterns_at(name, "sources", self.workdir, options.sources)
        elif self.lock:
            self.sources = globs.Patterns(literal=locks.sources_of(tree, first, self.lock))
        if not (options.command or self.lock):
            raise ConfigError(f"`namespaces.{name}` needs the `command` that writes its files.")
        self._first = first
        self.shown = options.command or (self.lock.shown if self.lock else "")

    @classmethod
    def detect(cls, tree: Tree) -> list["GeneratedNamespace"]:
        found = []
        for path in sorted({*tree.paths_with("lock"), *tree.paths_with("shrinkwrap")}):
            folder, lock = globs.parent(path), locks.lock_at(path)
            if lock and is_own_code(path) and tree.has_file(globs.join(folder, lock.manifest)):
                table = GeneratedTable(workdir=folder, files=[posixpath.basename(path)])
                found.append(cls(path, table, tree))
        return found

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "GeneratedNamespace":
        return cls(name, validate(GeneratedTable, table, "namespaces", name), tree)

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(exclude_defaults=True)}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return bool(self.files.select(paths) or self.sources.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return set(self.files.select(tree.files))

    def bodies(self, tree: Tree) -> set[str]:
        return set()

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        return self.files.select(changed) if self.sources.select(permitted) else []

    def inspect(self, tree: Tree) -> list[Finding]:
        contents = tree.read_many(sorted(filter(tree.has_file, self.settled_paths(tree))))
        hint = f"Take either side's copy, and run `{self.shown}`."
        return [
            Finding("unreadable_metadata", f"{path} holds conflict markers.", hint, path)
            for path, content in contents.items()
            if b"\n<<<<<<< " in b"\n" + content and b"\n>>>>>>> " in content
        ]

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        own = self.files.select(change.paths)
        as_written: Edits = {path: change.head.files.get(path) for path in own}
        is_contested = self.is_touched_by(change.base.changed_paths(change.onto))
        is_same = all(change.onto.files.get(path) == blob for path, blob in as_written.items())
        is_removed = not self.settled_paths(change.head)
        if (
            not (own and is_contested)
            or is_removed
            or (is_same and not self.sources.select(change.paths))
        ):
            return Settlement(as_written)
        if self.lock and not self.sources.select(change.paths):
            return self._carry_upgrade(change, as_written)
        edits = self._regenerate(change, merged, bench)
        message = f"Both sides changed {self.name}, so `{self.shown}` was run on the merge."
        note = Finding("regenerated", message, "", own[0], Severity.INFO)
        return Settlement(
            edits, findings=[note, *_dropped_upgrades(change, merged.edit(edits), own)]
        )

    def uncontested(self, change: Change) -> Edits:
        """The branch's copy of each file that only the branch has changed."""
        theirs = set(change.base.changed_paths(change.onto))
        own = (path for path in self.files.select(change.paths) if path not in theirs)
        return {path: change.head.files.get(path) for path in own}

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        if not self.settled_paths(candidate):
            return Proof(self.name, ProofStatus.NOT_RUN, "Its files are not there.")
        mine = self._try(candidate, bench)
        if not mine:
            return self._judged(mine)
        theirs = self._try(change.onto, bench)
        if isinstance(mine, CommandFailed) and not isinstance(theirs, CommandFailed):
            excuse_if_certain(mine)
            error = Finding("verify_failed", str(mine), f"Run `{self.shown}` to see it fail.")
            return Proof(self.name, ProofStatus.FAILED, str(mine), [error])
        if isinstance(mine, list) and isinstance(theirs, list):
            # One stale file on the target excuses only itself, and files that the target lacks:
            # the command may be one that never gives the same twice.
            fresh = change.onto.files.keys() - theirs
            if spoiled := [path for path in mine if not theirs or path in fresh]:
                return self._judged(spoiled)
        old = self._judged(theirs)
        detail = f"Proofs have stopped. The target does not pass either: {old.detail}"
        return Proof(self.name, ProofStatus.NOT_RUN, detail, [f.as_old() for f in old.findings])

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return self._judged(self._try(tree, bench))

    def _try(self, tree: Tree, bench: Workbench) -> list[str] | CommandFailed:
        """The files that are stale, or how the command failed."""
        try:
            return self._stale(tree, self._generate(tree, bench))
        except CommandFailed as failed:
            return failed

    def _judged(self, stale: list[str] | CommandFailed) -> Proof:
        if isinstance(stale, CommandFailed):
            return Proof(self.name, ProofStatus.NOT_RUN, str(stale))
        if not stale:
            return Proof(self.name, ProofStatus.PASSED, f"Running `{self.shown}` changes nothing.")
        message = f"Running `{self.shown}` changes {listing(stale)}, which is behind its sources."
        fault = Finding("stale_output", message, f"Run `{self.shown}`, and commit.", stale[0])
        return Proof(self.name, ProofStatus.FAILED, message, [fault])

    def _regenerate(self, change: Change, merged: Tree, bench: Workbench) -> Edits:
        # A lock file follows from its manifests, so its draft is final unless they have changed.
        inputs = self.sources.select(merged.files) if self.lock else merged.files
        blobs = tuple(merged.files[path] for path in inputs)
        key = (self.kind, self.name, change.head.revision, change.onto.revision, blobs)
        if key not in bench.remembered:
            # These stay, since a command need not delete or upgrade.
            kept = self.uncontested(change)
            with blame_by(lambda: self._generate(change.onto, bench)):
                bench.remembered[key] = kept | self._generate(merged.edit(kept), bench)
        edits: Edits = bench.remembered[key]
        return edits

    def _carry_upgrade(self, change: Change, as_written: Edits) -> Settlement:
        """The command would start from the target's copy, and so undo the branch's whole change."""
        if not self.files.select(change.base.changed_paths(change.onto)):
            return Settlement(as_written)
        message = (
            f"The branch changes {listing(as_written)} and no manifest, and {change.target_name} "
            "has changed it too. Making it afresh would drop the branch's change."
        )
        hint = (
            f"Run `git restore --source={change.target_name} {' '.join(as_written)}`, commit, run "
            f"`{restack_command(change)}`, and make the upgrade again."
        )
        raise Rejected(Finding("conflict", message, hint, min(as_written)))

    def _stale(self, tree: Tree, made: Edits) -> list[str]:
        def significant_content(path: str, blob_id: str | None) -> object:
            return blob_id and locks.significant_content(path, tree.git.read_blobs([blob_id])[0])

        pairs = (
            (p, getattr(tree.files.get(p), "id", None), blob and blob.id)
            for p, blob in made.items()
        )
        return sorted(
            p
            for p, old, new in pairs
            if old != new and significant_content(p, old) != significant_content(p, new)
        )

    def _generate(self, tree: Tree, bench: Workbench) -> Edits:
        options, is_lock = self.options, self.lock is not None
        downloads = is_lock if options.network is None else options.network
        is_set_up = not is_lock if options.setup is None else options.setup
        with (
            bench.checkout(tree, writable_install=True) if is_set_up else bench.bare_checkout(tree)
        ) as workspace:
            result = self._run(tree, workspace, downloads)
            if not result.ok:
                if downloads:
                    raise_outage(result)
                hint = f"Merge the target, run `{self.shown}`, and commit what mends it."
                raise failure(result, what=f"`{self.shown}`", code="verify_failed", hint=hint)
            old = self.settled_paths(tree)
            made = {
                path: workspace.read(path)
                for path in {*old, *self.files.select(_files_in(workspace))}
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

    def _run(self, tree: Tree, workspace: Workspace, downloads: bool) -> Result:
        own, title = self.options.command, f"generate: {self.shown}"
        command = own or locks.script_for(tree, self._first)
        # Resolving a private package takes the same token as installing it.
        if downloads and not (own or self.options.setup):
            return run_install(command, workspace, title)
        cwd = self.workdir if own else "."
        argv = ["/bin/sh", "-c", command]
        return workspace.run(argv, title=title, cwd=cwd, env=NO_EXTRAS, downloads=downloads)


def _dropped_upgrades(change: Change, settled: Tree, paths: Sequence[str]) -> Iterator[Finding]:
    trees = (change.base, change.head, settled)
    for path in (path for path in paths if all(tree.has_file(path) for tree in trees)):
        old, written, now = (locks.versions(path, tree.read(path)) for tree in trees)
        if dropped := [f"{n} {v}" for n, v in written.items() if v != old.get(n, v) == now.get(n)]:
            message = (
                f"Making {path} afresh has dropped the branch's upgrade to {listing(dropped)}."
            )
            hint = "Make it again in a change of its own."
            yield Finding("upgrade_dropped", message, hint, path, Severity.WARNING)


def _files_in(workspace: Workspace) -> list[str]:
    found: list[str] = []
    for folder, children, names in os.walk(workspace.tree):
        children[:] = [name for name in children if name not in _NEVER_OUTPUT]
        found += (os.path.relpath(os.path.join(folder, name), workspace.tree) for name in names)
    return found
