"""What a change does to Python migrations that have landed."""

from collections.abc import Collection, Iterator, Mapping

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.kinds.history_findings import (
    already_landed,
    edited_files,
    history_edit,
    rewritten_by_both,
)
from queues.engine.merge.python_source import have_same_code
from registry.remotes.tree import Blob, Edits, Tree

__all__ = ["already_landed", "carried", "edits_of", "rewritten", "twins"]


def edits_of(change: Change, landed: Collection[str]) -> Iterator[Finding]:
    """Reformatting is no edit."""
    for path, cause in edited_files(change, landed).items():
        old, new = (tree.read_followed([path]).get(path) for tree in (change.base, change.head))
        if old is None or new is None or not have_same_code(old, new):
            yield history_edit(change, cause)


def carried(change: Change, landed: Collection[str]) -> Edits:
    """Reformatted files and waived edits, where the target has left them alone."""
    edits: Edits = {}
    for path in sorted(set(landed) & set(change.paths)):
        old, new, there = (tree.files.get(path) for tree in (change.base, change.head, change.onto))
        if there in (old, new):
            edits[path] = new
        elif any(edits_of(change, [path])):
            raise rewritten_by_both(change, path, path)
    return edits


def rewritten(tree: Tree, path: str, content: bytes) -> Blob:
    """A link becomes a file of its own, since others may share the file that it leads to."""
    return tree.store(content, tree.files[path].mode if tree.has_file(path) else "100644")


def twins(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """Both give, by name, a digest of all that settling leaves alone."""
    by_digest = {digest: name for name, digest in theirs.items()}
    return {name: by_digest.pop(digest) for name, digest in ours.items() if digest in by_digest}
