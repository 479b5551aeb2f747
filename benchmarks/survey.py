"""`survey` on 5,000 commits, against one bare `git merge-tree` for each merge."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.histories import Project, bare_merges, cpu_seconds, factoryops, summary
from registry.remotes.git import Git

COMMITS = 5000
MOST_RATIO = 3


def project_with_history(folder: Path) -> Git:
    """One commit in four is a merge. One merge in seven conflicts, half of those for good."""
    project = Project(folder)
    for at in range(COMMITS // 4):
        ours, theirs = project.edits(f"a{at}", 2), project.edits(f"b{at}", 2)
        for name, files in ((f"a{at}", ours), (f"b{at}", theirs)):
            files |= project.entry(name) | project.feature(name) if at % 14 == 0 else {}
            files |= {"version.py": f'VERSION = "{name}"\n'} if at % 14 == 7 else {}
        target = project.commit("main", ours, [project.tip])
        branch = project.commit("work", theirs, [project.commit("work", {}, [project.tip])])
        project.tip = project.commit("main", theirs, [target, branch])
        project.files |= ours | theirs
    project.write()
    return project.git


def main(
    rounds: int = 3,
    repository: Annotated[Path | None, typer.Option(help="A clone, in place of that.")] = None,
) -> None:
    ours, bare = list[float](), list[float]()
    with tempfile.TemporaryDirectory() as root:
        git = Git(repository, True) if repository else project_with_history(Path(root, "project"))
        lines = git.text("rev-list", "--min-parents=2", "--max-parents=2", "--parents", "HEAD")
        pairs = [line.split()[1:] for line in lines.splitlines()]
        for turn in range(rounds):
            seconds, answer = cpu_seconds(partial(factoryops, git.directory, "survey"))
            ours.append(seconds)
            seconds, conflicted = cpu_seconds(
                partial(bare_merges, git, pairs, Path(root, f"{turn}"))
            )
            bare.append(seconds)
    print({name: value for name, value in answer.items() if isinstance(value, int)})
    if repository is None and answer["conflicted"] != conflicted:
        raise RuntimeError(f"git finds {conflicted} merges that conflict")
    ratio = statistics.median(ours) / statistics.median(bare)
    print(f"survey {summary(ours)}")
    print(f"git    {summary(bare)}, with {conflicted} conflicts")
    print(f"ratio  {ratio:6.2f} (at most {MOST_RATIO})")
    raise typer.Exit(int(ratio > MOST_RATIO))


if __name__ == "__main__":
    typer.run(main)
