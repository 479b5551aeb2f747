"""What of a migration's files runs on the way up."""

import re
from collections.abc import Iterable

from queues.engine.kinds.series import Migration
from queues.engine.proof.replay.protocol import PLACEHOLDER, Script
from queues.engine.proof.replaying import Chain
from registry.remotes.tree import Tree

# goose, sql-migrate and dbmate keep both ways in one file.
_WAY = re.compile(
    r"^[ \t]*--[ \t]*(?:\+(?:goose|migrate)[ \t]+|migrate:)(up|down)\b.*$", re.I | re.M
)
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?(\*/|\Z)|'[^']*'", re.DOTALL)
# goose fills in variables only in a file that asks for it.
_GOOSE_VARIABLES = re.compile(rb"^--[ \t]*\+goose[ \t]+ENVSUB[ \t]+ON\b", re.I | re.M)


def up_scripts(tree: Tree, migrations: Iterable[Migration], *, is_flyway: bool) -> Chain:
    paths = [part.path for each in migrations for part in each.files if not part.is_companion]
    contents = tree.read_followed(path for path in paths if path.endswith(".sql"))
    scripts, obstacles, has_placeholders = [], [], is_flyway
    for path in paths:
        if path not in contents:
            what = "leads to no file in the repository" if path.endswith(".sql") else "is not SQL"
            obstacles.append(f"{path} {what}.")
            scripts.append(Script(path, []))
            continue
        sql = _way_up(contents[path].decode("utf-8-sig", errors="replace"))
        scripts.append(Script(path, [sql]))
        if is_flyway or _GOOSE_VARIABLES.search(contents[path]):
            has_placeholders = True
            # Inside a string, a placeholder can stand for its own value.
            if found := PLACEHOLDER.search(_COMMENT_OR_STRING.sub("", sql)):
                obstacles.append(f"{path} holds the placeholder {found[0]}.")
    dead_links = [path for path in paths if path.endswith(".sql") and path not in contents]
    cure = " With `migrate` in the namespace's table, your own tool runs the chain."
    return Chain(scripts, obstacles[0] + cure if obstacles else "", has_placeholders, dead_links)


def _way_up(sql: str) -> str:
    _preamble, *rest = _WAY.split(sql)
    sections = zip(rest[::2], rest[1::2], strict=True)
    return "\n".join(text for way, text in sections if way.lower() == "up") if rest else sql
