"""The `generated` kind: files that a command makes from others, and that no merge can get right."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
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
from queues.engine.findings import CommandFailed, Finding, Severity, Unavailable, listing
from queues.engine.kinds.base import Namespace, Proof, ProofStatus, Settlement, is_own_code
from queues.engine.kinds.generated import locks
from queues.engine.kinds.generated.generating import Generator
from queues.engine.kinds.generated.relocking import Relocking
from queues.engine.workbench import Workbench, blame_by, excuse_if_certain
from registry import globs
from registry.remotes.tree import Edits, Tree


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
            self.sources = locks.sources_of(tree, first, self.lock)
        if not (options.command or self.lock):
            raise ConfigError(f"`namespaces.{name}` needs the `command` that writes its files.")
        self.shown = options.command or (self.lock.shown if self.lock else "")
        self._generator = Generator(
            self.files,
            self.workdir,
            first if self.lock else None,
            options.command,
            self.shown,
            downloads=bool(self.lock) if options.network is None else options.network,
            is_set_up=not self.lock if options.setup is None else options.setup,
        )

    @classmethod
    def detect(cls, tree: Tree) -> list["GeneratedNamespace"]:
        found = []
        sieved = (path for part in ("lock", "shrinkwrap", ".sum") for path in tree.paths_with(part))
        for path in sorted(set(sieved)):
            if locks.lock_at(path) and is_own_code(path) and locks.is_in_use(tree, path):
                table = GeneratedTable(workdir=globs.parent(path), files=[posixpath.basename(path)])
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

    def declared_paths(self, tree: Tree) -> set[str]:
        return {*self.settled_paths(tree), *self._generator.also_written}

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
        theirs = change.base.changed_paths(change.onto)
        is_same = all(change.onto.files.get(path) == blob for path, blob in as_written.items())
        has_sources = bool(self.sources.select(change.paths))
        if (
            not (self.is_touched_by(theirs) and self.settled_paths(change.head))
            # Two manifests that each fit a lock file may not fit it together.
            or not (own or (self.lock and self.settled_paths(merged)))
            or (is_same and not has_sources)
            or (self.lock and not (has_sources or self.files.select(theirs)))
        ):
            return Settlement(as_written)
        made = self._regenerate(change, merged, bench)
        if any(finding.code == "not_regenerated" for finding in made.findings):
            return made
        written = {path: made.edits[path] for path in self.files.select(made.edits)}
        if not (changed := own or self._stale(change.onto, written)):
            return Settlement()
        message = f"Both sides changed {self.name}, so `{self.shown}` was run on the merge."
        note = Finding("regenerated", message, "", changed[0], Severity.INFO)
        return replace(made, findings=[note, *made.findings])

    def uncontested(self, change: Change) -> Edits:
        """The branch's copy of each file that only the branch has changed."""
        theirs = set(change.base.changed_paths(change.onto))
        own = (path for path in self.files.select(change.paths) if path not in theirs)
        return {path: change.head.files.get(path) for path in own}

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return self._if_available(lambda: self._prove(change, candidate, bench))

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return self._if_available(lambda: self._judged(self._try(tree, bench)))

    def _if_available(self, prove: Callable[[], Proof]) -> Proof:
        try:
            return prove()
        except Unavailable as lack:
            if not self.lock or self.lock.is_fetched:
                raise
            return Proof(self.name, ProofStatus.NOT_RUN, str(lack))

    def _prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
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

    def _try(self, tree: Tree, bench: Workbench) -> list[str] | CommandFailed:
        """The files that are stale, or how the command failed."""
        try:
            return self._stale(tree, self._generator.generate(tree, bench, is_proof=True))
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

    def _regenerate(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        # A lock file follows from its manifests, so its draft is final unless they have changed.
        inputs = self.sources.select(merged.files) if self.lock else merged.files
        blobs = tuple(merged.files[path] for path in inputs)
        key = (self.kind, self.name, change.head.revision, change.onto.revision, blobs)
        if key not in bench.remembered:
            # These stay, since a command need not delete or upgrade.
            kept = self.uncontested(change)
            made = self._make(change, merged.edit(kept), bench)
            bench.remembered[key] = replace(made, edits=kept | made.edits)
        settlement: Settlement = bench.remembered[key]
        return settlement

    def _make(self, change: Change, start: Tree, bench: Workbench) -> Settlement:
        generator = self._generator
        if self.lock and generator.lock_path:
            relocking = Relocking(generator, self.lock, generator.lock_path, change)
            is_upgrade_only = not self.sources.select(change.paths)
            return relocking.settle(start, bench, is_upgrade_only=is_upgrade_only)
        with blame_by(lambda: generator.generate(change.onto, bench)):
            return Settlement(generator.generate(start, bench))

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
