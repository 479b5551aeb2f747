"""Exact steps for a journal's folder. None of them is an edit to the journal or a snapshot."""

import hashlib
import shlex

from queues.engine.findings import Finding
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.recovery import ACCEPT, STEPS, WAIVED, last_commit_with
from registry.remotes.tree import Tree

_MOST_COMMITS = 50


def way_out(finding: Finding, folder: Folder) -> str | None:
    path = shlex.quote(finding.path)
    match finding.code:
        case "duplicate_number":
            return f"Leave it: the migrator goes by `when`, so every database runs both. {ACCEPT}"
        case "out_of_order":
            return _catch_up(folder, finding.subject)
        case "entry_without_sql":
            return _bring_back(folder, finding.path)
        case "snapshot_fork":
            return (
                f"Run `git rm {path}` and `factoryops repair`: drizzle-kit needs only the last "
                f"snapshot, and no database reads any. {WAIVED}"
            )
        case "snapshot_mismatch" if finding.subject == "stray":
            return f"Run `git rm {path}`. No database reads it."
        case "unreadable_metadata":
            return _last_sound(folder, finding.path)
    return None


def _catch_up(folder: Folder, tag: str) -> str | None:
    entry = next((entry for entry in folder.entries if entry.tag == tag), None)
    if entry is None or tag not in folder.sql:
        return None
    digest = hashlib.sha256(folder.tree.read(path := folder.sql_path(tag))).hexdigest()
    is_postgres = (folder.journal or {}).get("dialect") in ("postgresql", "pg")
    table = "drizzle." * is_postgres + "__drizzle_migrations"
    return (
        f"On each deployed database run `SELECT 1 FROM {table} WHERE hash = '{digest}';`. Where "
        f"that finds no row, it was skipped: run {path} by hand, and then `INSERT INTO {table} "
        f"(hash, created_at) VALUES ('{digest}', {entry.when});`. A new stamp would make the other "
        f"databases run it twice. {ACCEPT}"
    )


def _bring_back(folder: Folder, path: str) -> str:
    if commit := last_commit_with(folder.tree.git, path):
        restore = shlex.join(["git", "restore", f"--source={commit}", "--", path])
        return f"Run `{restore}` and `factoryops repair`. {STEPS['entry_without_sql']}"
    advice = Advice(folder.project)
    return (
        f"Ask its author for the file, or look for it with `git log --all -- {shlex.quote(path)}`. "
        f"If it is lost, take the entry out with `{advice.command('drop')}`, and run "
        f"`{advice.generate()}`. "
        f"Only its author's own databases can have run it. {WAIVED}"
    )


def _last_sound(folder: Folder, path: str) -> str | None:
    if path != folder.journal_path:
        return f"Run `git rm {shlex.quote(path)}` and `factoryops repair`. No database reads it."
    git = folder.tree.git
    search = ("log", f"-{_MOST_COMMITS}", "--format=%H", "--first-parent", "--ignore-missing")
    for commit in git.text(*search, "HEAD", "--", f":(literal){path}").split():
        if (then := folder.at(Tree(git, commit))).journal and not then.problem:
            restore = shlex.join(["git", "restore", f"--source={commit[:12]}", "--", path])
            return (
                f"Run `{restore}` and `factoryops repair`, which then says how to list any SQL "
                "that came later. The migrator has run nothing since the journal broke."
            )
    return None
