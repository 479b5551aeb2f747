"""What a commit says about landing on it: its config, its namespaces and so its lanes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE, Config, ConfigError, inside, read_config, suggestion
from queues.engine.findings import Rejected, TargetBroken, Unavailable
from queues.engine.kinds import KINDS
from queues.engine.kinds.base import Namespace
from queues.engine.pipeline.scopes import Scopes
from queues.engine.sandbox.installing import Installer, SetupPlan
from queues.engine.sandbox.workspace import Runner
from queues.engine.workbench import RowsPolicy, Workbench
from registry.remotes import submodules
from registry.remotes.git import GitError
from registry.remotes.tree import Tree

GENERAL_LANE = "general"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Layout:
    config: Config
    namespaces: Sequence[Namespace]
    # For each path that the namespaces' links lead through or to, those links.
    links: Mapping[str, Sequence[str]] = field(default_factory=dict)
    submodule_paths: Sequence[str] = ()

    @classmethod
    def read(cls, tree: Tree) -> "Layout":
        return cls.under(read_config(tree), tree)

    @classmethod
    def under(cls, config: Config, tree: Tree) -> "Layout":
        namespaces = []
        for name, table in (config.namespaces or {}).items():
            kind = table.get("kind")
            if name == GENERAL_LANE:
                raise ConfigError(f"`{name}` is the lane of everything else. Choose another name.")
            if kind is None:
                raise ConfigError(f"`namespaces.{name}` needs a `kind`.{suggestion('', KINDS)}")
            if not isinstance(kind, str) or kind not in KINDS:
                problem = f"`namespaces.{name}.kind`: this version has no kind `{kind}`."
                raise ConfigError(problem + suggestion(str(kind), KINDS))
            namespaces.append(KINDS[kind].configure(name, table, tree))
            if namespaces[-1].has_database:
                _rows_policy(name, table, holder=tree)
        _refuse_overlap(namespaces, tree)
        if config.detects_namespaces:
            listed = {namespace.name for namespace in namespaces}
            namespaces += [one for one in detect_beside(namespaces, tree) if one.name not in listed]
        modules = []
        # Nothing is fetched for a file that cannot be read.
        with suppress(GitError):
            modules = [module.path for module in submodules.declared_in(tree)]
        return cls(config, namespaces, _links_of(namespaces, tree), modules)

    @property
    def all_lanes(self) -> list[str]:
        if self.config.queue.is_strict:
            return [GENERAL_LANE]
        return [*_lane_names(self.namespaces), GENERAL_LANE]

    def requires_proof(self, namespace: Namespace) -> bool:
        return bool((self.config.namespaces or {}).get(namespace.name, {}).get("require_proof"))

    def rows_policy(self, namespace: Namespace) -> RowsPolicy:
        table = (self.config.namespaces or {}).get(namespace.name, {})
        return _rows_policy(namespace.name, table) if namespace.has_database else RowsPolicy()

    def touched(self, paths: Sequence[str]) -> list[Namespace]:
        paths = [*paths, *(link for path in paths for link in self.links.get(path, ()))]
        return [namespace for namespace in self.namespaces if namespace.is_touched_by(paths)]

    def concerned(self, paths: Sequence[str]) -> list[str]:
        """The names of the namespaces that it touches. A change to the config concerns them all."""
        namespaces = self.namespaces if CONFIG_FILE in paths else self.touched(paths)
        return sorted(namespace.name for namespace in namespaces)

    def lanes(self, paths: Sequence[str]) -> list[str]:
        if CONFIG_FILE in paths or self.config.queue.is_strict:
            return self.all_lanes
        return _lane_names(self.touched(paths)) or [GENERAL_LANE]

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.config)

    def lane_scopes(self, paths: Sequence[str]) -> list[str]:
        """Changes to different ones need not wait for each other."""
        return [] if self.config.queue.is_strict else self.scopes.touched(paths)

    def is_judged(self, paths: Sequence[str]) -> bool:
        """Whether `verify` or `checks` will look at a change to these paths."""
        return bool(self.config.queue.checks or self.scopes.commands_for(paths))

    def needs_train(self, paths: Sequence[str]) -> bool:
        return self.config.queue.needs_forge or bool(self.scopes.commands_for(paths))

    def workbench(self, runner: Runner, installer: Installer) -> Workbench:
        queue = self.config.queue
        with_node = (namespace for namespace in self.namespaces if namespace.ecosystem == "node")
        workdirs = [".", *(namespace.workdir for namespace in with_node)]
        later_commands = [*self.config.verify_commands, queue.prepare or ""]
        return Workbench(
            replace(
                runner,
                timeout=queue.timeout,
                network=queue.network,
                env=queue.env,
                limits=queue.limits,
            ),
            installer,
            SetupPlan(queue.setup, workdirs, queue.setup_inputs, later_commands),
            prepare=queue.prepare,
            installs_partly=not self.config.verify_commands,
        )


def with_layout(change: Change, work: Callable[[Layout], Value], *, is_approved: bool) -> Value:
    """Work under the target's config. Only where that fails can an approved one mend it."""
    try:
        try:
            layout = Layout.read(change.onto)
        except ConfigError as error:
            raise TargetBroken(f"On the target, {error.finding.message}") from None
        return work(layout)
    except (TargetBroken, Unavailable):
        if CONFIG_FILE not in change.paths or not is_approved:
            raise
    try:
        layout = Layout.read(change.head)
    except ConfigError as error:
        raise Rejected(error.finding) from None
    return work(layout)


def detect(tree: Tree) -> list[Namespace]:
    found: dict[str, Namespace] = {}
    for kind in KINDS.likely_among(tree.files):
        for namespace in kind.detect(tree):
            found.setdefault(namespace.name, namespace)
    return list(found.values())


def detect_beside(listed: Sequence[Namespace], tree: Tree) -> list[Namespace]:
    """Those whose files no listed namespace has, under whatever name or kind."""
    if not listed:
        return detect(tree)
    declared = {namespace: namespace.declared_paths(tree) for namespace in listed}

    def is_listed(found: Namespace) -> bool:
        files = found.declared_paths(tree) or set(found.sources.select(tree.files))
        return any(
            found.as_table() == namespace.as_table()
            or not own.isdisjoint(files)
            # Such as an `exclusive` one, which only gives files a lane.
            or (not own and namespace.is_touched_by(list(files)))
            for namespace, own in declared.items()
        )

    return [found for found in detect(tree) if not is_listed(found)]


def _rows_policy(name: str, table: Mapping[str, Any], holder: Tree | None = None) -> RowsPolicy:
    workdir, seed = table.get("workdir", "."), table.get("seed")
    return RowsPolicy(
        table.get("rows", "warn"), seed and inside(name, "seed", workdir, seed, holder)
    )


def _lane_names(namespaces: Sequence[Namespace]) -> list[str]:
    return sorted(namespace.name for namespace in namespaces if namespace.has_lane)


def _links_of(namespaces: Sequence[Namespace], tree: Tree) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    links = list(filter(tree.is_link, tree.files))
    for namespace in (each for each in namespaces if links and each.is_touched_by(links)):
        for link in (link for link in links if namespace.is_touched_by([link])):
            for path in tree.route(link)[1:]:
                found.setdefault(path, []).append(link)
    return found


def _refuse_overlap(namespaces: Sequence[Namespace], tree: Tree) -> None:
    owners: dict[str, str] = {}
    for namespace in namespaces:
        for path in sorted(namespace.settled_paths(tree)):
            if (other := owners.setdefault(path, namespace.name)) != namespace.name:
                raise ConfigError(f"namespaces `{other}` and `{namespace.name}` both hold {path}.")
