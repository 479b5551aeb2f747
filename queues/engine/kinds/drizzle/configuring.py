"""What a Drizzle namespace is in either layout: a site, detected or configured."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from queues.engine.config import ConfigError, inside, patterns_at, validate
from queues.engine.findings import listing
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.drizzle.detect import KitConfig, find_sites
from queues.engine.kinds.drizzle.site import DrizzleTable, Site
from registry import globs
from registry.remotes.tree import Tree


class SiteNamespace(Namespace):
    kind = "drizzle"
    ecosystem = "node"

    def __init__(self, site: Site) -> None:
        self.site = site
        self.name, self.workdir, self.sources = site.name, site.workdir, site.sources
        self.bootstrap = site.bootstrap

    @classmethod
    def detect(cls, tree: Tree) -> list[Self]:
        return [cls(site) for site in find_sites(tree)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> Self:
        return cls(_configured_site(name, validate(DrizzleTable, table, "namespaces", name), tree))

    def as_table(self) -> dict[str, Any]:
        site = self.site
        return {
            "kind": self.kind,
            "workdir": site.workdir,
            "directory": site.from_workdir(site.folder),
            **({"config": site.from_workdir(site.config)} if site.config else {}),
        }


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
    if not (fitting or config):
        raise ConfigError(
            f"`namespaces.{name}`: {site.folder} holds no journal or snapshot, and no "
            "Drizzle config writes there. Check `workdir` and `directory`."
        )

    sources = site.sources
    if table.sources is not None:
        sources = patterns_at(name, "sources", workdir, table.sources)
    elif config:
        sources = KitConfig.read(tree, config).sources(tree, workdir)
    bootstrap = table.bootstrap and inside(name, "bootstrap", workdir, table.bootstrap, tree)
    return replace(site, name=name, sources=sources, bootstrap=bootstrap, options=table)
