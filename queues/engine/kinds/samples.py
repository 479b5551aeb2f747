"""A next migration that does nothing, as an author would number it. `doctor` collides two."""

from functools import singledispatch

from queues.engine.kinds import numbers
from queues.engine.kinds.alembic.graph import Graph as Revisions
from queues.engine.kinds.alembic.namespace import AlembicNamespace
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.django.graph import Graph as AppMigrations
from queues.engine.kinds.django.namespace import DjangoNamespace
from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.detect import has_journal
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.namespace import DrizzleNamespace
from queues.engine.kinds.drizzle.v1.namespace import FoldersNamespace
from queues.engine.kinds.series import SeriesNamespace
from registry import globs
from registry.remotes.tree import Tree

Files = dict[str, bytes]


@singledispatch
def next_migration(namespace: Namespace, tree: Tree, name: str) -> Files | None:
    """None for a kind that has no migrations, and empty where there is no last one to follow."""
    return None


@next_migration.register
def _in_series(namespace: SeriesNamespace, tree: Tree, name: str) -> Files:
    series = list(namespace.read(tree).values())
    parts = (part for migration in reversed(series) for part in migration.files)
    scripts = (part for part in parts if part.can_move and not part.is_companion)
    bodies = namespace.bodies(tree)
    if (model := next((part for part in scripts if part.path in bodies), None)) is None:
        return {}
    version = numbers.next_version(model.version, [migration.version for migration in series])
    title = model.name.lstrip("_-")
    after = model.after.replace(title, name, 1) if title else model.after
    return {model.before + version + after: _sql(name)}


@next_migration.register
def _in_drizzle(namespace: DrizzleNamespace, tree: Tree, name: str) -> Files:
    if not has_journal(tree, namespace.project.folder):
        return _in_series(FoldersNamespace(namespace.project), tree, name)
    folder = Folder(namespace.project, tree)
    if not (folder.journal and folder.entries):
        return {}
    last = folder.entries[-1]
    tag = f"{numbers.following(numbers.number_of(last.tag) or '0000')}_{name}"
    entry = last.raw | {"idx": last.idx + 1, "when": last.when + 1, "tag": tag}
    journal = folder.journal | {"entries": [*folder.journal["entries"], entry]}
    return {folder.sql_path(tag): _sql(name), folder.journal_path: metadata.serialize(journal)}


@next_migration.register
def _in_django(namespace: DjangoNamespace, tree: Tree, name: str) -> Files:
    graph = AppMigrations(tree, namespace.folder, namespace.options.app)
    if not graph.leaves:
        return {}
    source = (
        "from django.db import migrations\n\n\nclass Migration(migrations.Migration):\n"
        f"    dependencies = [{(graph.label, graph.leaves[-1])!r}]\n"
    )
    return {graph.path(f"{numbers.following(graph.last_number)}_{name}"): source.encode()}


@next_migration.register
def _in_alembic(namespace: AlembicNamespace, tree: Tree, name: str) -> Files:
    if not (heads := Revisions(tree, namespace.locations).heads):
        return {}
    source = f'"""{name}"""\n\nrevision = {name!r}\ndown_revision = {heads[-1]!r}\n'
    return {globs.join(namespace.folder, f"{name}.py"): source.encode()}


def _sql(name: str) -> bytes:
    return f"-- {name}\nSELECT 1;\n".encode()
