"""What every command shares: printing, `--json` and exit statuses."""

import functools
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from accounts.codes import explanation
from factoryops.errors import CannotRun
from queues.engine.findings import Fault, printable

if TYPE_CHECKING:
    from rich.console import Console

FAULT_FOUND = 1
COULD_NOT_RUN = 2

Answer = TypeVar("Answer")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]

_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}
# With either, rich may use colours where there is no terminal.
_COLOUR_VARIABLES = ("FORCE_COLOR", "TTY_COMPATIBLE")


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, since most of what is printed came from a branch or its author."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 140
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(*parts: str | tuple[str, str], stderr: bool = False) -> None:
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    stream = sys.stderr if stderr else sys.stdout
    if not stream.isatty() and not any(name in os.environ for name in _COLOUR_VARIABLES):
        # A pipe gets no styles, so a short command need not import rich for them.
        print(*(printable(words) for words, _style in styled), sep="", file=stream, flush=True)
        return
    from rich.text import Text

    text = Text.assemble(*((printable(words), style) for words, style in styled))
    console(stderr=stderr).print(text, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def print_answer(answer: Answer, as_json: bool, in_words: Callable[[Answer], None] | str) -> None:
    if as_json:
        print_json(answer)
    elif isinstance(in_words, str):
        say(in_words)
    else:
        in_words(answer)


def print_list(rows: Sequence[Any]) -> None:
    """As the API gives one, with all of its pages joined."""
    print_json({"results": rows, "next": None})


def print_findings(findings: Iterable[Mapping[str, Any]], indent: str = "") -> None:
    for finding in findings:
        severity = finding.get("severity", "error")
        label = (f"{indent}{severity} {finding['code']}", _SEVERITY_STYLES[severity])
        message = finding["message"].replace("\n", f"\n{indent * 2}")
        say(label, ": ", message)
        if finding["hint"] and severity != "info":
            say((f"{indent}  hint: ", "cyan"), finding["hint"])


def point_to_explanations(findings: Iterable[Mapping[str, Any]], *, stderr: bool = False) -> None:
    """One line for all the errors and warnings of an output."""
    troubles = (one["code"] for one in findings if one.get("severity") != "info")
    if codes := [code for code in dict.fromkeys(troubles) if explanation(code)]:
        say((f"For more, run `factoryops explain {' '.join(codes)}`.", "dim"), stderr=stderr)


def print_verdicts(verdicts: Iterable[Mapping[str, Any]]) -> None:
    """Informational fields share one line, so that the rest stand out."""
    informational = []
    for verdict in verdicts:
        if verdict["status"] == "informational":
            informational.append(verdict["field"])
        else:
            style = {"unmeasured": "yellow", "failed": "red"}.get(verdict["status"], "green")
            say(
                (f"{verdict['status']:14}", style),
                (verdict["field"], "bold"),
                ": ",
                verdict["detail"],
            )
    if informational:
        say(("informational ", "dim"), ", ".join(informational))


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Turn whatever kept a command from running into a message and exit status 2."""

    @functools.wraps(command)
    def guarded(*arguments: Any, **options: Any) -> None:
        try:
            # It passes every check of a range.
            if any(isinstance(value, float) and math.isnan(value) for value in options.values()):
                raise CannotRun("`nan` is not a number.", code="usage")
            return command(*arguments, **options)
        except CannotRun as error:
            problem = {"code": error.code, "message": str(error), "hint": error.hint}
        except (BrokenPipeError, typer.Exit):
            raise
        except Exception as error:
            problem = _problem_of(error)
        if options.get("as_json"):
            print_json({"error": problem})
        say(("error: ", "bold red"), problem["message"], stderr=True)
        if problem["hint"]:
            say(("hint: ", "cyan"), problem["hint"], stderr=True)
        # That code only stands for the lack of one.
        if problem["code"] != "cannot_run":
            point_to_explanations([problem], stderr=True)
        raise typer.Exit(COULD_NOT_RUN)

    return guarded


def _problem_of(error: Exception) -> dict[str, str]:
    """An error that nobody expected is raised again."""
    # Imported late, since commands that only call a server would pay for pydantic.
    from queues.engine.config import ConfigError
    from registry.remotes.git import GitError

    if isinstance(error, Fault | ConfigError):
        return {key: error.finding.as_dict()[key] for key in ("code", "message", "hint")}
    if isinstance(error, GitError | OSError):
        return {"code": "cannot_run", "message": str(error), "hint": ""}
    raise error
