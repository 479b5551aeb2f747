"""`sweep …`: run now what beat runs by itself. They need a server."""

from typing import Annotated

import typer

from factoryops.cli import display, ownership_display
from factoryops.cli.output import (
    COULD_NOT_RUN,
    FAULT_FOUND,
    AsJson,
    print_json,
    say,
)
from factoryops.sdk import Api

commands = typer.Typer(name="sweep", help="Run the rot or the retirement sweep now.")


@commands.command()
def rot(as_json: AsJson = False) -> None:
    """Look for stale owner rows, dead rules and the like, and list what is open."""
    with Api.from_environment() as api:
        run = api.sweeps.run("rot")
        findings = api.findings.all(state="open")
    if as_json:
        print_json({**run, "findings": findings})
    else:
        ownership_display.print_rot(findings)
        ownership_display.print_run(run)
    if run["outcome"] == "unknown":
        raise typer.Exit(COULD_NOT_RUN)
    if run["outcome"] != "ok" or any(finding["severity"] == "error" for finding in findings):
        raise typer.Exit(FAULT_FOUND)


@commands.command()
def retirement(
    preview: Annotated[
        bool, typer.Option("--preview", "--dry-run", help="Only show what it would do.")
    ] = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Go on where it would halt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give notice to those who have gone quiet, and retire those whose time is up."""
    with Api.from_environment() as api:
        run = api.sweeps.run("retirement", preview=preview, confirm=confirm)
    if as_json:
        print_json(run)
    else:
        for step in run["steps"]:
            say((step["maintainer"], "bold"), f": {step['from']} -> {step['to']}. {step['why']}")
            if step["impact"] and preview:
                ownership_display.print_impact(step["impact"])
        ownership_display.print_run(run)
    if run["outcome"] == "halted":
        raise typer.Exit(FAULT_FOUND)


@commands.command("list")
def list_runs(as_json: AsJson = False) -> None:
    """List the latest runs of both sweeps."""
    with Api.from_environment() as api:
        page = api.sweeps.page(limit=20)
    if as_json:
        return print_json(page)
    rows = (
        (
            *(run["id"], run["kind"], display.minute(run["started_at"]), run["started_by"]),
            *(run["outcome"] + ", preview" * run["is_preview"], ownership_display.counts_of(run)),
        )
        for run in page["results"]
    )
    return display.print_table(["Run", "Kind", "Started", "By", "Outcome", "Counts"], rows)
