"""The steps for damage that has landed and that `repair` does not mend, in any kind of namespace.

Each says what it means for databases that are already deployed.
"""

from registry.remotes.git import Git

ACCEPT = "Then accept it with `factoryops check --write-baseline`."
WAIVED = "An administrator lands that with `--waive history_edited --reason TEXT`."

_FORWARD = "Deployed databases run it like any other, and lose nothing."
STEPS = {
    "duplicate_number": (
        "Ask each deployed database's table of migrations which of them it has run. Move one that "
        f"none has run to the next free number, with `git mv`. {WAIVED} If all have run both, "
        f"leave the names alone. {ACCEPT}"
    ),
    "out_of_order": (
        "Look in each deployed database's table of migrations for it. Where it is missing, run its "
        f"SQL by hand and record it there. Renaming it would make the others run it twice. {ACCEPT}"
    ),
    "future_timestamp": (
        "Leave it, since databases have recorded that stamp. Land only through the queue, which "
        f"stamps new migrations above it, until that time has passed. {ACCEPT}"
    ),
    "missing_migration": (
        "If a deployed database was given that change by hand, write the SQL with IF NOT EXISTS. "
        "The others get it with the new migration."
    ),
    "schema_mismatch": (
        f"Change the schema to what the SQL makes, or add a migration that makes it so. {_FORWARD}"
    ),
    "migration_failed": (
        "Deployed databases are past it, and only new ones fail. If it needs something from your "
        f"platform, name SQL for that as `bootstrap`. Otherwise correct the old SQL. {WAIVED}"
    ),
    "multiple_heads": f"A merge migration changes no table. {_FORWARD}",
    "missing_parent": (
        "Find the commit that removed the parent with `git log --diff-filter=D --stat`, and bring "
        "the file back with `git restore --source=<that commit>^ -- <file>`. Databases that ran it "
        "will not run it again."
    ),
    "dependency_cycle": (
        "No database has migrated since this landed. Take the newer of the two dependencies out. "
        + WAIVED
    ),
    "unreadable_metadata": (
        "Bring back the last sound copy with `git restore --source=<commit> -- <file>`. That "
        "changes no database."
    ),
    "missing_snapshot": "A snapshot changes no database.",
    "snapshot_mismatch": "A snapshot changes no database.",
    "snapshot_fork": "A snapshot changes no database.",
    "entry_without_sql": "Databases that ran it before the file was lost will not run it again.",
    "sql_without_entry": (
        "The migrator has run it on no database. Where someone ran it by hand, write the new SQL "
        f"with IF NOT EXISTS. If it is unlisted on purpose, leave it. {ACCEPT}"
    ),
}
# Their findings' own hints are for a branch, and do not hold once they have landed.
REPLACE_THE_HINT = ("duplicate_number", "out_of_order", "future_timestamp")


def last_commit_with(git: Git, path: str, revision: str = "HEAD") -> str:
    """The newest that adds or changes the file, or "". A renumbered one is added by a merge."""
    search = ("log", "-1", "--format=%h", "--full-history", "--diff-filter=AM", "--ignore-missing")
    merges = ("--diff-merges=first-parent", "--no-patch")
    return git.text(*search, *merges, revision, "--", f":(literal){path}")
