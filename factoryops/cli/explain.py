"""`explain`: what a code means."""

import difflib
from typing import Annotated

import typer

from accounts.codes import by_heading, explanation
from factoryops.cli.output import AsJson, print_list, say
from factoryops.errors import CannotRun


def explain(
    codes: Annotated[
        list[str] | None, typer.Argument(metavar="[CODE]...", help="Leave it out to list them all.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what a code means, and what to do about it. Needs no server."""
    known = [code for items in by_heading().values() for code in items]
    asked = [_one_of(known, word) for word in codes or ()]
    if as_json:
        print_list([{"code": code, "explanation": explanation(code)} for code in asked or known])
    elif asked:
        for code in asked:
            say((code, "bold"), ": ", explanation(code))
    else:
        for heading, items in by_heading().items():
            say((heading, "bold"), f": {', '.join(sorted(items))}\n")
        say("`factoryops explain CODE` says what one means, and what to do.")


def _one_of(known: list[str], word: str) -> str:
    name = word.strip("`:,. ").lower().replace("-", "_").replace(" ", "_")
    if name in known:
        return name
    longer = [one for one in known if name in one.split("_")]
    close = list(dict.fromkeys(difflib.get_close_matches(name[:200], known) + longer))[:6]
    hint = f"Did you mean {' or '.join(close)}? " * bool(close) + "`factoryops explain` lists them."
    raise CannotRun(f"FactoryOps has no code {word[:200]!r}.", hint)
