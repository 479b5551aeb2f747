"""What a Drizzle namespace is in either layout: a project, detected or configured."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from queues.engine.config import ConfigError, inside, patterns_at, validate
from queues.engine.findings import listing
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.drizzle.detect import KitConfig, find_projects
from queues.engine.kinds.drizzle.project import DrizzleTable, Project
from registry import globs
from registry.remotes.tree import Tree


class ProjectNamespace(Namespace):
    kind = "drizzle"
    ecosystem = "node"
    has_database = True

    def __init__(self, project: Project) -> None:
        self.project = project
        self.name, self.workdir, self.sources = project.name, project.workdir, project.sources
        self.bootstrap = project.bootstrap

    @classmethod
    def detect(cls, tree: Tree) -> list[Self]:
        return [cls(project) for project in find_projects(tree)]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> Self:
        return cls(
            _configured_project(name, validate(DrizzleTable, table, "namespaces", name), tree)
        )

    def as_table(self) -> dict[str, Any]:
        project = self.project
        return {
            "kind": self.kind,
            "workdir": project.workdir,
            "directory": project.from_workdir(project.folder),
            **({"config": project.from_workdir(project.config)} if project.config else {}),
        }


def _configured_project(name: str, table: DrizzleTable, tree: Tree) -> Project:
    workdir = inside(name, "workdir", ".", table.workdir or ".")
    folder = table.directory and inside(name, "directory", workdir, table.directory)
    config = table.config and inside(name, "config", workdir, table.config, tree)
    fitting = [
        project
        for project in find_projects(tree)
        if (project.folder == folder if folder else project.config == config if config else True)
        and (folder or config or table.workdir is None or project.workdir == workdir)
    ]
    if len(fitting) > 1:
        folders = listing(project.folder for project in fitting)
        raise ConfigError(f"`namespaces.{name}` needs a `directory`: there are {folders}.")
    project = (
        fitting[0] if fitting else Project(name, workdir, folder or globs.join(workdir, "drizzle"))
    )
    if table.workdir is not None or config:
        project = replace(project, workdir=workdir, config=config or project.config)
    if not (fitting or config):
        raise ConfigError(
            f"`namespaces.{name}`: {project.folder} holds no journal or snapshot, and no "
            "Drizzle config writes there. Check `workdir` and `directory`."
        )

    sources = project.sources
    if table.sources is not None:
        sources = patterns_at(name, "sources", workdir, table.sources)
    elif config:
        sources = KitConfig.read(tree, config).sources(tree, workdir)
    bootstrap = table.bootstrap and inside(name, "bootstrap", workdir, table.bootstrap, tree)
    return replace(project, name=name, sources=sources, bootstrap=bootstrap, options=table)
