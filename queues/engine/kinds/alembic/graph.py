"""The revisions of one environment. Alembic's own graph gives up on the faults that matter here."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from queues.engine.findings import Finding, Severity, listing
from queues.engine.hints import SETTLED_AT_LANDING
from queues.engine.kinds.alembic import files
from queues.engine.kinds.alembic.locations import Locations
from queues.engine.kinds.python import lineage
from queues.engine.merge.python_source import parse_all
from registry.remotes.tree import Tree


class Graph:
    def __init__(self, tree: Tree, locations: Locations) -> None:
        self.tree, self.folder = tree, locations.folders[0]
        self.files = parse_all(tree, locations.paths_in(tree), files.read)
        self.paths: dict[str, list[str]] = defaultdict(list)
        self.parents: dict[str, list[str]] = defaultdict(list)
        for path, revision in self.files.items():
            if revision.id:
                self.paths[revision.id.value].append(path)
                self.parents[revision.id.value] += [parent.value for parent in revision.parents]
        self.paths, self.parents = dict(self.paths), dict(self.parents)

    @cached_property
    def heads(self) -> list[str]:
        return lineage.tips(self.parents)

    def ancestry(self, revision: str) -> set[str]:
        found, wave = set[str](), {revision}
        while wave:
            found |= wave
            wave = {parent for child in wave for parent in self.parents.get(child, ())} - found
        return found

    def labels(self, revision: str) -> frozenset[str]:
        paths = (
            path for ancestor in self.ancestry(revision) for path in self.paths.get(ancestor, ())
        )
        return frozenset(label for path in paths for label in self.files[path].labels)

    def head_after(self, revision: str | None) -> str | None:
        """The one head that carries on from there, on the same labelled branch if it can."""
        later = [h for h in self.heads if revision is None or revision in self.ancestry(h)]
        if len(later) > 1:
            own = self.labels(revision) if revision else frozenset()
            later = [head for head in later if self.labels(head) == own]
        return later[0] if len(later) == 1 else None

    def inspect(self) -> Iterator[Finding]:
        unclear = [
            p for p, file in self.files.items() if file.problem or file.is_computed or not file.id
        ]
        for path in unclear:
            if problem := self.files[path].problem:
                message = f"{path} {problem}. Alembic cannot load its revisions."
                yield Finding("unreadable_metadata", message, "Mend the file.", path)
            else:
                message = f"{path} does not write out its ids, so its place could not be checked."
                hint = "Give `revision` and `down_revision` as plain strings."
                yield Finding("not_understood", message, hint, path, Severity.WARNING)
        for revision, paths in self.paths.items():
            if len(paths) > 1:
                message = f"{listing(paths)} are all {revision}, so `alembic upgrade head` fails."
                yield Finding(
                    "duplicate_number", message, SETTLED_AT_LANDING, paths[-1], subject=str(paths)
                )
        # A file that could not be placed may well be what joins the rest.
        yield from () if unclear else self._faults()

    def _faults(self) -> Iterator[Finding]:
        for revision, parents in self.parents.items():
            for parent in (parent for parent in parents if parent not in self.parents):
                message = f"{revision} follows {parent}, which does not exist, so Alembic stops."
                hint = "Restore that revision, or name the one that has taken its place."
                yield Finding(
                    "missing_parent", message, hint, self.paths[revision][0], subject=parent
                )
        names = {*self.parents, *(name for file in self.files.values() for name in file.labels)}
        for path, file in self.files.items():
            # Alembic takes a label there, or the start of an id.
            for need in (
                n.value
                for n in file.needs
                if not any(m.startswith(n.value.partition("@")[0]) for m in names)
            ):
                message = f"{path} depends on {need}, which does not exist, so Alembic stops."
                yield Finding(
                    "missing_parent", message, "Correct its `depends_on`.", path, subject=need
                )
        if cycle := lineage.cycle_in(self.parents):
            message = f"{listing(cycle)} follow each other in a circle, so Alembic stops."
            yield Finding(
                "dependency_cycle", message, "Correct their `down_revision`.", self.folder
            )
        by_branch = defaultdict(list)
        for head in self.heads if len(self.heads) > 1 else ():
            by_branch[self.labels(head)].append(head)
        for heads in (heads for heads in by_branch.values() if len(heads) > 1):
            message = (
                f"There are {len(heads)} heads, {listing(heads)}, so `alembic upgrade head` fails."
            )
            hint = f"{SETTLED_AT_LANDING} On the target, run `alembic merge heads`."
            yield Finding(
                "multiple_heads", message, hint, self.paths[heads[-1]][0], subject=str(heads)
            )
