"""With `--json`, arguments that do not parse are reported as any other error is."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import typer
from typer.core import TyperGroup


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # What follows `--` is another program's.
        ctx.meta["as_json"] = "--json" in takewhile(lambda word: word != "--", args)
        with _reported(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _reported(ctx):
            return super().invoke(ctx)


@contextmanager
def _reported(root: Any) -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        if root.meta["as_json"]:
            hint = f"Run `{(getattr(error, 'ctx', None) or root).command_path} --help`."
            problem = {"code": "usage", "message": error.format_message(), "hint": hint}
            print(json.dumps({"error": problem}, indent=2), flush=True)
        raise
