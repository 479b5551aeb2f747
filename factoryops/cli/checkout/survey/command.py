"""The options and the output of `survey`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.checkout.branches import pinned
from factoryops.cli.checkout.survey import log, renumbering, replaying
from factoryops.cli.checkout.survey.dates import read_date
from factoryops.cli.checkout.survey.report import Report
from factoryops.cli.output import AsJson, print_json, say
from factoryops.cli.progress import counted
from factoryops.errors import CannotRun
from queues import markdown
from queues.engine.pipeline.layout import Layout
from registry.remotes.git import Git, GitError
from registry.remotes.scratch import scratch_beside
from registry.remotes.tree import Tree


def survey(
    branch: Annotated[str, typer.Argument(help="Whose history to read.")] = "HEAD",
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="As 2026-03-01 or '6 months ago'.")
    ] = None,
    as_json: AsJson = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
) -> None:
    """Say what merging has cost in this repository's history. It runs and changes nothing."""
    if as_json and as_markdown:
        raise CannotRun("Give --markdown or --json, not both.")
    start = None if since is None else read_date(since, datetime.now(UTC))
    report = _surveyed(Git(Path.cwd()), branch, start)
    if as_json:
        print_json(report.as_dict())
    elif as_markdown:
        print(_as_markdown(report))
    else:
        _print(report)


def _surveyed(own: Git, branch: str, start: datetime | None) -> Report:
    try:
        is_shallow = own.text("rev-parse", "--is-shallow-repository") == "true"
    except GitError as error:
        raise CannotRun(f"This command needs a git repository. {error}") from None
    if branch == "HEAD" and own.resolve(branch) is None:
        raise CannotRun("There is no commit here yet, and so no history.", code="unknown_ref")
    name, tip = pinned(own, branch)
    # As a filter, since plain `--since` stops at the first commit with a wrong date.
    is_cut = start is not None and start.timestamp() > 0
    selection = [f"--since-as-filter={start:%Y-%m-%d %H:%M:%S %z}", tip] if is_cut else [tip]
    with scratch_beside(own) as git:
        layout, commits = Layout.read(Tree(git, tip)), log.read(git, selection)
        merges = [commit for commit in commits if len(commit.parents) == 2]
        replays = replaying.replay(git, merges, tip, layout)
        replayed = list(counted(replays, len(merges), "Replaying merges"))
        return Report(name, commits, replayed, renumbering.find(git, selection, layout), is_shallow)


def _print(report: Report) -> None:
    # Only here, since it takes the API's client along.
    from factoryops.cli.display import print_table

    say((f"The history of {report.name}, {report.period}", "bold"))
    for table in report.tables():
        say()
        print_table(table.headings, table.rows)
    for note in report.notes():
        say()
        say(note)


def _as_markdown(report: Report) -> str:
    parts = [f"## The history of {markdown.code(report.name)}, {report.period}"]
    for table in report.tables():
        rows = [
            [
                *(markdown.code(c).replace("|", "\\|") for c in row[: table.quoted]),
                *row[table.quoted :],
            ]
            for row in table.rows
        ]
        lines = (table.headings, ["---"] * len(table.headings), *rows)
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join([*parts, *report.notes()])
