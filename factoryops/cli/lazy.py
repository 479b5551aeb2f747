"""Commands whose modules are imported only when they run, so that the others start quickly."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperCommand


def add(group: typer.Typer, name: str, source: str, summary: str, panel: str | None = None) -> None:
    """`source` is a function or a `Typer` in this package, as "entries:submit"."""

    class Placeholder(TyperCommand):
        def make_context(self, *arguments: Any, **options: Any) -> Any:
            return _load(name, source).make_context(*arguments, **options)

    group.command(name, cls=Placeholder, help=summary, rich_help_panel=panel)(lambda: None)


@cache
def _load(name: str, source: str) -> Any:
    from factoryops.cli.output import reporting

    found, holder = resolve_name(f"{__package__}.{source}"), typer.Typer()
    if isinstance(found, typer.Typer):
        for command in found.registered_commands:
            assert command.callback is not None
            command.callback = reporting(command.callback)
        holder.add_typer(found, name=name, no_args_is_help=True)
    else:
        holder.command(name)(reporting(found))
    return typer.main.get_group(holder).commands[name]
