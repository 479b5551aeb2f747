"""Say of each field, before any work is done, whether the queue will enforce it."""

import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

from queues.engine.config import CONFIG_FILE, Config
from queues.engine.contract.required import RequiredTest, search_for_program
from queues.engine.contract.verdicts import Status, Verdict
from registry.remotes.tree import Tree
from workitems.contracts import THIRD_PARTY, Contract

_ENFORCED = {
    "task_id": "It names the item.",
    "task_revision": "Only a higher one replaces this contract.",
    "base_repo_revision": "It must be an ancestor of the submitted commit.",
    "allowed_change_scope.paths": "The change may touch nothing else.",
    "forbidden_change_scope.paths": "The change may touch none of these.",
    "contracts.consume": "The item is ready only once these tasks have landed.",
    "semantic_owner": "Live items with different owners cannot share a canonical state.",
    "canonical_state": "Live items with different owners cannot share a canonical state.",
    "terminal_gap_states": "An agent may give up only in one of these.",
}
_GROUPS = ("allowed_change_scope", "forbidden_change_scope", "contracts")


def assess(document: Mapping[str, Any], config: Config, tree: Tree) -> Iterator[Verdict]:
    contract = Contract.model_validate(document)
    for name, value in document.items():
        if value is None:
            continue
        if name == "required_tests":
            for position, text in enumerate(contract.required_tests):
                yield _test(RequiredTest.read(position, text, config, tree))
        elif name == "allowed_architecture_delta":
            yield from (_budget(budget, config) for budget in value)
        elif name == "risk_tier" and config.approvals.guards_tier(value):
            yield Verdict(name, Status.ENFORCED, "Work of this tier needs an owner's approval.")
        elif name in _GROUPS:
            yield from (_plain(f"{name}.{part}") for part in value if value[part] is not None)
        else:
            yield _plain(name)


def unmeasured_budget(name: str) -> Verdict:
    detail = f"No command measures it. Add one under [budgets] in {CONFIG_FILE}."
    return Verdict(f"allowed_architecture_delta.{name}", Status.UNMEASURED, detail)


def _plain(field: str) -> Verdict:
    if field in _ENFORCED:
        return Verdict(field, Status.ENFORCED, _ENFORCED[field])
    return Verdict(field, Status.INFORMATIONAL, "It is kept, and shown to whoever claims the item.")


def _budget(name: str, config: Config) -> Verdict:
    field = f"allowed_architecture_delta.{name}"
    if name in config.budgets:
        return Verdict(field, Status.ENFORCED, f"It is measured by `{config.budgets[name]}`.")
    if name == THIRD_PARTY:
        return Verdict(field, Status.ENFORCED, "It is counted in the package manifests.")
    return unmeasured_budget(name)


def _test(test: RequiredTest) -> Verdict:
    if test.command is None or not _is_installed(test.command):
        return test.unrunnable()
    return Verdict(test.field, Status.ENFORCED, f"`{test.command}` must pass on the candidate.")


def _is_installed(command: str) -> bool:
    search = search_for_program(command)
    return search is None or subprocess.run(search, capture_output=True).returncode == 0
