"""Judge a change as it was authored, running none of its code."""

from collections.abc import Iterator

from queues.engine.change import Change
from queues.engine.contract.assessing import unmeasured_budget
from queues.engine.contract.dependencies import Uncountable, new_dependencies
from queues.engine.contract.required import RequiredTest
from queues.engine.contract.rules import TargetRules
from queues.engine.contract.verdicts import Status, Verdict
from queues.engine.findings import Finding, listing
from queues.engine.hints import restore_command
from registry.remotes.git import Git
from workitems.contracts import THIRD_PARTY, Contract

_ASK = "or ask the dispatcher for a new revision of the contract"


def judge(contract: Contract, change: Change, rules: TargetRules) -> Iterator[Verdict]:
    yield from judge_base(contract, change.git, change.head.revision)
    yield from _scope(contract, change, rules)
    for name, budget in contract.allowed_architecture_delta.items():
        if name not in rules.config.budgets:
            yield _dependencies(change, budget) if name == THIRD_PARTY else unmeasured_budget(name)
    for position, text in enumerate(contract.required_tests):
        test = RequiredTest.read(position, text, rules.config, change.head)
        if test.command is None:
            yield test.unrunnable()


def judge_base(contract: Contract, git: Git, head: str) -> Iterator[Verdict]:
    if (named := contract.base_repo_revision) is None:
        return
    if (commit := git.resolve(named)) and git.is_ancestor(commit, of=head):
        yield Verdict("base_repo_revision", Status.PASSED, f"The branch contains {named}.")
    else:
        message = f"The contract's base_repo_revision, {named}, is not an ancestor of the branch."
        hint = f"Run `git fetch` and `factoryops restack --onto {named}`, {_ASK}."
        yield Verdict.failed("base_repo_revision", Finding("out_of_scope", message, hint))


def within_budget(name: str, budget: int, used: int, detail: str = "") -> Verdict:
    field, usage = f"allowed_architecture_delta.{name}", f"{used}, of {budget} allowed{detail}."
    if used <= budget:
        return Verdict(field, Status.PASSED, usage)
    hint = f"Do without, {_ASK}. `factoryops work check-diff` measures it."
    return Verdict.failed(field, Finding("over_budget", f"{name} is {usage}", hint))


def _scope(contract: Contract, change: Change, rules: TargetRules) -> Iterator[Verdict]:
    scope = contract.scope
    breaches = scope.judge(change.paths, rules.namespaces)
    for field, is_given, paths, wrong in (
        ("forbidden_change_scope.paths", scope.forbidden, breaches.forbidden, "forbids"),
        (
            "allowed_change_scope.paths",
            scope.allowed is not None,
            breaches.not_allowed,
            "does not allow",
        ),
    ):
        if paths:
            message = f"The branch changes {listing(paths, most=20)}, which the contract {wrong}."
            hint = f"Run `{restore_command(change.target_name, *paths[:20])}` and commit, {_ASK}."
            yield Verdict.failed(field, Finding("out_of_scope", message, hint, paths[0]))
        elif is_given:
            yield Verdict(field, Status.PASSED, f"The branch changes nothing that it {wrong}.")


def _dependencies(change: Change, budget: int) -> Verdict:
    try:
        added = new_dependencies(change.base, change.head)
    except Uncountable as error:
        message = f"New dependencies cannot be counted: {error}"
        fault = Finding("over_budget", message, "Mend it, and run `factoryops work check-diff`.")
        return Verdict.failed(f"allowed_architecture_delta.{THIRD_PARTY}", fault)
    return within_budget(THIRD_PARTY, budget, len(added), f": {listing(added)}" if added else "")
