"""What a change does to Python migrations that have landed."""

from collections.abc import Collection, Iterator, Mapping

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, Severity
from queues.engine.hints import restore_command, undo_edit_hint
from queues.engine.kinds.python.source import have_same_code
from registry.remotes.tree import Edits


def edits_of(change: Change, landed: Collection[str]) -> Iterator[Finding]:
    """Reformatting is no edit."""
    base, head = change.base, change.head
    for path in sorted(set(landed) & set(change.paths)):
        if head.has_file(path) and have_same_code(base.read(path), head.read(path)):
            continue
        verb = "changes" if path in head.files else "removes"
        message = f"The branch {verb} {path}, which has landed. Databases will not run it again."
        hint = undo_edit_hint(
            restore_command(change.target_name, path), is_removal=verb == "removes"
        )
        yield Finding("history_edited", message, hint, path)


def carried(change: Change, landed: Collection[str]) -> Edits:
    """Reformatted files and waived edits, where the target has left them alone."""
    edits: Edits = {}
    for path in sorted(set(landed) & set(change.paths)):
        old, new, there = (tree.files.get(path) for tree in (change.base, change.head, change.onto))
        if there in (old, new):
            edits[path] = new
        elif any(edits_of(change, [path])):
            message = f"The branch rewrites {path}, and {change.target_name} has changed it since."
            hint = f"Run `{restore_command(change.target_name, path)}` and commit."
            raise Rejected(Finding("conflict", message, hint, path))
    return edits


def twins(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """Both give, by name, a digest of all that settling leaves alone."""
    by_digest = {digest: name for name, digest in theirs.items()}
    return {name: by_digest.pop(digest) for name, digest in ours.items() if digest in by_digest}


def already_landed(name: str, twin: str, path: str) -> Finding:
    message = f"{name} has already landed, as {twin}, and is left out."
    return Finding("already_landed", message, "", path, Severity.INFO)
