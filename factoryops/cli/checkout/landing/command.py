"""The options and the output of `land`."""

from typing import Annotated, Any

import typer

from factoryops.cli.checkout.branches import HEADS, pinned, usual_target
from factoryops.cli.checkout.landing.candidates import Builder
from factoryops.cli.checkout.landing.lander import Lander, Result, State
from factoryops.cli.checkout.landing.target import Target
from factoryops.cli.checkout.landing.turns import taking_turn
from factoryops.cli.checkout.landing.upstream import Upstream
from factoryops.cli.checkout.landing.wording import for_a_checkout
from factoryops.cli.checkout.local import Checkout
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    point_to_explanations,
    print_findings,
    print_json,
    say,
)
from factoryops.cli.progress import Progress
from factoryops.errors import CannotRun
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Finding, listing

_INTERRUPTED_STATUS = 130
_INTERRUPTED = Finding("interrupted", "The command was interrupted.", "Run it again.")
_STYLES = {State.LANDED: "green", State.WOULD_LAND: "green", State.REJECTED: "red"}


def land(
    branches: Annotated[list[str], typer.Argument(help="In the order to land them.")],
    onto: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="A local branch. By default the main one.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Do all the work, but move no branch.")
    ] = False,
    push: Annotated[
        bool, typer.Option("--push", help="Land on the remote's copy of the target too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Merge, renumber, prove and verify each branch, and move the local target. Needs no server."""
    checkout = Checkout.here()
    name = usual_target(checkout.git, "--onto") if onto is None else onto.removeprefix(HEADS)
    target = Target(checkout.git, name)
    target.tip()
    # Pinned now, so that what is committed during the wait for a turn does not land unasked.
    results = [Result(*pin) for pin in dict(pinned(checkout.git, b) for b in branches).items()]
    if any(result.branch == name for result in results):
        raise CannotRun(f"{name} is the target.", "Name the branches to land on it, or use --onto.")
    upstream = Upstream.of(target) if push else None
    waiting, status = list(results), 0
    try:
        with Progress() as progress, taking_turn(checkout.git, progress) as turn:
            builder = Builder(checkout, turn.scratch, progress, dry_run)
            lander = Lander(target, builder, turn.journal, upstream)
            while waiting:
                lander.land(waiting[0])
                _report(waiting.pop(0), as_json)
    except KeyboardInterrupt:
        status = _INTERRUPTED_STATUS
        for result in waiting:
            if result.state is State.CANCELLED:
                result.findings = [_INTERRUPTED]
            _report(result, as_json)
    if as_json:
        print_json({"results": list(map(_as_dict, results)), "target": name, "tip": target.tip()})
    else:
        point_to_explanations(one for result in results for one in _findings(result))
        _sum_up(results, target, upstream, dry_run)
    raise typer.Exit(status or FAULT_FOUND * (not all(result.is_good for result in results)))


def _findings(result: Result) -> list[dict[str, Any]]:
    return [for_a_checkout(one).as_dict() for one in result.findings]


def _as_dict(result: Result) -> dict[str, Any]:
    findings, candidate = _findings(result), result.candidate if result.is_good else None
    return {
        "branch": result.branch,
        "head_sha": result.head,
        "state": result.state,
        "reason": None if result.is_good else findings[0],
        "landed_sha": result.landed_sha,
        "allocations": [item.as_dict() for item in candidate.allocations] if candidate else [],
        "findings": findings,
        "proofs": [proof.as_dict() for proof in candidate.proofs] if candidate else [],
        "verified": candidate.verified if candidate else [],
    }


def _report(result: Result, as_json: bool) -> None:
    if as_json:
        return
    state, candidate = result.state.replace("_", " "), result.candidate
    where = f" as {result.landed_sha[:10]}" if result.landed_sha else ""
    where = ", since the target holds it already" if result.is_good and not candidate else where
    say((result.branch, "bold"), ": ", (state, _STYLES.get(result.state, "yellow")), where)
    if candidate and result.is_good:
        for item in (item for item in candidate.allocations if item.old != item.new):
            say(f"  {item.namespace}: {item.old} is now {item.new}")
        for proof in candidate.proofs:
            say(f"  Proof of {proof.namespace}: {proof.status.replace('_', ' ')}. {proof.detail}")
        if candidate.verified:
            say(f"  Passed {listing(f'`{command}`' for command in candidate.verified)}.")
    if result.state is not State.CANCELLED:
        print_findings(_findings(result), indent="  ")


def _sum_up(
    results: list[Result], target: Target, upstream: Upstream | None, is_dry_run: bool
) -> None:
    good = [result for result in results if result.is_good]
    count = f"{len(good)} of {len(results)}"
    if is_dry_run:
        say(f"{count} would land. {target.name} was not moved.")
    else:
        also = f", here and on {upstream.remote}" if upstream and len(good) == len(results) else ""
        say(f"{count} landed. {target.name} is at {target.tip()[:10]}{also}.")
    if untested := [r.branch for r in good if r.candidate and not r.candidate.verified]:
        say(
            f"No tests were run for {listing(untested)}: {CONFIG_FILE} on {target.name} has no "
            "`verify` command for that. `factoryops init` proposes some, which count once they "
            "are committed there."
        )
