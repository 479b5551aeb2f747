"""What of a migration's files runs on the way up."""

import re
from collections.abc import Iterable

from queues.engine.kinds.series import Migration
from queues.engine.proof.replay.protocol import Script
from queues.engine.proof.replaying import Unreplayable
from registry.remotes.tree import Tree

# goose, sql-migrate and dbmate keep both ways in one file.
_WAY = re.compile(
    r"^[ \t]*--[ \t]*(?:\+(?:goose|migrate)[ \t]+|migrate:)(up|down)\b.*$", re.I | re.M
)
_COMMENT = re.compile(r"--[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$\{[\w:.-]+(:-[^}]*)?\}")


def upward(tree: Tree, migrations: Iterable[Migration]) -> list[Script]:
    paths = [p.path for one in migrations for p in one.files if not p.is_companion]
    if other := next((p for p in paths if not (p.endswith(".sql") and tree.has_file(p))), None):
        raise Unreplayable(f"{other} is not SQL, so only its own tool can run the chain.")
    scripts = []
    for path, content in tree.read_many(paths).items():
        _preamble, *rest = _WAY.split(sql := content.decode("utf-8-sig", errors="replace"))
        if rest:
            sql = "\n".join(
                text for way, text in zip(rest[::2], rest[1::2], strict=True) if way.lower() == "up"
            )
        if found := _PLACEHOLDER.search(_COMMENT.sub("", sql)):
            raise Unreplayable(f"{path} holds the placeholder {found[0]}, which its tool fills in.")
        scripts.append(Script(path, [sql]))
    return scripts
