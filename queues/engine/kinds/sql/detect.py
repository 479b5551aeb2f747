"""Find folders of numbered SQL. Elsewhere, as in examples or seeds, such files are free to edit."""

import re
from collections import defaultdict
from collections.abc import Iterator

from queues.engine.kinds import numbers
from queues.engine.kinds.base import is_own_code
from queues.engine.kinds.sql import names
from queues.engine.kinds.sql.atlas import SUM_FILE
from registry import globs
from registry.remotes.tree import Tree

_LIKELY_FOLDER = re.compile(r"migrat|flyway", re.IGNORECASE)
_PROSE_FOLDER = re.compile(r"(^|/)(docs?|examples?|[^/]*guides?)/", re.IGNORECASE)
_VENDOR = re.compile(
    r"/(postgres(?:ql)?|mysql|mariadb|sqlite|oracle|sqlserver|mssql|h2|hsqldb|db2)(?=/|$)"
)
_DRIZZLE_JOURNAL = "meta/_journal.json"
# A build's module and source set, which Flyway sees as one class path.
_SOURCE_SET = re.compile(r"(?:.*/)?src/[^/]+(?=/(?:resources|java|kotlin|scala|groovy)(?:/|$))")


def plain_groups(tree: Tree) -> list[list[str]]:
    """Rails counts the migrations that run after a deploy among the others."""
    groups = {folder: [folder] for folder in _plain_folders(tree)}
    for late in [folder for folder in groups if f"/{folder}".endswith("/db/post_migrate")]:
        if main := groups.get(globs.join(globs.parent(late), "migrate")):
            main += groups.pop(late)
    return list(groups.values())


def _plain_folders(tree: Tree) -> list[str]:
    folders = {
        globs.parent(path)
        for path in tree.files
        if path.endswith((".sql", ".go", ".rb"))
        and (_is_likely(path, tree) and (part := names.parse_plain(path)) and not part.is_companion)
    }
    return sorted(f for f in folders if globs.join(f, _DRIZZLE_JOURNAL) not in tree.files)


def flyway_groups(tree: Tree) -> list[list[str]]:
    """Each is the folders that share one run of versions, the main one first."""
    ranks: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    with_sql = set()
    for path in filter(is_own_code, tree.paths_with("V")):
        part = names.parse_flyway(path) or names.parse_dashed(path)
        if part and part.name and not part.is_companion:
            ranks[folder := globs.parent(path)].add(numbers.rank(part.version))
            with_sql |= set() if names.is_class(path) else {folder}
    groups: list[tuple[str, list[str], set[tuple[int, ...]]]] = []
    for folder in sorted(ranks, key=lambda path: (path not in with_sql, min(ranks[path]), path)):
        scope = _scope(folder)
        # A folder that starts with a version that is taken is another database's, or dialect's.
        joined = (
            group
            for group in groups
            if group[0] == scope
            and len(_vendors([folder, *group[1]])) < 2
            and (folder not in with_sql or min(ranks[folder]) not in group[2])
        )
        if group := next(joined, None):
            group[1].append(folder)
            group[2].update(ranks[folder])
        elif folder in with_sql or _LIKELY_FOLDER.search(folder):
            groups.append((scope, [folder], set(ranks[folder])))
    return [
        list(dict.fromkeys([*folders, *_class_folders(folders[0])])) for _, folders, _ in groups
    ]


def is_migration_folder(folder: str) -> bool:
    return bool(_LIKELY_FOLDER.search(folder)) and not _PROSE_FOLDER.search(f"{folder}/")


def _is_likely(path: str, tree: Tree) -> bool:
    if not is_own_code(path) or _PROSE_FOLDER.search(path):
        return False
    folder = globs.parent(path)
    if path.endswith(".rb"):
        return bool(re.search(r"(^|/)db/[^/]*migrate$", folder))
    return bool(_LIKELY_FOLDER.search(folder)) or globs.join(folder, SUM_FILE) in tree.files


def _vendors(folders: list[str]) -> set[str]:
    return {name for folder in folders for name in _VENDOR.findall(folder.lower())}


def _scope(folder: str) -> str:
    if source_set := _SOURCE_SET.match(folder):
        return source_set[0]
    segments = folder.split("/")
    likely = (at for at, segment in enumerate(segments) if _LIKELY_FOLDER.search(segment))
    return "/".join(segments[: next(likely, len(segments)) + 1])


def _class_folders(folder: str) -> Iterator[str]:
    """Where Flyway looks by default, so that a branch's first class there is seen too."""
    if folder.endswith("/resources/db/migration"):
        yield from (
            folder.replace("/resources/db/", f"/{language}/db/") for language in ("java", "kotlin")
        )
