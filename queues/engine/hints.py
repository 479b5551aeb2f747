"""Hints that several faults share. A hint is a command, never an edit to generated metadata."""

import shlex

from queues.engine.change import Change

SETTLED_AT_LANDING = "On a branch, submit it as it is or run `factoryops restack --onto <target>`."
IF_LANDED = " If it has landed, run `factoryops repair`."


def restack_command(change: Change, *options: str) -> str:
    return shlex.join(["factoryops", "restack", "--onto", change.target_name, *options])


def restack_hint(change: Change) -> str:
    return f"Run `git fetch` and `{restack_command(change)}`, then push and submit again."


def correct_sql_hint(change: Change) -> str:
    check = shlex.join(["factoryops", "check", "--base", change.target_name])
    return (
        f"Run `git fetch` and `{restack_command(change, '--no-proof')}`, correct your SQL until "
        f"`{check}` passes, then push and submit again."
    )


def restore_command(target_name: str | None, *paths: str) -> str:
    source = "<last good commit>"
    if target_name:
        source = f"$({shlex.join(['git', 'merge-base', 'HEAD', target_name])})"
    return f"git restore --source={source} -- {shlex.join(paths)}"


def undo_edit_hint(restore: str, *, is_removal: bool = False) -> str:
    forward = "make the change in a new migration"
    if is_removal:
        forward = "revert it going forward, with a new migration that undoes what it did"
    return (
        f"Run `{restore}` and {forward}. An administrator can instead submit with "
        "`--waive history_edited --reason TEXT`."
    )
