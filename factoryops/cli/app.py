"""The command line. It lists the commands, and imports none of them."""

import os
from pathlib import Path
from typing import Annotated

import typer

from factoryops import __version__
from factoryops.cli import lazy, usage

# By the heading in `--help`: each command's name, where it is, and its line in that list.
COMMANDS = {
    "On any machine": [
        ("demo", "servers:demo", "Land colliding branches in a sample repository."),
        ("up", "servers:up", "Run the database, the web server and the workers."),
        ("doctor", "doctor:doctor", "Check this machine, and the server if there is one."),
        ("explain", "explain:explain", "Say what a code means, and what to do about it."),
        ("backup", "backups:backup", "Write the embedded database and its secrets to a file."),
        ("restore", "backups:restore", "Make the embedded database what a backup holds."),
    ],
    "In a git checkout": [
        ("survey", "checkout.survey.command:survey", "Say what merging has cost so far."),
        ("overlap", "checkout.overlap.command:overlap", "Say which branches will collide."),
        ("land", "checkout.landing.command:land", "Land branches on a local one, with no server."),
        ("init", "checkout.initializing:init", "Write .factoryops.toml for this checkout."),
        ("check", "checkout.commands:check", "Find faults in this checkout's namespaces."),
        ("restack", "checkout.commands:restack", "Merge the target in, and renumber migrations."),
        ("repair", "checkout.commands:repair", "Mend damaged migration metadata."),
    ],
    "With a server": [
        ("submit", "entries:submit", "Queue a branch, or a pull request, for landing."),
        ("status", "entries:status", "Show the queue, or one entry in full."),
        ("logs", "entries:logs", "Print the output of an entry's commands."),
        ("cancel", "entries:cancel", "Withdraw an entry that has not begun to land."),
        ("retry", "entries:retry", "Try an ended or waiting entry again."),
        ("revert", "entries:revert", "Queue the undoing of a landed entry."),
        ("approve", "entries:approve", "Approve an entry's commit."),
        ("prioritize", "entries:prioritize", "Move an entry up or down."),
        ("pause", "queues:pause", "Stop landing on a target, or in one of its lanes."),
        ("resume", "queues:resume", "End a pause."),
        ("report", "queues:report", "Show waits, renumberings and rejections."),
        ("events", "events:events", "Print the audit trail as JSON Lines, oldest first."),
        ("mcp", "servers:mcp", "Offer an agent its tools over the Model Context Protocol."),
        ("repo", "repositories:commands", "Register repositories and their targets."),
        ("secret", "secrets:commands", "Variables for private packages, or for a resolver."),
        ("forge", "forges:commands", "Connect a repository to GitHub, GitLab or Gitea."),
        ("work", "work:commands", "Tasks with contracts."),
        ("reserve", "reservations:commands", "Reserve numbers, and hold namespaces."),
        ("owners", "ownership:commands", "Who answers for each path."),
        ("area", "areas:commands", "What can be owned: paths, a namespace or a name."),
        ("maintainer", "maintainers:commands", "People, teams and agents, and their retirement."),
        ("sweep", "sweeps:commands", "Run the rot or the retirement sweep now."),
        ("notify", "notifications:commands", "Webhooks for when something needs a person."),
        ("token", "tokens:commands", "Create, list and revoke API tokens."),
    ],
}

app = typer.Typer(
    cls=usage.Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"factoryops {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    folder: Annotated[
        Path | None,
        typer.Option(
            "-C", metavar="FOLDER", exists=True, file_okay=False, help="Run as if started there."
        ),
    ] = None,
) -> None:
    """Land parallel branches, with migrations numbered as they land."""
    if folder:
        os.chdir(folder)


for _heading, _rows in COMMANDS.items():
    for _row in _rows:
        lazy.add(app, *_row, _heading)
