"""Faults that show in a migration folder's files. Forks and merge snapshots are none."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from queues.engine.findings import Finding, Severity, listing
from queues.engine.kinds.drizzle.advice import REPAIR, Advice
from queues.engine.kinds.drizzle.metadata import now_ms
from queues.engine.kinds.drizzle.structure import CLOCK_TOLERANCE_MS
from queues.engine.kinds.drizzle.v1.folder import Folder

_LOOSE_SQL = re.compile(r"(^|/)[0-9]+_[^/]*\.sql$")


def inspect(folder: Folder, advice: Advice) -> list[Finding]:
    checks = (_pairing, _loose_sql, _unreadable, _parents, _repeats, _future_stamps)
    return [finding for check in checks for finding in check(folder, advice)]


def timestamp_in(tag: str) -> int | None:
    """The time in a folder's name, in milliseconds."""
    if re.match(r"[0-9]{14}(?![0-9])", tag):
        with suppress(ValueError):
            stamp = datetime.strptime(tag[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            return int(stamp.timestamp()) * 1000
    return None


def is_in_the_future(tag: str, *, after: str) -> bool:
    """One stamped just above an earlier future stamp had no choice."""
    return (timestamp_in(tag) or 0) > max(now_ms(), timestamp_in(after) or 0) + CLOCK_TOLERANCE_MS


def _pairing(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for tag in sorted(folder.snapshots.keys() - folder.sql.keys()):
        path = folder.sql_path(tag)
        message = (
            f"{path} is missing. No database gets that migration's changes, and its snapshot "
            "hides them from `drizzle-kit generate`."
        )
        hint = (
            f"If you have the file, run `git add {shlex.quote(path)}`. If not, and it has not "
            f"landed, remove the folder and run `{advice.generate()}`."
        )
        yield Finding("entry_without_sql", message, hint, path)
    last = max(folder.sql, default=None)
    for tag in sorted(folder.sql.keys() - folder.snapshots.keys()):
        path = folder.snapshot_path(tag)
        if tag == last:
            message = (
                f"The last migration, {tag}, has no snapshot, so the next "
                "`drizzle-kit generate` would repeat its changes."
            )
            yield Finding("missing_snapshot", message, REPAIR, path, subject=tag)
        else:
            message = f"{tag} has no snapshot, so drizzle-kit cannot see what conflicts with it."
            yield Finding("missing_snapshot", message, "", path, Severity.WARNING, tag)


def _loose_sql(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for path in filter(_LOOSE_SQL.search, folder.tree.files):
        if folder.project.is_migration_file(path):
            message = f"{path} is in no folder of its own, so it would never run."
            yield Finding("sql_without_entry", message, advice.list_sql(path), path)


def _unreadable(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for tag in sorted(folder.nodes.keys() - folder.graph.keys()):
        path = folder.snapshot_path(tag)
        message = f"{path} {folder.nodes[tag].problem}, so drizzle-kit refuses the folder."
        hint = REPAIR if path == folder.last_snapshot_path else f"Run `{advice.restore(path)}`."
        yield Finding("unreadable_metadata", message, hint, path)


def _parents(folder: Folder, advice: Advice) -> Iterator[Finding]:
    tags = {node.id: tag for tag, node in reversed(folder.graph.items())}
    for tag, node in folder.graph.items():
        path = folder.snapshot_path(tag)
        if later := [tags[parent] for parent in node.parents if tags.get(parent, "") > tag]:
            message = f"{tag} sorts before its parent {later[0]}, so it runs too early."
            yield Finding("out_of_order", message, advice.restack, path)
        if any(parent not in tags for parent in node.parents):
            # Deltas mean nothing without their parent. A whole snapshot still stands.
            needs_it = node.type == "diff"
            cost = "refuses the folder" if needs_it else "may take the history for two branches"
            message = f"The parent of {tag} is gone, so drizzle-kit {cost}."
            hint = f"If the parent had landed, restore its folder from git. {advice.restack}"
            severity = Severity.ERROR if needs_it else Severity.WARNING
            yield Finding("snapshot_mismatch", message, hint, path, severity, "parent")


def _repeats(folder: Folder, advice: Advice) -> Iterator[Finding]:
    holders = defaultdict(list)
    for tag, node in folder.graph.items():
        holders[node.id].append(tag)
    bases = [tag for tag, node in folder.graph.items() if node.type == "base"]
    faults = [(tags, "have snapshots with one id") for tags in holders.values()]
    for tags, what in [*faults, (bases, "each begin the history")]:
        if len(tags) > 1:
            message = f"{listing(tags)} {what}, so drizzle-kit cannot follow it."
            yield Finding("snapshot_fork", message, advice.restack, folder.snapshot_path(tags[-1]))


def _future_stamps(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for earlier, tag in zip(["", *folder.sql], folder.sql, strict=False):
        if is_in_the_future(tag, after=earlier):
            message = (
                f"{tag} is stamped in the future. A migration that is generated before then may "
                "sort ahead of it, and so run too early on a fresh database."
            )
            yield Finding("future_timestamp", message, advice.restack, folder.sql_path(tag))
