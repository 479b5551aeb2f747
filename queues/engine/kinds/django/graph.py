"""One app's migrations, as Django's loader would see them on a fresh database."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from queues.engine.findings import Finding, Severity, listing
from queues.engine.hints import SETTLED_AT_LANDING
from queues.engine.kinds.django import files
from queues.engine.kinds.django.files import MAX_FILE, MigrationFile
from queues.engine.kinds.numbers import number_of
from queues.engine.kinds.python import lineage
from queues.engine.merge.python_source import parse_all
from registry import globs
from registry.remotes.tree import Tree

_LABEL = re.compile(r"""^\s+(label|name)\s*(?::[^=\n]+)?=\s*["']([\w.]+)["']""", re.MULTILINE)


def paths_in(tree: Tree, folder: str) -> list[str]:
    return [
        path
        for path in tree.folders.get(folder, ())
        if files.is_migration_name(path) and tree.followed(path)
    ]


class Graph:
    def __init__(self, tree: Tree, folder: str, label: str | None = None) -> None:
        self.tree, self.folder = tree, folder
        parsed = parse_all(tree, paths_in(tree, folder), files.read)
        self.files: dict[str, MigrationFile] = {
            posixpath.basename(path).removesuffix(".py"): file for path, file in parsed.items()
        }
        self.label = label or self._guess_label()

    def path(self, name: str) -> str:
        return globs.join(self.folder, f"{name}.py")

    @cached_property
    def squashed_into(self) -> dict[str, str]:
        return {
            old: name
            for name, file in self.files.items()
            for old in file.named("replaces", self.label)
        }

    def after_squashes(self, name: str) -> str:
        for _ in self.squashed_into:
            if name not in self.squashed_into:
                break
            name = self.squashed_into[name]
        return name

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        standing = {
            name: file for name, file in self.files.items() if name not in self.squashed_into
        }
        found = {
            name: sorted(
                {*map(self.after_squashes, file.named("dependencies", self.label))} - {name}
            )
            for name, file in standing.items()
        }
        for name, file in standing.items():
            for later in map(self.after_squashes, file.named("run_before", self.label)):
                found.get(later, []).append(name)
        return found

    @cached_property
    def leaves(self) -> list[str]:
        return lineage.tips(self.parents)

    @property
    def last_number(self) -> str:
        """0001_squashed_0002_x counts as 2."""
        names = (name.rpartition("_squashed_")[2] for name in (*self.leaves, *self.squashed_into))
        return max(filter(None, map(number_of, names)), key=int, default="0000")

    def digests(self, names: set[str]) -> dict[str, str]:
        """Alike for one migration under any number and parent."""
        return {n: n.removeprefix(number_of(n)) + self.files[n].digest for n in sorted(names)}

    def inspect(self) -> Iterator[Finding]:
        unclear = [name for name, file in self.files.items() if file.problem or file.is_computed]
        for name in (name for name in unclear if self.files[name].problem):
            message = f"{self.path(name)} {self.files[name].problem}. Django cannot load the app."
            yield Finding("unreadable_metadata", message, "Mend the file.", self.path(name))
        faults = list(self._faults())
        if unclear and faults:
            message = (
                f"The place of {listing(unclear)} is not written out, so the graph of {self.label} "
                "could not be checked."
            )
            hint = "Run `factoryops check` without `--static`, which asks Django."
            yield Finding("not_understood", message, hint, self.folder, Severity.WARNING)
        else:
            yield from faults

    def _faults(self) -> Iterator[Finding]:
        for name, parents in self.parents.items():
            for parent in (parent for parent in parents if parent not in self.parents):
                message = f"{name} depends on {parent}, which does not exist, so `migrate` stops."
                hint = f"Restore {self.path(parent)}, or depend on what it is called now."
                yield Finding("missing_parent", message, hint, self.path(name), subject=parent)
        if cycle := lineage.cycle_in(self.parents):
            message = f"{listing(cycle)} depend on each other in a circle, so `migrate` stops."
            yield Finding("dependency_cycle", message, "Correct their `dependencies`.", self.folder)
        if len(self.leaves) > 1:
            message = (
                f"{self.label} has {len(self.leaves)} last migrations: {listing(self.leaves)}. "
                "`migrate` refuses to run until there is one."
            )
            hint = f"{SETTLED_AT_LANDING} On the target, run `makemigrations --merge`."
            path = self.path(self.leaves[-1])
            yield Finding("multiple_heads", message, hint, path, subject=str(self.leaves))
        path = globs.join(self.folder, MAX_FILE)
        is_judged = self.tree.has_file(path) and len(self.leaves) == 1
        if is_judged and self.tree.read_text(path).split() != self.leaves:
            message = f"{path} does not name {self.leaves[0]} alone, so Django's checks fail."
            yield Finding("stale_max_migration", message, "Run `factoryops repair`.", path)

    def _guess_label(self) -> str:
        app = globs.parent(self.folder)
        config = globs.join(app, "apps.py")
        given = (
            dict(_LABEL.findall(self.tree.read_text(config))) if self.tree.has_file(config) else {}
        )
        guess = (
            given.get("label") or (given.get("name") or app).replace("/", ".").rpartition(".")[2]
        )
        # What its own migrations call it is the better witness, if that is not just 0001_initial.
        votes = Counter(
            reference.app
            for name, file in self.files.items()
            for reference in file.references
            if reference.name.value in self.files and reference.name.value != name
        )
        (best, count), *_ = votes.most_common(1) or [(guess, 0)]
        return best if count > votes[guess] and (count > 1 or not votes[guess]) else guess
