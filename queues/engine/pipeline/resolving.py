"""The last rung: the repository's own command is given the conflicts that are left.

It is not trusted. Only the conflicted files are read back, and whatever goes wrong leaves them as
the conflicts that they were.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Protocol

from queues.engine.change import Change
from queues.engine.findings import Rejected, listing
from queues.engine.merge.lines import lines_beyond, merge_lines
from queues.engine.merge.results import ConflictedFile, MergedFile, Rung
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict
from queues.engine.merge.trees import Merge
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout, detect
from queues.engine.pipeline.removed_tests import RemovedTests
from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.git_history import add_git_history
from queues.engine.sandbox.installing import paths_named
from queues.engine.sandbox.workspace import Runner
from registry.remotes.tree import Tree

MOST_FILES = 50
LARGEST_FILE_BYTES = 1024 * 1024
_MOST_COMMITS = 50
_LONGEST_MESSAGE = 4000
_TASK_FILE = f"{TOOLS}/conflicts.json"
_SCRIPT = re.compile(r"(^|/)[^./]+$|\.(\w*sh|py|[cm]?[jt]s|rb|pl|php)$")
_MARKER = re.compile(rb"^(?:<{7}|>{7}|\|{7}|={7})(?: .*)?\r?$", re.MULTILINE)


class Resolution(NamedTuple):
    marked: bytes
    result: bytes


class Memory(Protocol):
    """What the resolver has answered for this change. A dict will do.

    It lasts for one entry, so a retry does not repeat an answer that has failed `verify`.
    """

    def get(self, key: str, /) -> Resolution | None: ...

    def update(self, resolutions: Mapping[str, Resolution], /) -> None: ...


class Unresolved(Exception):
    """Says why, in words that follow "The resolver"."""


@dataclass(frozen=True)
class Resolver:
    """What the caller lends to the repository's command."""

    runner: Runner
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Of the work item.
    intent: str | None = None
    memory: Memory = field(default_factory=dict[str, Resolution])
    # Is given the merge as a change to the target, and raises Rejected to refuse it.
    judge: Callable[[Change], None] = lambda change: None

    def resolve(self, change: Change, merge: Merge, layout: Layout) -> Merge:
        files = list(merge.conflicts.values())
        if bar := next(_bars(files, change, layout, self._scripts(change, layout)), None):
            raise Unresolved(f"was not run, since {bar}.")
        marked = {file.path: file.marked or b"" for file in files}
        keys = {file.path: _key(file, layout) for file in files}
        recalled = ((path, self._recall(change, keys[path], marked[path])) for path in marked)
        results = {path: content for path, content in recalled if content is not None}
        if asked := [file for file in files if file.path not in results]:
            results |= self._ask(change, _with(merge.tree, marked | results), asked, layout)
        tree = _with(merge.tree, results)
        self._require_sound(change, tree, results)
        self.memory.update(
            {keys[f.path]: Resolution(marked[f.path], results[f.path]) for f in asked}
        )
        resolved = {
            path: MergedFile(
                path,
                Rung.RESOLVER,
                "by the repository's command",
                marked[path],
                result,
                lines_beyond(change.git, marked[path], result),
            )
            for path, result in results.items()
        }
        return Merge(tree, merge.merged | resolved, {})

    def _scripts(self, change: Change, layout: Layout) -> set[str]:
        """Even with conflict markers in it, a branch's copy of one would run with the secrets."""
        named = _own_files(change, layout) if self.secrets else []
        return {p for p in named if _SCRIPT.search(p) or change.onto.files[p].mode == "100755"}

    def _recall(self, change: Change, key: str, marked: bytes) -> bytes | None:
        """As git's rerere does, it also answers where the rest of the file has changed since."""
        if (known := self.memory.get(key)) is None:
            return None
        result = merge_lines(change.git, Sides(known.marked, marked, known.result))
        return (
            result if len(_MARKER.findall(result)) == len(_MARKER.findall(known.result)) else None
        )

    def _ask(
        self, change: Change, tree: Tree, files: Sequence[ConflictedFile], layout: Layout
    ) -> dict[str, bytes]:
        config = layout.config.merge
        runner = replace(
            self.runner,
            secrets=self.secrets,
            network=config.resolver_network,
            timeout=config.resolver_timeout,
            outside_content=None,
            # Half a secret could not be masked.
            progress=lambda title, output: self.runner.progress(title, output * (not self.secrets)),
        )
        # The command has secrets, so a branch may not change what it is.
        named = {*_own_files(change, layout)} - {file.path for file in files}
        own = {path: change.onto.files.get(path) for path in named}
        script = f'export FACTORYOPS_CONFLICTS="$PWD/{_TASK_FILE}"\n{config.resolver}'
        with runner.workspace() as workspace:
            workspace.fill(tree.edit(own))
            add_git_history(workspace, change.onto, change.onto, "", submitted=change.head)
            workspace.write(_TASK_FILE, self._task(change, files))
            result = workspace.run(
                ["/bin/sh", "-c", script],
                title=f"resolve: {config.resolver}",
                downloads=config.resolver_network,
                with_secrets=True,
            )
            if not result.ok:
                raise Unresolved(f"{result.ending}.\n{result.excerpt()}".rstrip())
            read = {file.path: workspace.read(file.path) for file in files}
        for path, content in read.items():
            if content is None or len(content) > 2 * LARGEST_FILE_BYTES:
                raise Unresolved(f"left no regular file of a usual size at {path}.")
        return {path: content or b"" for path, content in read.items()}

    def _task(self, change: Change, files: Sequence[ConflictedFile]) -> bytes:
        paths = [f":(literal){file.path}" for file in files]
        task = {
            "files": [
                {"path": file.path, "reason": file.reason, "hunks": list(map(asdict, file.hunks))}
                for file in files
            ],
            "base": change.base.revision,
            "target": _side(change, change.onto, "--", *paths),
            "branch": _side(change, change.head),
            "intent": self.intent,
        }
        return json.dumps(task, indent=2).encode()

    def _require_sound(self, change: Change, tree: Tree, results: Mapping[str, bytes]) -> None:
        # Only here, since the parsers take a tenth of a second to import.
        from queues.engine.merge.ladder import FileMerge

        secrets = [max(value.splitlines(), key=len).encode() for value in self.secrets.values()]
        for path, content in results.items():
            trees = (change.base, change.onto, change.head)
            sides = Sides(*(side.read(path) if side.has_file(path) else b"" for side in trees))
            if any(secret in content for secret in secrets):
                raise Unresolved(f"wrote one of its secrets into {path}.")
            # A page about merging may quote them, and a heading may be underlined like one.
            if len(_MARKER.findall(content)) > _markers_due(sides):
                raise Unresolved(f"left conflict markers in {path}.")
            try:
                FileMerge(change.git, path, sides).check(content)
            except Conflict as fault:
                raise Unresolved(f"left {path} unsound: {fault}.") from None
        onto, parents = change.onto, [change.onto.revision, change.head.revision]
        head = Tree(change.git, change.git.commit(tree.name, parents=parents, message="Resolve"))
        merged = replace(change, head=head, base=onto, merge_bases=(onto.revision,))
        removed = {*RemovedTests.by(merged).paths} - {*RemovedTests.by(change).paths}
        if removed := removed & results.keys():
            raise Unresolved(f"deleted or skipped tests in {listing(sorted(removed))}.")
        try:
            self.judge(merged)
        except Rejected as refusal:
            raise Unresolved(f"broke the work item's contract: {refusal}") from None


def _bars(
    files: Sequence[ConflictedFile], change: Change, layout: Layout, scripts: set[str]
) -> Iterator[str]:
    """Why it may not have them. One is enough, since the change would be rejected anyway."""
    if len(files) > MOST_FILES:
        yield f"more than {MOST_FILES} files conflict"
    paths = [file.path for file in files]
    protected = {*gates.protected_paths(paths), *gates.near_secrets(paths, layout), *scripts}
    # A config may leave a folder of migrations out.
    namespaces, sides = [*layout.namespaces, *detect(change.onto)], (change.onto, change.head)
    # Where numbers are final, as with documents, no database runs the files.
    ordered = [namespace for namespace in namespaces if not namespace.are_numbers_final]
    bodies = {path for each in ordered for side in sides for path in each.bodies(side)}
    for file in files:
        if file.path in bodies:
            yield f"{file.path} is a migration"
        elif file.is_withheld or file.path in protected:
            yield f"{file.path} is left to people"
        elif file.marked is None or len(file.marked) > LARGEST_FILE_BYTES:
            yield f"the conflict in {file.path} is not one of text up to 1 MiB"


def _own_files(change: Change, layout: Layout) -> list[str]:
    """Those that the command names."""
    named = paths_named(layout.config.merge.resolver or "")
    return [path for path in named if path in change.onto.files]


def _markers_due(sides: Sides[bytes]) -> int:
    base, target, branch = (len(_MARKER.findall(side)) for side in sides)
    return max(target, branch, target + branch - base)


def _key(file: ConflictedFile, layout: Layout) -> str:
    conflict = [(hunk.base, hunk.target, hunk.branch) for hunk in file.hunks] or file.marked
    return hashlib.sha256(
        ascii((layout.config.merge.resolver, file.path, conflict)).encode()
    ).hexdigest()


def _side(change: Change, tip: Tree, *only: str) -> dict[str, object]:
    log = ("log", "-z", "--no-merges", f"--max-count={_MOST_COMMITS}", "--reverse", "--format=%B")
    span = (tip.revision, "--not", *change.merge_bases)
    messages = change.git.run(*log, *span, *only).stdout.decode(errors="replace").split("\0")[:-1]
    return {"commit": tip.revision, "messages": [m.strip()[:_LONGEST_MESSAGE] for m in messages]}


def _with(tree: Tree, contents: Mapping[str, bytes]) -> Tree:
    return tree.edit({path: tree.store(c, tree.files[path].mode) for path, c in contents.items()})
