"""The options and the output of `overlap`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Annotated, Any

import typer
from rich.text import Text

from factoryops.cli.checkout.branches import pinned, usual_target
from factoryops.cli.checkout.local import Checkout
from factoryops.cli.checkout.overlap import drafts
from factoryops.cli.checkout.overlap.comparing import Branch, Comparison, Outcome, Pair
from factoryops.cli.checkout.overlap.drafts import Draft
from factoryops.cli.output import FAULT_FOUND, AsJson, print_json, say
from factoryops.cli.progress import counted
from factoryops.errors import CannotRun
from queues.engine.findings import listing, printable
from registry.remotes.scratch import scratch_beside

MOST_BRANCHES = 300
_MOST_ROWS = 40
_STYLES = {Outcome.CONFLICT: "red", Outcome.SETTLES: "green"}


def overlap(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="One alone is compared with all the others."),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Their target. By default the main branch.")
    ] = None,
    remotes: Annotated[
        bool, typer.Option("--remotes", help="Take in the remotes' unmerged branches too.")
    ] = False,
    committed: Annotated[
        bool, typer.Option("--committed", help="Leave out the worktrees' uncommitted files.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if there is a conflict.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say which branches will collide, and which of those collisions the queue will settle."""
    git = Checkout.here().git
    target = Draft(*pinned(git, usual_target(git, "--base") if base is None else base))
    chosen = drafts.named(git, names or [], uncommitted=not committed)
    only = chosen[0].name if len(chosen) == 1 else None
    if len(chosen) < 2:
        others = drafts.unmerged(git, target.commit, uncommitted=not committed, remotes=remotes)
        chosen += (draft for draft in others if draft.name != only)
    # Or the base's own worktree could not be told from the base.
    own = f"{target.name} (uncommitted)"
    chosen = [replace(one, name=own) if _is_on(one, target) else one for one in chosen]
    only = only and chosen[0].name
    if len(chosen) > MOST_BRANCHES:
        message = f"There are {len(chosen):,} branches, and at most {MOST_BRANCHES} are compared."
        raise CannotRun(message, "Name those that you mean.", "limit_exceeded")
    with scratch_beside(git) as scratch:
        comparison = Comparison(scratch, target)
        branches = comparison.branches(chosen)
        wanted = [(a, b) for a, b in combinations(branches, 2) if only in (None, a.draft.name)]
        pairs = list(counted(comparison.pairs(wanted), len(wanted), "Comparing pairs"))
    on_base = [branch.on_base for branch in branches if only in (None, branch.draft.name)]
    if as_json:
        print_json(
            {
                "base": target.name,
                "branches": [_branch_as_dict(branch.draft) for branch in branches],
                "pairs": list(map(_as_dict, pairs)),
                "with_base": list(map(_as_dict, on_base)),
                "skipped": [{"name": n, "reason": why} for n, why in comparison.skipped.items()],
            }
        )
    else:
        _print_table([*on_base, *pairs])
        _sum_up(branches, pairs, on_base, target.name)
        for name, why in comparison.skipped.items():
            say((f"Left out {name}. {why}", "dim"))
    if strict and any(pair.outcome is Outcome.CONFLICT for pair in (*on_base, *pairs)):
        raise typer.Exit(FAULT_FOUND)


def _is_on(draft: Draft, target: Draft) -> bool:
    return draft.name == target.name and draft.has_uncommitted


def _branch_as_dict(draft: Draft) -> dict[str, Any]:
    return {"name": draft.name, "sha": draft.commit, "uncommitted": draft.has_uncommitted}


def _as_dict(pair: Pair) -> dict[str, Any]:
    return {
        "a": pair.a,
        "b": pair.b,
        "outcome": pair.outcome,
        "paths": list(map(printable, pair.paths)),
        "conflicts": {printable(p): printable(why) for p, why in pair.found.conflicts.items()},
        "settled": {printable(path): rung for path, rung in sorted(pair.found.settled.items())},
    }


def _print_table(pairs: Sequence[Pair]) -> None:
    # Only here, since it takes the API's client along.
    from factoryops.cli.display import print_table

    conflicts = [pair for pair in pairs if pair.outcome is Outcome.CONFLICT]
    settling = [pair for pair in pairs if pair.outcome is Outcome.SETTLES]
    shown = [*conflicts, *settling[: max(_MOST_ROWS - len(conflicts), 0)]]
    if shown:
        rows = ((p.a, p.b, Text(p.outcome, _STYLES[p.outcome]), _where(p)) for p in shown)
        print_table(("Branch", "With", "Outcome", "Where"), rows)
        say()
    if hidden := len(conflicts) + len(settling) - len(shown):
        say(f"{hidden:,} more settle. `--json` lists every pair.")


def _where(pair: Pair) -> str:
    if len(conflicts := pair.found.conflicts) == 1:
        return ": ".join(*conflicts.items())
    return listing(pair.paths, most=4)


def _sum_up(
    branches: Sequence[Branch], pairs: Sequence[Pair], on_base: Sequence[Pair], base: str
) -> None:
    if not branches:
        say(f"No branch has work that {base} lacks. `--remotes` takes in the remotes' branches.")
        return
    counts = Counter(pair.outcome for pair in pairs)
    stuck = sum(pair.outcome is Outcome.CONFLICT for pair in on_base)
    say(
        f"Branches: {len(branches)}. In conflict with {base}: {stuck}. Pairs: ",
        f"{counts[Outcome.CONFLICT]:,} conflict, {counts[Outcome.SETTLES]:,} settle, ",
        f"{counts[Outcome.CLEAN]:,} clean.",
    )
    if unsaved := [branch.draft.name for branch in branches if branch.draft.has_uncommitted]:
        say(f"Uncommitted files were counted for {listing(unsaved, most=20)}.")
    say(("No tool, proof or test was run. `factoryops land --dry-run` runs them.", "dim"))
