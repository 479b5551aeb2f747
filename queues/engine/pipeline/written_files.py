"""Say so when a command fails only on files that the queue wrote, and its author never saw."""

import re
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, listing
from queues.engine.hints import restack_command
from queues.engine.kinds.drizzle.namespace import DrizzleNamespace
from queues.engine.pipeline.layout import Layout
from registry.remotes.tree import Tree

_FILE_NAME = re.compile(r"[\w@./+-]+\.\w+")
# A package manager repeats the script that it runs.
_ECHOED_COMMAND = re.compile(r"^[>$] .*", re.MULTILINE)


def explained(
    finding: Finding, output: str, change: Change, candidate: Tree, layout: Layout
) -> Finding:
    named = _files_named(output, candidate)
    known = {blob.id for side in (change.head, change.onto) for blob in side.files.values()}
    writers = {
        path: namespace
        for namespace in layout.touched(change.paths)
        for path in named & namespace.declared_paths(candidate)
        if candidate.files[path].id not in known
    }
    if not named or named != writers.keys():
        return finding
    lead = (
        f"The failure names only files that the queue wrote as it settled the branch: "
        f"{listing(sorted(named))}."
    )
    hint = (
        f"Run `git fetch` and `{restack_command(change)}`, format or mend those files, then push "
        "and submit again."
    )
    if any(isinstance(namespace, DrizzleNamespace) for namespace in writers.values()):
        hint = (
            f"Have the queue format them: set `format` in the namespace's table in {CONFIG_FILE} "
            f"to your formatter's command. For this branch alone: {hint}"
        )
    return replace(finding, message=f"{lead} {finding.message}", hint=hint)


def _files_named(output: str, tree: Tree) -> set[str]:
    """A tool gives a path from its own folder or from the machine's root, so the ends must fit."""
    by_name: dict[str, list[str]] = {}
    for path in tree.files:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    named = set()
    for word in set(_FILE_NAME.findall(_ECHOED_COMMAND.sub("", output))):
        written = "/" + re.sub(r"^(\.{0,2}/)+", "", word)
        for path in by_name.get(written.rpartition("/")[2], ()):
            if written.endswith(f"/{path}") or f"/{path}".endswith(written):
                named.add(path)
    return named
