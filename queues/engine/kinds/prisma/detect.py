"""Find Prisma projects by reading their files. A config is code, so it is never run."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from queues.engine.kinds.base import is_own_code
from queues.engine.kinds.folder_series import migration_folders
from queues.engine.kinds.javascript import STRING, read_code, strings_in
from queues.engine.kinds.prisma.project import LOCK_FILE, Project
from queues.engine.kinds.prisma.schema import provider_of, read_blocks
from registry import globs
from registry.remotes.tree import Tree

_CONFIG_NAME = re.compile(r"(?:^|/)(?:prisma\.config|\.config/prisma)\.[cm]?[jt]s$")
_HERE = r"(?:(?:__dirname|import\.meta\.dirname|process\.cwd\(\))\s*,\s*)?"
_PATH = rf"({STRING}|(?:\w+\.)?(?:join|resolve)\(\s*{_HERE}(?>{STRING}\s*,?\s*)++\))"
_SCHEMA_KEY = re.compile(rf"""\bschema["']?\s*:\s*{_PATH}""")
_MIGRATIONS_KEY = re.compile(rf"""\bmigrations["']?\s*:\s*\{{[^{{}}]*?\bpath["']?\s*:\s*{_PATH}""")
_MANIFEST_KEY = re.compile(r'"prisma"\s*:\s*\{[^{}]*"schema"\s*:\s*("[^"\n]*")')
_USUAL_SCHEMAS = ("prisma/schema.prisma", "schema.prisma", "prisma/schema")
_SIZE_LIMIT_BYTES = 4 * 1024 * 1024


def find_projects(tree: Tree) -> list[Project]:
    paths = sorted({*tree.paths_with("prisma"), *tree.paths_with(LOCK_FILE)})
    paths = [path for path in paths if is_own_code(path) and tree.has_file(path)]
    if not paths:
        return []
    schemas = tree.smaller_than(_SIZE_LIMIT_BYTES, [p for p in paths if p.endswith(".prisma")])
    contents = tree.read_many(schemas)
    providers = {
        path: provider_of(read_blocks(tree, [path]))
        for path in schemas
        if b"datasource" in contents[path]
    }
    # The files that name a database with migrations.
    roots = [path for path, provider in providers.items() if provider not in (None, "mongodb")]
    found = [
        *(
            project
            for path in filter(_CONFIG_NAME.search, paths)
            for project in _named(tree, path, roots)
        ),
        *(project for root in roots for project in _around(tree, root, roots, schemas)),
    ]
    locked = (globs.parent(path) for path in paths if posixpath.basename(path) == LOCK_FILE)
    found += [Project(_package_above(tree, folder), folder) for folder in locked]
    projects: dict[str, Project] = {}
    for project in found:
        if not _is_drizzles(tree, project.folder):
            projects.setdefault(project.folder, project)
    return sorted(projects.values(), key=lambda project: project.folder)


def schema_files(project: Project, tree: Tree) -> list[str]:
    """As this tree has them, since a branch may move the schema or split it into several."""
    found = (
        other for other in find_projects(tree) if other.folder == project.folder and other.schema
    )
    current = project if project.is_schema_named else next(found, project)
    return list(filter(tree.has_file, current.sources.select(tree.files)))


def external_names(tree: Tree, config: str | None, group: str) -> list[str]:
    """The `tables` or `enums` that the config leaves to another system."""
    text = read_code(tree, config) if config and tree.has_file(config) else ""
    listed = re.search(rf"\b{group}\s*:\s*\{{\s*external\s*:\s*\[([^\]]*)\]", text)
    return strings_in(listed[1]) if listed else []


def _named(tree: Tree, config: str, roots: Sequence[str]) -> Iterator[Project]:
    """A config's paths start from its own folder."""
    text, here = read_code(tree, config), globs.parent(config)
    workdir = globs.parent(here) if posixpath.basename(here) == ".config" else here
    schema, folder = (_path(key, text, here) for key in (_SCHEMA_KEY, _MIGRATIONS_KEY))
    for place in [schema] if schema else [globs.join(workdir, path) for path in _USUAL_SCHEMAS]:
        if root := next((candidate for candidate in roots if _is_within(candidate, place)), None):
            yield Project(workdir, folder or _folder_of(tree, root, place), place, config)
            return
    if folder and migration_folders(tree, folder):
        yield Project(workdir, folder, None, config)


def _around(
    tree: Tree, root: str, roots: Sequence[str], schemas: Sequence[str]
) -> Iterator[Project]:
    workdir, here = _package_above(tree, globs.parent(root)), globs.parent(root)
    manifest = globs.join(workdir, "package.json")
    text = tree.read_text(manifest) if tree.has_file(manifest) else ""
    named = _path(_MANIFEST_KEY, text, workdir)
    usual = [globs.join(workdir, path) for path in _USUAL_SCHEMAS]
    is_split = sum(_is_within(path, here) for path in schemas) > 1 and root not in usual
    is_split &= sum(_is_within(path, here) for path in roots) == 1
    schema = here if is_split or here == usual[-1] else root
    schema = named if named and _is_within(root, named) else schema
    folder = _folder_of(tree, root, schema)
    # Elsewhere, a schema without migrations is an example, or the generated client's copy.
    is_usual = schema in (named, *usual) or here == globs.join(workdir, "prisma")
    configs = (globs.parent(path) for path in tree.files if _CONFIG_NAME.search(path))
    if _has_migrations(tree, folder) or (is_usual and workdir not in configs):
        yield Project(workdir, folder, schema)


def _folder_of(tree: Tree, root: str, schema: str) -> str:
    """Beside the datasource's file. Earlier versions put it beside a folder of schema files."""
    places = [globs.join(globs.parent(path), "migrations") for path in (root, schema)]
    return next((place for place in places if _has_migrations(tree, place)), places[0])


def _has_migrations(tree: Tree, folder: str) -> bool:
    return globs.join(folder, LOCK_FILE) in tree.files or bool(migration_folders(tree, folder))


def _is_drizzles(tree: Tree, folder: str) -> bool:
    beside_sql = (
        globs.join(folder, f"{tag}/snapshot.json") for tag in migration_folders(tree, folder)
    )
    return any(path in tree.files for path in beside_sql)


def _package_above(tree: Tree, folder: str) -> str:
    above = globs.ancestors(folder)
    return next(
        (folder for folder in above if globs.join(folder, "package.json") in tree.files), "."
    )


def _is_within(path: str, place: str) -> bool:
    return place in (".", path) or path.startswith(f"{place}/")


def _path(key: re.Pattern[str], text: str, start: str) -> str | None:
    """None where it is computed, or leads out of the repository."""
    if not (match := key.search(text)):
        return None
    path = globs.join(start, "/".join(strings_in(match[1])))
    return path if globs.stays_inside(path) and path.isprintable() else None
