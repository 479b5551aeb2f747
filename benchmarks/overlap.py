"""`overlap` on 50 branches, against one bare `git merge-tree` for each pair that shares a path."""

import statistics
import tempfile
from collections import Counter
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.histories import Project, bare_merges, cpu_seconds, factoryops, summary

BRANCHES = 50
MOST_RATIO = 3


def project_with_branches(folder: Path, *, is_crowded: bool) -> Project:
    project = Project(folder)
    for at in range(BRANCHES):
        name = f"work{at:02}"
        files = project.edits(name, 4)
        files |= project.entry(name) if is_crowded or at % 2 == 0 else {}
        files |= project.feature(name) if is_crowded or at % 5 == 0 else {}
        files |= {"version.py": f"VERSION = {at}\n"} if at % 10 == 9 else {}
        project.commit(name, files, [project.tip])
    project.write()
    return project


def main(
    rounds: int = 3,
    crowded: Annotated[bool, typer.Option(help="Have every pair collide in three places.")] = False,
) -> None:
    pairs = list(combinations((f"work{at:02}" for at in range(BRANCHES)), 2))
    ours, every, meeting = list[float](), list[float](), list[float]()
    with tempfile.TemporaryDirectory() as root:
        git = project_with_branches(Path(root, "project"), is_crowded=crowded).git
        for turn in range(rounds):
            seconds, answer = cpu_seconds(partial(factoryops, git.directory, "overlap"))
            ours.append(seconds)
            shared = [(pair["a"], pair["b"]) for pair in answer["pairs"] if pair["paths"]]
            rest = sorted(set(pairs) - set(shared))
            near, conflicted = cpu_seconds(
                partial(bare_merges, git, shared, Path(root, f"a{turn}"))
            )
            apart, missed = cpu_seconds(partial(bare_merges, git, rest, Path(root, f"b{turn}")))
            meeting.append(near)
            every.append(near + apart)
    outcomes = Counter(pair["outcome"] for pair in answer["pairs"])
    if missed or conflicted > len(pairs) - outcomes["clean"]:
        raise RuntimeError("git finds a conflict in a pair that was called clean")
    print(f"{len(pairs)} pairs: {dict(outcomes)}. git conflicts in {conflicted}.")
    print(f"overlap                          {summary(ours)}")
    print(f"git, on every pair               {summary(every)}")
    print(f"git, on the {len(shared):4} that share paths {summary(meeting)}")
    ratio, strict = (statistics.median(ours) / statistics.median(one) for one in (every, meeting))
    print(f"ratio to every pair              {ratio:6.2f}")
    print(f"ratio to those that share paths  {strict:6.2f} (at most {MOST_RATIO})")
    raise typer.Exit(int(strict > MOST_RATIO))


if __name__ == "__main__":
    typer.run(main)
