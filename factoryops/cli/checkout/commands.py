"""The options and the output of `check`, `restack` and `repair`."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from factoryops.cli.checkout import baseline, checking
from factoryops.cli.checkout.annotations import annotation
from factoryops.cli.checkout.local import Checkout
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    point_to_explanations,
    print_findings,
    print_json,
    say,
)
from factoryops.errors import CannotRun
from queues.engine.config import BASELINE_FILE
from queues.engine.findings import Finding, Rejected, Severity, listing
from queues.engine.kinds.base import Proof, ProofStatus


def check(
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Count only faults added since REF.")
    ] = None,
    static: Annotated[
        bool, typer.Option("--static", help="Run none of the repository's code.")
    ] = False,
    as_json: AsJson = False,
    github: Annotated[
        bool, typer.Option("--github", help="Print findings as GitHub Actions annotations.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail if something could not be checked.")
    ] = False,
    write_baseline: Annotated[
        bool, typer.Option("--write-baseline", help="Accept the errors that there are now.")
    ] = False,
) -> None:
    """Find faults in the namespaces of this checkout, committed or not."""
    if github and as_json:
        raise CannotRun("Give --github or --json, not both.")
    checkout = Checkout.here()
    if write_baseline:
        if base is not None:
            raise CannotRun("A baseline is of the whole tree, so leave out --base.")
        found = checking.check(checkout, base=None, static=static, accepts=False).findings
        (checkout.root / BASELINE_FILE).unlink(missing_ok=True)
        (checkout.root / BASELINE_FILE).write_text(baseline.text_for(found), encoding="utf-8")
        say(f"Wrote {BASELINE_FILE}. Commit it.", stderr=True)
    checked = checking.check(checkout, base=base, static=static)
    errors = sum(finding.is_error for finding in checked.findings)
    summary = f"Checked {listing(checked.namespaces)}: {errors or 'no'} error{'s' * (errors != 1)}."
    if not checked.namespaces:
        summary = "Nothing was checked." if errors else "Found no namespace to check."
    elif static:
        summary += " No tool or SQL was run."
    unread = [f.path or f.message for f in checked.findings if f.code == "not_understood"]
    unproved = [proof.namespace for proof in checked.proofs if proof.status is ProofStatus.NOT_RUN]
    summary += f" Not understood: {listing(unread)}." * bool(unread)
    summary += f" Not proved: {listing(unproved)}." * bool(unproved)
    if base is None and baseline.would_accept(checked.findings):
        summary += (
            " If the damage has landed already, `factoryops repair` mends what it can, and "
            "`factoryops check --write-baseline` accepts the rest."
        )
    if github:
        notes = (
            Finding("not_run", f"{p.namespace}: {p.detail}", severity=Severity.WARNING)
            for p in checked.proofs
            if p.namespace in unproved
        )
        for finding in (*checked.findings, *notes):
            print(annotation(finding))
        say(summary.replace("\n", " "))
    else:
        _finish(checked.findings, checked.proofs, [summary], as_json, namespaces=checked.namespaces)
    if errors or (strict and (unread or unproved)):
        raise typer.Exit(FAULT_FOUND)


def restack(
    onto: Annotated[
        str | None, typer.Option(metavar="REF", help="What to merge in, such as origin/main.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--continue", help="Finish once conflicts are resolved.")
    ] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Undo an unfinished restack.")] = False,
    prove: Annotated[
        bool, typer.Option("--proof/--no-proof", help="Try the SQL on a scratch database first.")
    ] = True,
    as_json: AsJson = False,
    regenerate: Annotated[
        bool, typer.Option("--regenerate", help="Have drizzle-kit write the SQL again too.")
    ] = False,
    resolve: Annotated[
        bool, typer.Option("--resolver/--no-resolver", help="Run the config's resolver, if any.")
    ] = True,
) -> None:
    """Merge REF into this branch, renumber the branch's migrations and commit."""
    # Imported late, like `repairing`, since `check --static` would pay for it.
    from factoryops.cli.checkout import restacking

    if [onto is not None, resume, abort].count(True) != 1:
        raise CannotRun("Give one of --onto REF, --continue and --abort.")
    checkout = Checkout.here()
    if abort:
        kept = restacking.abort(checkout)
        line = f"The restack was undone. The files as they stood are in the commit {kept[:10]}."
        return _finish([], [], [line], as_json, commit=None, allocations=[])
    try:
        if onto is None:
            result = restacking.resume(checkout, prove=prove, regenerate=regenerate)
        else:
            result = restacking.start(
                checkout, onto, prove=prove, regenerate=regenerate, resolve=resolve
            )
    except Rejected as rejected:
        result = restacking.Restacked(findings=rejected.findings)
    moved = [item for item in result.allocations if item.old != item.new]
    lines = [f"{item.namespace}: {item.old} is now {item.new}" for item in moved]
    lines += [
        f"{name}: drizzle-kit has written the branch's SQL again." for name in result.rewritten
    ]
    if result.needs_reset:
        lines.append("Reset any development or preview database that ran this branch's migrations.")
    lines.append(f"The branch is at {result.commit[:10]}." if result.commit else "No commit made.")
    allocations = [item.as_dict() for item in result.allocations]
    return _finish(
        result.findings,
        result.proofs,
        lines,
        as_json,
        commit=result.commit,
        allocations=allocations,
        needs_reset=result.needs_reset,
    )


def repair(
    force: Annotated[
        bool, typer.Option("--force", help="Write it even if the SQL does not make the schema.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Mend damaged metadata, and say what to do about the rest. Nothing is committed."""
    from factoryops.cli.checkout import repairing

    repaired = repairing.repair(Checkout.here(), force=force)
    findings, edits = repaired.findings, repaired.edits
    lines = [
        f"{'Wrote' if blob else 'Removed'} {path}. Commit that." for path, blob in edits.items()
    ]
    if any(one.is_error and one.code != "unreadable_metadata" for one in findings):
        lines.append("A new snapshot would hide that from the tool. `--force` writes one anyway.")
    if any(one.severity is not Severity.INFO for one in findings):
        lines.append("What is only on your branch, `factoryops restack --onto <target>` settles.")
    _finish(findings, [], lines or ["Found nothing to repair."], as_json, written=list(edits))


def _finish(
    findings: Sequence[Finding],
    proofs: Sequence[Proof],
    lines: Sequence[str],
    as_json: bool,
    **facts: Any,
) -> None:
    told = [finding.as_dict() for finding in findings]
    if as_json:
        print_json({"findings": told, "proofs": [proof.as_dict() for proof in proofs], **facts})
    else:
        print_findings(told)
        point_to_explanations(told)
        for proof in proofs:
            say(f"Proof of {proof.namespace}: {proof.status.replace('_', ' ')}. {proof.detail}")
        for line in lines:
            say(line)
    if any(finding.is_error for finding in findings):
        raise typer.Exit(FAULT_FOUND)
