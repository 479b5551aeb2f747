"""Have the tool write a branch's SQL again for the target, unless that would lose anything."""

import re

from queues.engine.findings import CommandFailed, Finding, Rejected
from queues.engine.hints import correct_sql_hint
from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.history import History, Step
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree

# SQLite's rebuild of a table ends in a rename that means none.
_RENAME = re.compile(r"^(?!ALTER TABLE `__new_).*\bRENAME\b", re.IGNORECASE | re.DOTALL)
_ALTERATION = re.compile(r"^ALTER (?!TABLE `__new_)")


def regenerate(delta: Step, settled: History, bench: Workbench) -> Edits:
    """All the branch's migrations become one, under the first one's name."""
    if not (new := [tag for tag in settled.order if tag not in delta.onto.order]):
        return {}
    for tag in delta.authored_tags:
        _require_generated(delta, tag, bench)
    try:
        sql = settled.sql_since(delta.onto, bench)
    except CommandFailed as failed:
        why = f"drizzle-kit cannot write it unaided, as when it would ask about a rename. {failed}"
        raise _refusal(delta, delta.project.folder, why) from None
    if len(new) > 1:
        _require_same_steps(delta, sql)
    if not sql:
        return settled.without(new)
    return settled.without(new[1:]) | {settled.sql_path(new[0]): settled.tree.store(sql.encode())}


def _require_generated(delta: Step, tag: str, bench: Workbench) -> None:
    path = delta.head.sql_path(tag)
    left = _statements(delta.head.tree.read_text(path))
    if rename := next(filter(_RENAME.search, left), None):
        why = f"{path} holds a rename, which would become a drop and an add: `{rename[:200]}`"
        raise _refusal(delta, path, why)
    for folder, its_tag in _places_written(delta, tag):
        try:
            by_tool = _statements(folder.regenerated_sql(its_tag, bench)) if left else []
        except CommandFailed:
            continue
        left = [statement for statement in left if statement not in by_tool]
    if left:
        why = f"{path} holds SQL that drizzle-kit would not write again: `{left[0][:200]}`"
        raise _refusal(delta, path, why)


def _require_same_steps(delta: Step, sql: str) -> None:
    """Adding a column with a default and then dropping that fills it in. One step would not."""
    texts = (delta.head.tree.read_text(delta.head.sql_path(tag)) for tag in delta.authored_tags)
    written = [statement for text in texts for statement in _statements(text)]
    for statement in _statements(sql):
        if _ALTERATION.search(statement) and statement not in written:
            why = f"As one migration it would say `{statement[:200]}`, which treats rows otherwise."
            raise _refusal(delta, delta.project.folder, why)


def _places_written(delta: Step, tag: str) -> list[tuple[History, str]]:
    """As the branch stood when it first had that SQL, and as it stands."""
    change, blob = delta.change, delta.head.sql_of(tag)
    assert blob is not None
    search = ("log", "--format=%H", "--diff-merges=first-parent", "--no-patch")
    span = (change.head.revision, "--not", *change.merge_bases)
    commits = change.git.text(*search, f"--find-object={blob.id}", *span).split()
    first = [delta.head.at(Tree(change.git, commit)) for commit in commits[-1:]]
    then = [
        (earlier, own) for earlier in first for own in earlier.order if earlier.sql_of(own) == blob
    ]
    return [*then[-1:], (delta.head, tag)]


def _statements(sql: str) -> list[str]:
    return [" ".join(part.split()) for part in chain.script("", sql).statements]


def _refusal(delta: Step, path: str, why: str) -> Rejected:
    return Rejected(Finding("hand_written_sql", why, correct_sql_hint(delta.change), path))
