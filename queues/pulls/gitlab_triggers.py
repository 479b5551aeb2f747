"""Whether `.gitlab-ci.yml` starts a pipeline when a staging branch is pushed.

GitLab's own linter can say so only of a branch that exists. Here, None is "cannot be told".
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from queues.engine.findings import listing
from queues.pulls.triggers import SIZE_LIMIT_BYTES, table
from registry.diagnosis import Check
from registry.remotes.tree import Tree

Variables = Mapping[str, str | None]

_FILE = ".gitlab-ci.yml"
_KEYWORDS = {
    *("after_script", "before_script", "cache", "default", "image", "include", "services"),
    *("spec", "stages", "variables", "workflow"),
}
_OPERAND = r"""\$\w+|"[^"]*"|'[^']*'|null|/(?:\\.|[^/\\])*/i?"""
_TOKEN = re.compile(rf"\s*(?:({_OPERAND})(?:\s*([=!][=~])\s*({_OPERAND}))?|(&&|\|\||[()]))")
_HINT = (
    "Add the rule `if: $CI_COMMIT_BRANCH =~ /^factoryops\\/staging\\//` to `workflow`, and to the "
    "jobs that have rules."
)


def check(tree: Tree, branch: str, needed: Iterable[str]) -> Check:
    """`needed` are the checks that may not be skipped."""
    if not (config := _read(tree)):
        detail = f"There is no {_FILE} that can be read. Have your CI run on staging branches."
        return Check("trigger", "not checked", detail)
    variables = {
        **dict.fromkeys(("CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"), branch),
        **dict.fromkeys(("CI_COMMIT_TAG", "CI_OPEN_MERGE_REQUESTS")),
        **dict.fromkeys(("CI_MERGE_REQUEST_ID", "CI_MERGE_REQUEST_IID")),
        "CI_PIPELINE_SOURCE": "push",
        "CI_COMMIT_REF_PROTECTED": "false",
        # Whichever it is, it is no staging branch.
        "CI_DEFAULT_BRANCH": "main",
    }
    jobs = {
        name: _runs(job, variables)
        for name, job in config.items()
        if isinstance(job, dict) and name not in _KEYWORDS and not name.startswith(".")
    }
    is_whole = "include" not in config
    workflow = _runs(table(config.get("workflow")), variables)
    starts = _all([workflow, _any([*jobs.values(), False if is_whole else None])])
    if starts is False:
        return Check("trigger", "error", "No pipeline runs on a push to a staging branch.", _HINT)
    if left_out := [name for name in needed if jobs.get(name) is False]:
        detail = f"The rules of {listing(sorted(left_out))} leave it out on a staging branch."
        return Check("trigger", "error", detail, _HINT)
    if starts and (is_whole or "workflow" in config):
        return Check("trigger", "ok", "A staging branch starts a pipeline.")
    detail = f"{_FILE} alone does not tell whether a staging branch starts a pipeline."
    return Check("trigger", "not checked", detail, _HINT)


def _read(tree: Tree) -> dict[str, Any]:
    paths = tree.smaller_than(SIZE_LIMIT_BYTES, [_FILE] * tree.has_file(_FILE))
    try:
        # A header with the pipeline's inputs may come first.
        documents = yaml.load_all(tree.read_many(paths).get(_FILE, b""), yaml.BaseLoader)
        return table([None, *documents][-1])
    except (yaml.YAMLError, RecursionError):
        return {}


def _runs(job: dict[str, Any], variables: Variables) -> bool | None:
    """The first rule that matches decides."""
    if not isinstance(rules := job.get("rules"), list):
        return None if {"rules", "only", "except", "extends", "<<"} & {*job} else True
    verdicts = set()
    for rule in rules:
        if not isinstance(rule, dict) or "<<" in rule:
            return None
        matches = _evaluate(str(rule["if"]), variables) if "if" in rule else True
        matches = _all([matches, None if {"changes", "exists"} & {*rule} else True])
        if matches is not False:
            verdicts.add(rule.get("when") not in ("never", "manual"))
        if matches:
            break
    else:
        verdicts.add(False)
    return verdicts.pop() if len(verdicts) == 1 else None


def _evaluate(expression: str, variables: Variables) -> bool | None:
    if _TOKEN.sub("", expression).strip():
        return None
    # For each open bracket, its alternatives, and for each of those its terms.
    stack: list[list[list[bool | None]]] = [[[]]]
    for left, operator, right, mark in _TOKEN.findall(expression):
        if mark == "(":
            stack.append([[]])
        elif mark == ")" and len(stack) > 1:
            inner = _any(map(_all, stack.pop()))
            stack[-1][-1].append(inner)
        elif mark == "||":
            stack[-1].append([])
        elif not mark:
            stack[-1][-1].append(_compare(left, operator, right, variables))
    return _any(map(_all, stack[0])) if len(stack) == 1 else None


def _compare(left: str, operator: str, right: str, variables: Variables) -> bool | None:
    def value(operand: str) -> str | None:
        is_text = operand.startswith(("'", '"'))
        return operand[1:-1] if is_text else None if operand == "null" else variables[operand[1:]]

    try:
        if not operator:
            return bool(value(left))
        if operator.endswith("="):
            return (value(left) == value(right)) == (operator == "==")
        pattern, _, flags = right[1:].rpartition("/")
        found = re.search(pattern, value(left) or "", re.IGNORECASE if flags else 0)
    except (KeyError, re.error):
        return None
    return bool(found) == (operator == "=~") if right.startswith("/") else None


def _all(values: Iterable[bool | None]) -> bool | None:
    found = set(values)
    return False if False in found else None if None in found else True


def _any(values: Iterable[bool | None]) -> bool | None:
    found = set(values)
    return True if True in found else None if None in found else False
