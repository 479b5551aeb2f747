"""Whether a repository's workflows run when a staging branch is pushed."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from queues.engine.findings import listing
from registry.diagnosis import Check
from registry.remotes.tree import Tree

_SIZE_LIMIT_BYTES = 512 * 1024
_WILDCARDS = {"**": ".*", "*": "[^/]*"}
_HINT = (
    'In the workflow, under `on: push: branches:`, add "factoryops/staging/**", with no `paths`.'
)


def check(tree: Tree, branch: str, folders: Sequence[str]) -> Check:
    listed = (path for folder in folders for path in tree.folders.get(folder, ()))
    paths = [path for path in listed if path.endswith((".yml", ".yaml")) and tree.has_file(path)]
    contents = tree.read_many(tree.smaller_than(_SIZE_LIMIT_BYTES, paths))
    if not contents:
        detail = "There is no workflow file. Have your CI run on `factoryops/staging/**`."
        return Check("trigger", "not checked", detail)
    started = {path: push for path, text in contents.items() for push in _pushes(text, branch)}
    if sure := [path for path, push in started.items() if not {"paths", "paths-ignore"} & {*push}]:
        return Check("trigger", "ok", f"A staging branch starts {listing(sure)}.")
    if started:
        detail = f"{listing(started)} runs only for some paths, so its checks may never appear."
        return Check("trigger", "warning", detail, _HINT)
    return Check("trigger", "error", "No workflow runs on a push to a staging branch.", _HINT)


def _pushes(content: bytes, branch: str) -> Iterator[dict[str, Any]]:
    """Its `push` table, if that takes the branch."""
    try:
        # This loader keeps every value text, where others read the key `on` as true.
        workflow = yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return
    events = workflow.get("on") if isinstance(workflow, dict) else None
    if "push" not in (events if isinstance(events, dict) else _names(events)):
        return
    push = events["push"] if isinstance(events, dict) and isinstance(events["push"], dict) else {}
    if "branches" in push:
        is_taken = _matches(_names(push["branches"]), branch)
    elif "branches-ignore" in push:
        is_taken = not _matches(_names(push["branches-ignore"]), branch)
    else:
        is_taken = not {"tags", "tags-ignore"} & {*push}
    if is_taken:
        yield push


def _names(value: object) -> list[str]:
    return [
        name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)
    ]


def _matches(patterns: list[str], branch: str) -> bool:
    """The last pattern that matches decides, and one that begins with ! says no."""
    for pattern in reversed(patterns):
        parts = re.split(r"(\*+)", pattern.removeprefix("!"))[:12]
        expression = "".join(_WILDCARDS.get(part[:2], re.escape(part)) for part in parts)
        if re.fullmatch(expression, branch):
            return not pattern.startswith("!")
    return False
