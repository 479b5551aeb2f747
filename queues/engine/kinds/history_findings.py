"""What several kinds say of a change that meets a migration which has landed."""

from collections.abc import Iterable

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, Severity
from queues.engine.hints import restore_command, undo_edit_hint


def edited_files(change: Change, landed: Iterable[str]) -> dict[str, str]:
    """Each landed path that no longer leads to the same bytes, with the file that was changed."""
    changed, edited = set(change.paths), {}
    for path in sorted(landed):
        if cause := next((step for step in change.base.route(path) if step in changed), None):
            old, new = change.base.followed(path), change.head.followed(path)
            if not (old and new and old.id == new.id):
                edited[path] = cause
    return edited


def history_edit(change: Change, path: str) -> Finding:
    is_removal = path not in change.head.files
    verb = "removes" if is_removal else "changes"
    message = f"The branch {verb} {path}, which has landed. Databases will not run it again."
    hint = undo_edit_hint(restore_command(change.target_name, path), is_removal=is_removal)
    return Finding("history_edited", message, hint, path)


def rewritten_by_both(change: Change, name: str, *paths: str) -> Rejected:
    message = f"The branch rewrites {name}, and {change.target_name} has changed it since."
    hint = f"Run `{restore_command(change.target_name, *paths)}` and commit."
    return Rejected(Finding("conflict", message, hint, paths[0]))


def already_landed(name: str, twin: str, path: str) -> Finding:
    message = f"{name} has already landed, as {twin}, and is left out."
    return Finding("already_landed", message, "", path, Severity.INFO)
