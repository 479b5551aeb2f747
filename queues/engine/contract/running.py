"""Run a contract's required tests, and the commands that measure its budgets.

A failure here is not tried on the base: these tests are the task's, and there they ought to fail.
"""

import re
from collections.abc import Iterator

from queues.engine.change import Change
from queues.engine.contract.judging import within_budget
from queues.engine.contract.required import RequiredTest, search_for_program
from queues.engine.contract.rules import TargetRules
from queues.engine.contract.verdicts import Status, Verdict
from queues.engine.findings import Finding
from queues.engine.sandbox.git_history import add_git_history
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree
from workitems.contracts import Contract

_HINT = "Run `factoryops work check-diff` with the contract, and push what mends it."


def run_commands(
    contract: Contract, change: Change, candidate: Tree, rules: TargetRules, bench: Workbench
) -> Iterator[Verdict]:
    config, allowed = rules.config, contract.allowed_architecture_delta
    texts = enumerate(contract.required_tests)
    tests = [RequiredTest.read(position, text, config, change.head) for position, text in texts]
    measured = [name for name in allowed if name in config.budgets]
    if not (measured or any(test.command for test in tests)):
        return
    env = {
        "FACTORYOPS_BASE_SHA": change.onto.revision,
        "FACTORYOPS_HEAD_SHA": change.head.revision,
        "FACTORYOPS_CANDIDATE_SHA": candidate.revision,
        "FACTORYOPS_TASK_ID": contract.task_id,
    }
    with bench.checkout(candidate, writable_install=True) as workspace:
        branch = change.target_name.removeprefix("origin/")
        add_git_history(workspace, candidate, change.onto, branch, submitted=change.head)
        # Measured first, since a test could change the files.
        for name in measured:
            yield _measure(workspace, name, allowed[name], config.budgets[name], env)
        for test in tests:
            if test.command:
                yield _test(workspace, test, test.command, env)


def _test(workspace: Workspace, test: RequiredTest, command: str, env: dict[str, str]) -> Verdict:
    # Asked first, since a missing program does not fail a pipeline.
    search = search_for_program(command)
    if search and not workspace.run(search, title=f"looking for {search[-1]}").ok:
        return test.unrunnable()
    result = workspace.shell(command, title="required test", env=env)
    if result.ok:
        return Verdict(test.field, Status.PASSED, f"`{command}` passed.")
    what = f"The required test `{command}`"
    return Verdict.failed(
        test.field, failure(result, what=what, code="verify_failed", hint=_HINT).finding
    )


def _measure(
    workspace: Workspace, name: str, budget: int, command: str, env: dict[str, str]
) -> Verdict:
    result = workspace.shell(command, title=f"budget {name}", env=env)
    last_line = result.output.strip().rpartition("\n")[2].strip()
    if result.ok and re.fullmatch(r"-?[0-9]{1,18}", last_line):
        return within_budget(name, budget, int(last_line))
    what = f"`{command}`, which measures {name},"
    fault = failure(result, what=what, code="verify_failed", hint=_HINT).finding
    if result.ok:
        fault = Finding("verify_failed", f"{what} printed no number on its last line.", _HINT)
    return Verdict.failed(f"allowed_architecture_delta.{name}", fault)
