"""The list of commands."""

import typer

from factoryops.cli.checkout import commands as checkout
from factoryops.cli.output import reporting

app = typer.Typer(
    help="Land parallel branches, with migrations numbered as they land.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (checkout.init, checkout.check, checkout.restack, checkout.repair):
    app.command(rich_help_panel="In a git checkout")(reporting(command))
