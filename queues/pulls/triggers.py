"""Whether a repository's workflows run when a staging branch is pushed."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import yaml

from queues.engine.findings import listing
from queues.pulls.checks import SKIPPED_HINT
from registry.diagnosis import Check
from registry.remotes.tree import Tree

SIZE_LIMIT_BYTES = 512 * 1024
_WILDCARDS = {"**": ".*", "*": "[^/]*"}
# Terms of a job's `if` that are false on a staging branch.
_NEVER = re.compile(
    r"github\.(event_name *(== *'(?!push')\w+'|!= *'push')"
    r"|ref(_name)? *== *'(?!(refs/heads/)?factoryops/)[^']*')"
)
_HINT = (
    'In the workflow, under `on: push: branches:`, add "factoryops/staging/**", with no `paths`.'
)


def check(tree: Tree, branch: str, folders: Sequence[str], needed: Collection[str] = ()) -> Check:
    """`needed` are the checks that may not be skipped."""
    listed = (path for folder in folders for path in tree.folders.get(folder, ()))
    paths = [path for path in listed if path.endswith((".yml", ".yaml")) and tree.has_file(path)]
    contents = tree.read_many(tree.smaller_than(SIZE_LIMIT_BYTES, paths))
    if not contents:
        detail = "There is no workflow file. Have your CI run on `factoryops/staging/**`."
        return Check("trigger", "not checked", detail)
    workflows = {path: _read(content) for path, content in contents.items()}
    started = {path: push for path, flow in workflows.items() for push in _pushes(flow, branch)}
    if skipped := [
        name for path in started for name in _skipped(workflows[path]) if name in needed
    ]:
        detail = f"The `if` of {listing(skipped)} skips it on a staging branch."
        return Check("trigger", "error", detail, SKIPPED_HINT)
    if sure := [path for path, push in started.items() if not {"paths", "paths-ignore"} & {*push}]:
        return Check("trigger", "ok", f"A staging branch starts {listing(sure)}.")
    if started:
        detail = f"{listing(started)} runs only for some paths, so its checks may never appear."
        return Check("trigger", "warning", detail, _HINT)
    return Check("trigger", "error", "No workflow runs on a push to a staging branch.", _HINT)


def _read(content: bytes) -> dict[str, Any]:
    try:
        # This loader keeps every value text, where others read the key `on` as true.
        return table(yaml.load(content, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _skipped(workflow: dict[str, Any]) -> Iterator[str]:
    """The jobs whose condition is plainly false there."""
    for key, job in table(workflow.get("jobs")).items():
        condition = "".join(_names(table(job).get("if"))).strip()
        terms = condition.removeprefix("${{").removesuffix("}}").split("&&")
        is_plain = "||" not in condition and "!(" not in condition
        if is_plain and any(_NEVER.fullmatch(term.strip()) for term in terms):
            yield from _names(job.get("name", key))


def _pushes(workflow: dict[str, Any], branch: str) -> Iterator[dict[str, Any]]:
    """Its `push` table, if that takes the branch."""
    events = workflow.get("on")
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
