"""A migration folder as one commit holds it."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property

from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.detect import KitConfig
from queues.engine.kinds.drizzle.history import History
from queues.engine.kinds.drizzle.kit import SURVEY_CLOCK, Clock
from queues.engine.kinds.drizzle.metadata import Facts, Json, Survey, Unreadable
from queues.engine.kinds.drizzle.project import BUNDLE, SNAPSHOT, Project
from queues.engine.kinds.drizzle.v1 import snapshots
from queues.engine.kinds.drizzle.v1.kit import Generated, Snapshots, open_kit
from queues.engine.kinds.drizzle.v1.snapshots import Node
from queues.engine.kinds.folder_series import SQL_FILE
from queues.engine.workbench import Workbench
from registry.remotes.tree import Blob, Edits, Tree


class Folder(History):
    def __init__(self, project: Project, tree: Tree) -> None:
        self.project = project
        self.tree = tree
        self.files = {
            p: tree.files[p] for p in project.paths_in(tree) if project.is_in_migration_folder(p)
        }
        # Both by tag, in order.
        self.sql = {tag: blob for tag, blob in self._named(SQL_FILE).items() if self.sql_of(tag)}
        self.snapshots = self._named(SNAPSHOT)

    @property
    def order(self) -> list[str]:
        return list(self.sql)

    @property
    def last_snapshot_path(self) -> str:
        return self.snapshot_path(self.order[-1]) if self.sql else self.project.folder

    @property
    def has_tip(self) -> bool:
        return bool(self.sql) and self.order[-1] in self.graph

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return snapshots.read_nodes(self.tree, self.snapshots)

    @cached_property
    def graph(self) -> dict[str, Node]:
        return {tag: node for tag, node in self.nodes.items() if not node.problem}

    @cached_property
    def parent_ids(self) -> set[str]:
        return {parent for node in self.graph.values() for parent in node.parents}

    @property
    def bundle_path(self) -> str | None:
        """The index of migrations that drizzle-kit writes for Expo and Durable Objects."""
        path = self.project.path(BUNDLE)
        text = self.tree.read_text(path) if self.tree.has_file(path) else ""
        return path if any(f"/{SQL_FILE}{quote}" in text for quote in "'\"") else None

    def at(self, tree: Tree) -> "Folder":
        return Folder(self.project, tree)

    def sql_path(self, tag: str) -> str:
        return self.project.path(tag, SQL_FILE)

    def snapshot_path(self, tag: str) -> str:
        return self.project.path(tag, SNAPSHOT)

    def snapshot(self, tag: str) -> Json | None:
        if tag in self.graph:
            with suppress(Unreadable):
                return metadata.parse(self.tree.read(self.snapshot_path(tag)))
        return None

    def contents(self) -> dict[str, bytes | None]:
        """Every migration's snapshot, for the tool to read."""
        paths = {tag: self.snapshot_path(tag) for tag in sorted({*self.sql, *self.snapshots})}
        read = self.tree.read_many(list(filter(self.tree.has_file, paths.values())))
        return {tag: read.get(path) for tag, path in paths.items()}

    def pending(self, *, after: History) -> list[str]:
        """The migrator goes by the folders' names."""
        applied = set(after.order)
        return [tag for tag in self.sql if tag not in applied]

    def dialect(self, bench: Workbench) -> str:
        config = self.project.config
        has_config = config is not None and self.tree.has_file(config)
        if has_config and (named := KitConfig.read(self.tree, str(config)).dialect):
            return named
        if self.graph:
            return self.graph[max(self.graph)].dialect
        whole = self._whole(bench)
        return snapshots.node_of(whole.snapshot).dialect if whole else ""

    def survey(self, bench: Workbench) -> Survey:
        if whole := self._whole(bench):
            return Survey(snapshots.facts_of(metadata.parse(whole.snapshot)), whole.sql)
        return Survey()

    def is_stale(self, bench: Workbench) -> bool:
        return self._next_step(bench) is not None

    def recorded(self, bench: Workbench) -> Facts:
        """Only the tool can join deltas and forks, so it is asked what it would generate next."""
        facts = self.survey(bench).facts
        if (step := self._next_step(bench)) is None:
            return facts
        if "deltas" in (written := metadata.parse(step.snapshot)):
            return snapshots.facts_before(written, facts)
        leaves = (tag for tag, node in self.graph.items() if node.id not in self.parent_ids)
        return frozenset().union(*(snapshots.facts_of(self.snapshot(t) or {}) for t in leaves))

    def regenerated_sql(self, tag: str, bench: Workbench) -> str:
        return self._sql_after(
            {t: content for t, content in self.contents().items() if t < tag}, bench
        )

    def sql_since(self, start: History, bench: Workbench) -> str:
        assert isinstance(start, Folder)
        whole = start._whole(bench) if start.order else None
        return self._sql_after({whole.tag: whole.snapshot} if whole else {}, bench)

    def without(self, tags: Collection[str]) -> Edits:
        return dict.fromkeys(
            p for tag in tags for p in (self.sql_path(tag), self.snapshot_path(tag))
        )

    def _sql_after(self, earlier: Snapshots, bench: Workbench) -> str:
        with open_kit(self.project, self.tree, bench) as kit:
            generated = kit.generate("again", earlier, Clock.real())
        return generated.sql if generated else ""

    def _whole(self, bench: Workbench) -> Generated | None:
        return self._generated("schema", dict, SURVEY_CLOCK, bench)

    def _next_step(self, bench: Workbench) -> Generated | None:
        return self._generated("next", self.contents, Clock.real(), bench)

    def _generated(
        self, name: str, earlier: Callable[[], Snapshots], clock: Clock, bench: Workbench
    ) -> Generated | None:
        key = ("drizzle 1.0", name, self.project.name, self.tree.id)
        if key not in bench.remembered:
            with open_kit(self.project, self.tree, bench) as kit:
                bench.remembered[key] = kit.generate(name, earlier(), clock)
        found: Generated | None = bench.remembered[key]
        return found

    def _named(self, file: str) -> dict[str, Blob]:
        held = ((path.split("/"), blob) for path, blob in self.files.items())
        return dict(sorted((parts[-2], blob) for parts, blob in held if parts[-1] == file))
