"""The `drizzle` kind: drizzle-kit's folder of numbered SQL, with a journal and snapshots."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from queues.engine.change import Change
from queues.engine.config import ConfigError, inside, patterns_at, validate
from queues.engine.findings import Finding, Severity, listing, split_by_age
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Namespace, Proof, Settlement
from queues.engine.kinds.drizzle import prove, structure
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.delta import Delta
from queues.engine.kinds.drizzle.detect import KitConfig, find_sites, has_folder_layout
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.repair import repair
from queues.engine.kinds.drizzle.settle import settle
from queues.engine.kinds.drizzle.site import BUNDLE, DrizzleTable, Site
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_REWRITTEN_BY_SETTLING = (
    *("duplicate_number", "future_timestamp", "out_of_order"),
    *("snapshot_fork", "snapshot_mismatch"),
)


class DrizzleNamespace(Namespace):
    kind = "drizzle"
    ecosystem = "node"

    def __init__(self, site: Site) -> None:
        self.site = site
        self.name, self.workdir, self.sources = site.name, site.workdir, site.sources

    @classmethod
    def detect(cls, tree: Tree) -> list["DrizzleNamespace"]:
        return [cls(site) for site in find_sites(tree)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "DrizzleNamespace":
        return cls(_configured_site(name, validate(DrizzleTable, table, "namespaces", name), tree))

    def as_table(self) -> dict[str, Any]:
        site = self.site
        return {
            "kind": self.kind,
            "workdir": site.workdir,
            "directory": site.from_workdir(site.folder),
            **({"config": site.from_workdir(site.config)} if site.config else {}),
        }

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return self.site.is_touched_by(paths)

    def settled_paths(self, tree: Tree) -> set[str]:
        folder = Folder(self.site, tree)
        return {*folder.files, *filter(None, [folder.bundle_path])}

    def bodies(self, tree: Tree) -> set[str]:
        return {path for path in self.settled_paths(tree) if path.endswith(".sql")}

    def highest_number(self, tree: Tree) -> str:
        folder = Folder(self.site, tree)
        return numbers.highest(map(numbers.number_of, [*folder.sql, *folder.tags])) or "0000"

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.site.folder, pattern)

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        site = self.site
        if not any(path.endswith(".sql") and site.is_migration_file(path) for path in permitted):
            return []
        return [
            p for p in changed if globs.parent(p) == site.path("meta") or p == site.path(BUNDLE)
        ]

    def inspect(self, tree: Tree) -> list[Finding]:
        return structure.inspect(Folder(self.site, tree), Advice(self.site))

    def inspect_change(self, change: Change) -> list[Finding]:
        delta = Delta(self.site, change)
        old = structure.inspect(delta.base, delta.advice)
        faults = split_by_age(structure.inspect(delta.head, delta.advice), old)
        if delta.base.problem and not delta.head.problem:
            faults = [fault.as_warning() for fault in faults]
        return [*delta.history_edits(), *faults, *_overtaken(delta)]

    def is_cured_by_settling(self, finding: Finding) -> bool:
        if finding.code == "missing_snapshot":
            return self.site.options.missing_snapshot == "write"
        return finding.code in _REWRITTEN_BY_SETTLING

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        return settle(Delta(self.site, change), merged, bench)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return prove.prove_change(Delta(self.site, change), Folder(self.site, candidate), bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return prove.examine(Folder(self.site, tree), bench)

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return repair(Folder(self.site, tree), bench, force=force)


def _overtaken(delta: Delta) -> list[Finding]:
    newer = [entry for entry in delta.onto.entries if entry.tag not in delta.base.tags]
    if not (newer and delta.added):
        return []
    first = delta.added[0]
    is_taken = any(first.prefix == entry.prefix for entry in newer)
    message = (
        f"{delta.change.target_name} has gained {listing(entry.tag for entry in newer)} since "
        f"{first.tag} was generated. The branch's migrations move behind them as it lands."
    )
    code, path = "duplicate_number" if is_taken else "out_of_order", delta.head.sql_path(first.tag)
    return [Finding(code, message, "", path, Severity.WARNING)]


def _configured_site(name: str, table: DrizzleTable, tree: Tree) -> Site:
    workdir = inside(name, "workdir", ".", table.workdir or ".")
    folder = table.directory and inside(name, "directory", workdir, table.directory)
    config = table.config and inside(name, "config", workdir, table.config, tree)
    fitting = [
        site
        for site in find_sites(tree)
        if (site.folder == folder if folder else site.config == config if config else True)
        and (folder or config or table.workdir is None or site.workdir == workdir)
    ]
    if len(fitting) > 1:
        folders = listing(site.folder for site in fitting)
        raise ConfigError(f"`namespaces.{name}` needs a `directory`: there are {folders}.")
    site = fitting[0] if fitting else Site(name, workdir, folder or globs.join(workdir, "drizzle"))
    if table.workdir is not None or config:
        site = replace(site, workdir=workdir, config=config or site.config)
    if has_folder_layout(tree, site.folder):
        raise ConfigError(
            f"{site.folder} has the layout of drizzle-kit 1.0, which is not supported."
        )
    if not (fitting or config):
        raise ConfigError(
            f"`namespaces.{name}`: {posixpath.join(site.folder, 'meta')} holds no journal, and no "
            "Drizzle config writes there. Check `workdir` and `directory`."
        )

    sources = site.sources
    if table.sources is not None:
        sources = patterns_at(name, "sources", workdir, table.sources)
    elif config:
        sources = KitConfig.read(tree, config).sources(tree, workdir)
    bootstrap = table.bootstrap and inside(name, "bootstrap", workdir, table.bootstrap, tree)
    return replace(site, name=name, sources=sources, bootstrap=bootstrap, options=table)
