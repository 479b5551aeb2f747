"""The command line, put together from each module's `commands`."""

from collections.abc import Callable
from typing import Annotated

import typer

from factoryops import __version__
from factoryops.cli import (
    areas,
    backups,
    doctor,
    entries,
    events,
    forges,
    maintainers,
    notifications,
    ownership,
    queues,
    repositories,
    reservations,
    secrets,
    servers,
    sweeps,
    tokens,
    work,
)
from factoryops.cli.checkout import commands as checkout
from factoryops.cli.output import reporting

_WITH_A_SERVER = "With a server"
_WITH_NO_SERVER: dict[str, list[Callable[..., None]]] = {
    "On any machine": [servers.demo, servers.up, doctor.doctor, backups.backup, backups.restore],
    "In a git checkout": [checkout.init, checkout.check, checkout.restack, checkout.repair],
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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
) -> None:
    """Land parallel branches, with migrations numbered as they land."""


def _add(commands: typer.Typer) -> None:
    """Commands with a name of their own become a group. The others stand at the top."""
    for command in commands.registered_commands:
        assert command.callback is not None
        command.callback = reporting(command.callback)
    if isinstance(commands.info.name, str):
        app.add_typer(commands, no_args_is_help=True, rich_help_panel=_WITH_A_SERVER)
        return
    for command in commands.registered_commands:
        command.rich_help_panel = _WITH_A_SERVER
        app.registered_commands.append(command)


for _panel, _functions in _WITH_NO_SERVER.items():
    for _function in _functions:
        app.command(rich_help_panel=_panel)(reporting(_function))
for _module in (
    *(entries, queues, events, servers, repositories, secrets, forges, work, reservations),
    *(ownership, areas, maintainers, sweeps, notifications, tokens),
):
    _add(_module.commands)
