"""Faults that show in a migration folder's files. `drizzle-kit check` passes most of them."""

import codecs
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from queues.engine.findings import Finding, Severity, listing
from queues.engine.kinds.drizzle.advice import REPAIR, Advice
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.metadata import now_ms
from queues.engine.kinds.drizzle.project import SNAPSHOT

# Clocks differ by this much without anyone being at fault.
CLOCK_TOLERANCE_MS = 5 * 60 * 1000


def inspect(folder: Folder, advice: Advice) -> list[Finding]:
    if folder.problem:
        path = folder.journal_path
        message = f"{path} {folder.problem}."
        return [Finding("unreadable_metadata", message, advice.start_over, path)]
    checks = (
        *(_pairing, _unlisted_folders, _numbers, _times),
        *(_missing_snapshots, _chain, _strays, _byte_order_marks),
    )
    return [finding for check in checks for finding in check(folder, advice)]


def _pairing(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for tag in sorted(folder.tags - folder.sql.keys()):
        path = folder.sql_path(tag)
        message = f"The journal lists {tag}, but {path} is missing, so the migrator stops at once."
        yield Finding("entry_without_sql", message, advice.supply_sql(path), path)
    for tag in sorted(folder.sql.keys() - folder.tags):
        path = folder.sql_path(tag)
        message = f"{path} is not in the journal, so it would never run."
        yield Finding("sql_without_entry", message, advice.list_sql(path), path)


def _unlisted_folders(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for path in filter(folder.project.is_in_migration_folder, folder.project.paths_in(folder.tree)):
        if path.endswith(".sql") and f"{posixpath.dirname(path)}/{SNAPSHOT}" in folder.tree.files:
            message = (
                f"{path} has the layout of drizzle-kit 1.0, beside a journal. The older migrator "
                "never runs it, and the newer one refuses the folder."
            )
            hint = f"To convert the folder, run `{advice.command('up')}` with drizzle-kit 1.0."
            yield Finding("sql_without_entry", message, hint, path)


def _numbers(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for_prefix = _shared((entry.prefix, entry.tag) for entry in folder.entries if entry.prefix)
    for_idx = _shared((f"idx {entry.idx}", entry.tag) for entry in folder.entries)
    for tags, number in {**for_idx, **for_prefix}.items():
        message = f"{listing(tags)} share the number {number}."
        path, subject = folder.journal_path, " ".join(tags)
        yield Finding("duplicate_number", message, advice.restack, path, subject=subject)


def _times(folder: Folder, advice: Advice) -> Iterator[Finding]:
    latest, path, now = None, folder.journal_path, now_ms()
    for entry in folder.entries:
        if latest and entry.when <= latest.when:
            message = (
                f"{entry.tag} is stamped {_moment(entry.when)}, no later than {latest.tag} before "
                "it. Deployed databases skip it, while a fresh one runs it and passes."
            )
            yield Finding("out_of_order", message, advice.restack, path, subject=entry.tag)
            continue
        # One stamped just above an earlier future stamp had no choice.
        if entry.when > max(now, latest.when if latest else 0) + CLOCK_TOLERANCE_MS:
            message = (
                f"{entry.tag} is stamped {_moment(entry.when)}, in the future. Databases that run "
                "it will skip every migration that is generated before then."
            )
            yield Finding("future_timestamp", message, advice.restack, path, subject=entry.tag)
        latest = entry


def _missing_snapshots(folder: Folder, advice: Advice) -> Iterator[Finding]:
    for entry in folder.entries:
        if entry.snapshot in folder.meta:
            continue
        path = folder.snapshot_path(entry.snapshot)
        if entry is folder.entries[-1]:
            message = (
                f"The last migration, {entry.tag}, has no snapshot, so the next "
                "`drizzle-kit generate` would repeat its changes."
            )
            yield Finding("missing_snapshot", message, REPAIR, path, subject=entry.tag)
        else:
            message = f"{entry.tag} has no snapshot. drizzle-kit needs only the last one."
            yield Finding("missing_snapshot", message, "", path, Severity.WARNING, entry.tag)


def _chain(folder: Folder, advice: Advice) -> Iterator[Finding]:
    readable = {name: link for name, link in folder.links.items() if not link.problem}
    for name in sorted(folder.links.keys() - readable.keys()):
        path = folder.snapshot_path(name)
        message = f"{path} {folder.links[name].problem}."
        is_tip = bool(folder.entries) and name == folder.entries[-1].snapshot
        hint = REPAIR if is_tip else f"Run `{advice.restore(path)}`."
        yield Finding("unreadable_metadata", message, hint, path)

    forks = _shared((link.parent, name) for name, link in readable.items())
    twins = _shared((link.id, name) for name, link in readable.items())
    for names in {**forks, **twins}:
        message = f"{listing(names)} have the same id."
        if names in forks:
            message = f"{listing(names)} have the same parent, so `drizzle-kit generate` gives up."
        yield Finding("snapshot_fork", message, advice.restack, folder.snapshot_path(names[-1]))

    forked = {name for names in forks for name in names}
    for previous, name in zip(readable, list(readable)[1:], strict=False):
        if readable[name].parent != readable[previous].id and name not in forked:
            message = f"The parent of {name} is not {previous}, the snapshot before it."
            path = folder.snapshot_path(name)
            yield Finding("snapshot_mismatch", message, "", path, Severity.WARNING, "parent")


def _strays(folder: Folder, advice: Advice) -> Iterator[Finding]:
    wanted = {entry.snapshot for entry in folder.entries}
    for name in sorted(folder.meta.keys() - wanted):
        path = folder.snapshot_path(name)
        message = f"{path} belongs to no migration, and drizzle-kit reads it as a snapshot."
        is_harmless = name in folder.links and name < max(wanted, default="")
        severity = Severity.WARNING if is_harmless else Severity.ERROR
        yield Finding("snapshot_mismatch", message, advice.restack, path, severity, "stray")


def _byte_order_marks(folder: Folder, advice: Advice) -> Iterator[Finding]:
    newest = folder.newest_snapshot()
    paths = [folder.journal_path, *([folder.snapshot_path(newest)] if newest else [])]
    for path, content in folder.tree.read_many(list(filter(folder.tree.has_file, paths))).items():
        if content.startswith(codecs.BOM_UTF8):
            message = f"{path} begins with a byte order mark, which Drizzle cannot read."
            yield Finding(
                "unreadable_metadata", message, advice.restack, path, Severity.WARNING, "bom"
            )


def _shared(pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, ...], str]:
    """Each group of two or more holders, with the value that they share."""
    holders = defaultdict(list)
    for value, holder in pairs:
        holders[value].append(holder)
    return {tuple(group): value for value, group in holders.items() if len(group) > 1}


def _moment(when: int) -> str:
    return f"{datetime.fromtimestamp(when / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
