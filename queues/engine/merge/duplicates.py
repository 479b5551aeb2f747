"""Find the names that a merge has left twice in a namespace's sources."""

from contextlib import suppress

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.hints import restack_hint
from queues.engine.merge.structure.nodes import Conflict
from queues.engine.merge.structure.repeats import Repeat, new_repeats
from registry.globs import Patterns
from registry.remotes.tree import Tree
from registry.text import decode_text


def repeats_from_merge(
    change: Change, merged: Tree, sources: Patterns, *, keys: bool
) -> list[Finding]:
    """Repeated declarations, or with `keys` repeated members, that neither side had alone."""
    findings = []
    for path in sources.select(change.paths):
        for repeat in _repeats(path, merged, change.head, change.onto):
            if bool(repeat.place) == keys:
                inside = f"key `{repeat.name}` in `{'.'.join(repeat.place)}`"
                what = inside if keys else f"`{repeat.name}`"
                message = (
                    f"{path}: the branch and {change.target_name} both add {what} "
                    f"(lines {repeat.lines[0]} and {repeat.lines[1]} once merged)."
                )
                hint = f"Rename or drop yours and commit. {restack_hint(change)}"
                findings.append(Finding("conflict", message, hint, path))
    return findings


def _repeats(path: str, *trees: Tree) -> list[Repeat]:
    if len({tree.files[path].id for tree in trees if tree.has_file(path)}) < len(trees):
        return []
    # Only here, since the parsers take a tenth of a second to import.
    from queues.engine.merge.formats import format_of

    if (kind := format_of(path)) and kind.is_code:
        contents = [tree.read(path) for tree in trees]
        with suppress(Conflict, RecursionError):
            if max(map(len, contents)) <= kind.size_limit:
                merged, *sides = (kind(path).read(decode_text(c, "replace").text) for c in contents)
                return list(new_repeats(merged, sides))
    return []
