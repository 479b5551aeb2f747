"""Compare the tests before and after a change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from queues.engine.change import Change
from queues.engine.config import QueueConfig
from queues.engine.findings import Finding, Severity, listing
from queues.engine.pipeline.removed_tests.reading import Skip, SourceFile, may_concern_tests
from registry.remotes.tree import Tree
from registry.text import decode_text

_LARGEST_FILE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class RemovedTests:
    deleted: Sequence[str] = ()
    skipped: Sequence[tuple[str, Skip]] = ()

    @classmethod
    def by(cls, change: Change) -> "RemovedTests":
        if not (paths := list(filter(may_concern_tests, change.paths))):
            return cls()
        before, after = _read(change.base, paths), _read(change.head, paths)
        return cls(list(_deleted(change, before, after)), list(_new_skips(before, after)))

    @property
    def paths(self) -> list[str]:
        return sorted({*self.deleted, *(path for path, _skip in self.skipped)})


def findings(change: Change, config: QueueConfig) -> Iterator[Finding]:
    if config.removed_tests == "off":
        return
    removed = RemovedTests.by(change)
    hint = "If that was not meant, put the tests back, push and submit again."
    hint += " Otherwise an administrator must approve it." * (config.removed_tests == "approve")
    if removed.deleted:
        message = f"The change deletes the tests in {listing(removed.deleted)}."
        yield Finding("tests_deleted", message, hint, removed.deleted[0], Severity.WARNING)
    if removed.skipped:
        places = (f"{path}:{skip.line} (`{skip.marker}`)" for path, skip in removed.skipped)
        message = f"The change skips tests at {listing(places)}."
        path, first = removed.skipped[0]
        yield Finding("tests_skipped", message, hint, path, Severity.WARNING, line=first.line)


def _read(tree: Tree, paths: Sequence[str]) -> dict[str, SourceFile]:
    present = list(filter(tree.has_file, paths))
    contents = tree.read_many(tree.smaller_than(_LARGEST_FILE_BYTES, present))
    # One that is too large to read is still known by its name.
    return {
        path: SourceFile(path, decode_text(contents.get(path, b"..."), "replace").text)
        for path in present
    }


def _deleted(
    change: Change, before: dict[str, SourceFile], after: dict[str, SourceFile]
) -> Iterator[str]:
    """Files left with no test that a runner collects, unless their tests moved to other files."""
    old_names = {path: file.names for path, file in before.items()}
    new_names = {path: file.names for path, file in after.items() if file.holds_tests}
    gained = {name for path in new_names for name in new_names[path] - old_names.get(path, set())}

    def has_lost_its_tests(path: str) -> bool:
        is_emptied = path not in new_names or (old_names[path] and not new_names[path])
        is_spread = old_names[path] and old_names[path] <= gained
        return before[path].holds_tests and bool(is_emptied) and not is_spread

    if suspects := list(filter(has_lost_its_tests, before)):
        renames = _renames(change)
        yield from (path for path in suspects if renames.get(path) not in new_names)


def _renames(change: Change) -> dict[str, str]:
    fields = change.git.paths(
        *("diff-tree", "-r", "-z", "--name-status", "--find-renames", "--diff-filter=R"),
        *(change.base.revision, change.head.revision),
    )
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _new_skips(
    before: dict[str, SourceFile], after: dict[str, SourceFile]
) -> Iterator[tuple[str, Skip]]:
    """A skip that moved with its test, or whose test was renamed, is not new."""
    old_names, new_names = (
        {name for file in files.values() for name in file.names} for files in (before, after)
    )

    def identity(skip: Skip) -> tuple[str, str]:
        return skip.marker, skip.test if skip.test in old_names and skip.test in new_names else ""

    known = Counter(identity(skip) for file in before.values() for skip in file.skips())
    for path, file in after.items():
        for skip in file.skips():
            known[identity(skip)] -= 1
            if known[identity(skip)] < 0:
                yield path, skip
