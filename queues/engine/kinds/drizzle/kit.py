"""Run the repository's drizzle-kit on scratch folders, and believe only the files that it writes.

It exits with 0 after most errors, so a run counts only with its success text and those files.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from queues.engine.findings import CommandFailed, Finding, Obstacle, Unavailable
from queues.engine.kinds.drizzle import formatting, handover, metadata, setup_hints
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.detect import KitConfig, find_projects
from queues.engine.kinds.drizzle.metadata import (
    JOURNAL,
    JournalEntry,
    Json,
    Survey,
    Unreadable,
    now_ms,
)
from queues.engine.kinds.drizzle.project import BUNDLE, Project
from queues.engine.sandbox import package_managers, process
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_SCRATCH = ".factoryops-kit"
_LAUNCHER = Path(__file__).with_name("launch.cjs")

Outcome = TypeVar("Outcome")


class Clock(NamedTuple):
    """What the tool takes for now, in milliseconds: for the journal, and for a time prefix."""

    when: int
    prefix: int

    @classmethod
    def real(cls) -> "Clock":
        return cls(now_ms(), now_ms())


# Always the same, so that a schema that reads the clock still equals itself.
SURVEY_CLOCK = Clock(10**12, 10**12)


@dataclass(frozen=True)
class Generated:
    """One migration, as the tool wrote it."""

    journal: bytes
    entry: JournalEntry
    snapshot: bytes
    sql: str
    bundle: bytes | None

    @property
    def survey(self) -> Survey:
        return Survey(metadata.schema_facts(metadata.parse(self.snapshot)), self.sql)


class Launcher:
    """Runs the tool in either layout, with the project's config and a scratch folder as `out`."""

    def __init__(
        self, project: Project, tree: Tree, bench: Workbench, workspace: Workspace
    ) -> None:
        self._site, self._tree, self._bench, self._workspace = project, tree, bench, workspace
        config = str(project.config)
        dialect = KitConfig.read(tree, config).dialect
        self._placeholders = setup_hints.placeholders(tree.read_text(config), dialect)
        self._variables: dict[str, str] = {}
        self._runs, self._output = 0, ""

    @classmethod
    @contextmanager
    def open(cls, project: Project, tree: Tree, bench: Workbench) -> Iterator[Self]:
        project = _locate(project, tree)
        with bench.checkout(tree, only=_needed_package(project)) as workspace:
            yield cls(project, tree, bench, workspace)

    def _persisting(self, attempt: Callable[[], Outcome]) -> Outcome:
        """A failure counts only once the queue's own short cuts are ruled out."""
        try:
            return attempt()
        except CommandFailed as failed:
            if setup_hints.lacks_package(self._output) and self._bench.install_everything(
                self._workspace, self._tree, _needed_package(self._site)
            ):
                return self._persisting(attempt)
            if self._placeholders and failed.finding.code not in ("timeout", "limit_exceeded"):
                placeholders, self._placeholders = self._placeholders, {}
                with suppress(CommandFailed):
                    return attempt()
                self._placeholders = placeholders
            raise

    def reformat(
        self, files: Mapping[str, bytes], examples: Mapping[str, Sequence[bytes]]
    ) -> dict[str, bytes]:
        return formatting.formatted(files, examples, self._site, self._tree, self._workspace)

    def _generate_into(self, out: str, options: Sequence[str], clock: Clock) -> process.Result:
        self._write("launch.cjs", _LAUNCHER.read_bytes())
        config = self._write_config(out, f"{_SCRATCH}/{out}")
        argv = ["node", f"{_SCRATCH}/launch.cjs", *map(str, clock), "generate", *options]
        result = self._workspace.run(
            [*argv, f"--config={self._site.from_workdir(config)}"],
            title=" ".join(["drizzle-kit generate", *options]),
            cwd=self._site.workdir,
            env=self._placeholders | self._variables,
        )
        self._output = result.output
        return result

    def _write_config(self, name: str, out: str) -> str:
        """The project's config with another `out`, which must be relative. Returns its path."""
        path = json.dumps(f"../{self._site.from_workdir(str(self._site.config))}")
        source = (
            f"const real = require({path});\n"
            f'module.exports = {{ ...(real.default ?? real), out: "{out}" }};\n'
        )
        self._write(f"{name}.config.cjs", source.encode())
        return self._at(f"{name}.config.cjs")

    def _failure(self, result: process.Result) -> CommandFailed:
        hint = f"Run `{Advice(self._site).generate()}` to see the error, and commit what mends it."
        build = package_managers.usual_build(self._tree)
        obstacle = setup_hints.obstacle_in(result.output, self._workspace.runner.env, build)
        if obstacle and (result.obstacle or obstacle).certainty <= obstacle.certainty:
            hint, result = obstacle.cure, replace(result, obstacle=obstacle)
        if result.ok:
            message = f"drizzle-kit wrote no usable migration.\n{result.excerpt()}"
            return CommandFailed(Finding("verify_failed", message, hint), obstacle=result.obstacle)
        return failure(result, what="drizzle-kit", code="verify_failed", hint=hint)

    def _at(self, *parts: str) -> str:
        return globs.join(self._site.workdir, "/".join([_SCRATCH, *parts]))

    def _write(self, path: str, content: bytes) -> None:
        self._workspace.write(self._at(path), content)

    def _read(self, path: str) -> bytes:
        if (content := self._workspace.read(self._at(path))) is None:
            raise Unreadable(f"lacks {path.partition('/')[2]}")
        return content


class Kit(Launcher):
    def generate(
        self,
        name: str,
        *,
        clock: Clock,
        journal: Json | None = None,
        parent: Json | None = None,
        custom: bool = False,
    ) -> Generated | None:
        """Add a migration to a folder that holds only `journal` and `parent`. None: no change."""
        return self._persisting(lambda: self._generate(name, clock, journal, parent, custom))

    def _generate(
        self, name: str, clock: Clock, journal: Json | None, parent: Json | None, custom: bool
    ) -> Generated | None:
        self._runs += 1
        out = str(self._runs)
        if journal is not None:
            self._write(f"{out}/meta/{JOURNAL}", metadata.serialize(journal))
        if parent is not None:
            self._write(f"{out}/meta/parent.json", metadata.serialize(parent))
        options = [*(["--custom"] if custom else []), f"--name={name}"]
        result = self._generate_into(out, options, clock)
        if result.ok and not custom and "No schema changes" in result.output:
            return None
        if not (result.ok and "Your SQL migration file" in result.output):
            raise self._failure(result)
        try:
            return self._collect(out, name, clock.when, journal, parent)
        except Unreadable as error:
            raise self._failure(replace(result, output=f"What it wrote {error}.")) from None

    def copy(self, snapshot: Json, journal: Json, *, parent_id: str, own_id: str) -> bytes:
        """The same schema at another place in the chain. With no `own_id`, it gets a new one."""
        self._variables["DRIZZLE_SNAPSHOT_ID"] = own_id
        try:
            empty, parent = {**journal, "entries": []}, {**snapshot, "id": parent_id}
            generated = self.generate(
                "copy", clock=Clock.real(), journal=empty, parent=parent, custom=True
            )
        finally:
            del self._variables["DRIZZLE_SNAPSHOT_ID"]
        assert generated is not None
        return generated.snapshot

    def _collect(
        self, out: str, name: str, moment: int, journal: Json | None, parent: Json | None
    ) -> Generated:
        written = self._read(f"{out}/meta/{JOURNAL}")
        entries = metadata.journal_entries(metadata.parse(written))
        earlier = metadata.journal_entries(journal) if journal else []
        if not entries or entries[:-1] != earlier or entries[-1].when != moment:
            raise Unreadable("is not the journal with one more entry")
        entry = entries[-1]
        if not entry.prefix:
            raise Unavailable(
                'The Drizzle config sets the prefix "none", with which drizzle-kit ignores its own '
                "snapshots.",
                "Remove `migrations.prefix` from the Drizzle config on the target.",
            )
        snapshot = self._read(f"{out}/meta/{entry.snapshot}")
        link = metadata.parse(snapshot)
        if (
            entry.name != name
            or "id" not in link
            or (parent and link.get("prevId") != parent["id"])
        ):
            raise Unreadable("is not the migration that was asked for")
        sql = self._read(f"{out}/{entry.tag}.sql").decode(errors="replace")
        return Generated(written, entry, snapshot, sql, self._workspace.read(self._at(out, BUNDLE)))


open_kit = Kit.open


def survey(project: Project, tree: Tree, bench: Workbench) -> Survey:
    key = ("drizzle", project.name, tree.id)
    if key not in bench.remembered:
        bench.remembered[key] = handover.take(project, tree, bench) or _ask(project, tree, bench)
    found: Survey = bench.remembered[key]
    return found


def remember_survey(project: Project, tree: Tree, bench: Workbench, found: Survey) -> None:
    bench.remembered["drizzle", project.name, tree.id] = found
    handover.leave(project, tree, bench, found)


def _ask(project: Project, tree: Tree, bench: Workbench) -> Survey:
    with open_kit(project, tree, bench) as kit:
        generated = kit.generate("schema", clock=SURVEY_CLOCK)
    return generated.survey if generated else Survey()


def _locate(project: Project, tree: Tree) -> Project:
    """The project with its config as this tree has it, since a branch may move that file."""
    if project.config and tree.has_file(project.config):
        return project
    for found in find_projects(tree):
        if found.folder == project.folder and found.config:
            return replace(project, workdir=found.workdir, config=found.config)
    message = f"No Drizzle config was found that writes to {project.folder}."
    hint = "Run `factoryops init`, and name the file as `config` in the namespace's table."
    obstacle = Obstacle("Detection does not find every config", hint)
    raise CommandFailed(Finding("setup_failed", message, hint, project.folder), obstacle=obstacle)


def _needed_package(project: Project) -> str | None:
    """A formatter may come from any workspace."""
    return None if project.options.format else project.workdir
