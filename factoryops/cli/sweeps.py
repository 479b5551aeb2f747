"""`sweep …`: run now what beat runs by itself. They need a server."""

from typing import Annotated

import typer

from factoryops.cli import display, ownership_display
from factoryops.cli.output import COULD_NOT_RUN, FAULT_FOUND, AsJson, console, print_json, say
from factoryops.client import Client


def rot(as_json: AsJson = False) -> None:
    """Look for stale owner rows, dead rules and the like, and list what is open."""
    with Client.from_environment() as client:
        run = client.post("sweeps/", kind="rot")
        findings = list(client.each("findings/", state="open", limit=500))
    if as_json:
        print_json({**run, "findings": findings})
    else:
        ownership_display.print_rot(findings)
        ownership_display.print_run(run)
    if run["outcome"] == "unknown":
        raise typer.Exit(COULD_NOT_RUN)
    if run["outcome"] != "ok" or any(one["severity"] == "error" for one in findings):
        raise typer.Exit(FAULT_FOUND)


def retirement(
    preview: Annotated[
        bool, typer.Option("--preview", "--dry-run", help="Only show what it would do.")
    ] = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Go on where it would halt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give notice to those who have gone quiet, and retire those whose time is up."""
    with Client.from_environment() as client:
        run = client.post("sweeps/", kind="retirement", preview=preview, confirm=confirm)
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


def list_runs(as_json: AsJson = False) -> None:
    """List the latest runs of both sweeps."""
    with Client.from_environment() as client:
        page = client.get("sweeps/", limit=20)
    if as_json:
        return print_json(page)
    rows = (
        (
            *(
                run["id"],
                run["kind"],
                ownership_display.minute(run["started_at"]),
                run["started_by"],
            ),
            *(run["outcome"] + ", preview" * run["is_preview"], ownership_display.counts_of(run)),
        )
        for run in page["results"]
    )
    return console().print(
        display.table(["Run", "Kind", "Started", "By", "Outcome", "Counts"], rows)
    )
