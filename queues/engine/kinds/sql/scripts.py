"""What of a migration's files runs on the way up."""

import re
from collections.abc import Iterable

from queues.engine.findings import Finding
from queues.engine.kinds.series import Migration
from queues.engine.kinds.sql import transactions
from queues.engine.proof.replay.protocol import PLACEHOLDER, Script
from queues.engine.proof.replaying import Chain
from registry.remotes.tree import Tree

_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?(\*/|\Z)|'[^']*'", re.DOTALL)
# goose fills in variables only in a file that asks for it.
_GOOSE_VARIABLES = re.compile(r"^--[ \t]*\+goose[ \t]+ENVSUB[ \t]+ON\b", re.I | re.M)


def up_scripts(tree: Tree, migrations: Iterable[Migration], *, is_flyway: bool) -> Chain:
    paths = [part.path for each in migrations for part in each.files if not part.is_companion]
    contents = tree.read_followed(path for path in paths if path.endswith(".sql"))
    texts = {path: sql.decode("utf-8-sig", errors="replace") for path, sql in contents.items()}
    read = transactions.reader_for(tree, texts, is_flyway=is_flyway)
    scripts, obstacles, refusals, has_placeholders = [], [], {}, is_flyway
    for path in paths:
        if path not in texts:
            what = "leads to no file in the repository" if path.endswith(".sql") else "is not SQL"
            obstacles.append(f"{path} {what}.")
            scripts.append(Script(path, []))
            if path.endswith(".sql"):
                # Once landed, it would stop every later proof.
                message = f"{path} is a link that {what}."
                refusals[path] = Finding(
                    "migration_failed", message, "Commit the SQL itself.", path
                )
            continue
        sql = transactions.way_up(texts[path])
        try:
            scripts.append(read(path, texts[path]))
        except transactions.Refused as refused:
            message, hint = refused.args
            refusals[path] = Finding("migration_failed", f"{path} {message}", hint, path)
            scripts.append(Script(path, [sql]))
        if is_flyway or _GOOSE_VARIABLES.search(texts[path]):
            has_placeholders = True
            # Inside a string, a placeholder can stand for its own value.
            if found := PLACEHOLDER.search(_COMMENT_OR_STRING.sub("", sql)):
                obstacles.append(f"{path} holds the placeholder {found[0]}.")
    cure = " With `migrate` in the namespace's table, your own tool runs the chain."
    return Chain(scripts, obstacles[0] + cure if obstacles else "", has_placeholders, refusals)
