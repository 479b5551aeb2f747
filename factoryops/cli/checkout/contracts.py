"""`work preflight`, `work check-diff` and `work schema`: a contract's verdicts, with no server."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from factoryops.cli.checkout.local import Checkout
from factoryops.cli.output import FAULT_FOUND, AsJson, print_findings, print_json, print_verdicts
from factoryops.errors import CannotRun
from queues.engine.change import Change
from queues.engine.contract.assessing import assess
from queues.engine.contract.judging import judge, judge_base
from queues.engine.contract.running import run_commands
from queues.engine.contract.verdicts import Status, Verdict, findings_of
from queues.engine.findings import Finding
from queues.engine.pipeline.layout import Layout
from workitems import contracts

ContractFile = Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract's JSON file.")]
Base = Annotated[
    str | None, typer.Option(metavar="REF", help="The target. By default origin/HEAD, or main.")
]

_USUAL_TARGETS = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


def read_contract(file: Path) -> tuple[Any, contracts.Contract]:
    with file.open("rb") as opened:
        document = contracts.read_document(opened.read(contracts.READ_LIMIT_BYTES))
    return document, contracts.validate(document)


def preflight(file: ContractFile, base: Base = None, as_json: AsJson = False) -> None:
    """Before the work: is the contract sound, and what of it will be enforced here?"""
    document, contract = _read(file, as_json)
    change = _change(Checkout.here(), contract, base or None, is_needed=False)
    config = Layout.read(change.onto).config
    verdicts = {verdict.field: verdict for verdict in assess(document, config, change.head)}
    verdicts |= {one.field: one for one in judge_base(contract, change.git, change.head.revision)}
    _finish(list(verdicts.values()), as_json)


def check_diff(
    file: ContractFile,
    base: Base = None,
    static: Annotated[bool, typer.Option("--static", help="Run no test or command.")] = False,
    as_json: AsJson = False,
) -> None:
    """After the work: judge this checkout, committed or not, as the queue would."""
    _document, contract = _read(file, as_json)
    checkout = Checkout.here()
    change = _change(checkout, contract, base or None, is_needed=True)
    layout = Layout.read(change.onto)
    verdicts = list(judge(contract, change, layout))
    if not static:
        alone = replace(change, onto=change.base)
        verdicts += run_commands(contract, alone, change.head, layout, checkout.workbench(layout))
    fields = [f"required_tests.{position}" for position in range(len(contract.required_tests))]
    fields += [f"allowed_architecture_delta.{name}" for name in contract.allowed_architecture_delta]
    judged = {verdict.field for verdict in verdicts}
    verdicts += [
        Verdict(f, Status.UNMEASURED, "It was not run.") for f in fields if f not in judged
    ]
    _finish(verdicts, as_json)


def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of a contract."""
    print_json(contracts.json_schema())


def _read(file: Path, as_json: bool) -> tuple[Any, contracts.Contract]:
    try:
        return read_contract(file)
    except contracts.ContractError as error:
        fault = Finding("invalid_contract", str(error), "See `factoryops work schema`.", str(file))
        _finish([Verdict.failed("contract", fault)], as_json)
        raise


def _change(
    checkout: Checkout, contract: contracts.Contract, base: str | None, *, is_needed: bool
) -> Change:
    # A branch cannot be its own target: whatever it had committed would go unjudged.
    own = checkout.git.text("branch", "--show-current")
    guesses = [*(name for name in _USUAL_TARGETS if name != own), contract.base_repo_revision]
    base = base or next((name for name in guesses if name and checkout.git.resolve(name)), None)
    if base is None and is_needed:
        raise CannotRun("It is not clear what this branch would land on.", "Add `--base REF`.")
    onto, head = checkout.commit_named(base or "HEAD"), checkout.working_tree().revision
    return checkout.change(head=head, onto=onto, target_name=base or "HEAD")


def _finish(verdicts: Sequence[Verdict], as_json: bool) -> None:
    told = [verdict.as_dict() for verdict in verdicts]
    if as_json:
        findings = [finding.as_dict() for finding in findings_of(verdicts)]
        print_json({"findings": findings, "verdicts": told})
    else:
        print_verdicts(one.as_dict() for one in verdicts if not one.fault)
        print_findings(one.fault.as_dict() for one in verdicts if one.fault)
    if any(verdict.fault for verdict in verdicts):
        raise typer.Exit(FAULT_FOUND)
