"""How many verifications 64 branches take on two slots, with batches and without."""

from collections import Counter
from typing import Annotated

import tomli_w
import typer

from benchmarks.service import Service, service
from benchmarks.workloads import Plain

BRANCHES, SLOTS = 64, 2


def land(ours: Service, name: str, batch: int, suite: float, bad: list[int]) -> tuple[float, int]:
    """The seconds, and how often the suite was started, whatever for."""
    runs, faulty = ours.folder / f"{name}.txt", [f"work{at}" for at in bad]
    absent = "".join(f" && test ! -e new/{branch}" for branch in faulty)
    verify = f"git rev-parse HEAD: >> '{runs}' && sleep {suite}{absent}"
    config = tomli_w.dumps({"queue": {"batch": batch, "verify": [verify]}})
    work = Plain(ours.folder / name, branches=BRANCHES, config=config)
    entries = ours.submit_and_wait(work, work.branches)
    seconds = ours.seconds
    rejected = [entry["branch"] for entry in entries if entry["state"] != "landed"]
    trees = Counter(runs.read_text().split())
    print(f"{name:10}{seconds:7.1f} s, {trees.total()} runs on {len(trees)} trees, out: {rejected}")
    if rejected != faulty:
        raise RuntimeError(f"{faulty} should have been rejected")
    return seconds, trees.total()


def main(
    suite: Annotated[float, typer.Option(help="The seconds that the suite takes.")] = 10,
    bad: Annotated[list[int] | None, typer.Option(help="A branch that fails, from 0.")] = None,
) -> None:
    # The suite counts its runs in a file outside its copy.
    with service(SLOTS, FACTORYOPS_SANDBOX="off") as ours:
        batched, runs = land(ours, "batches", 8, suite, [])
        _seconds, with_bad = land(ours, "3 bad", 8, suite, sorted(bad or [10, 30, 50]))
        single, _runs = land(ours, "batch = 1", 1, suite, [])
    print(f"Batches are {single / batched:.2f} times as fast (at least 4)")
    raise typer.Exit(runs > 12 or with_bad > 32 or single < 4 * batched)


if __name__ == "__main__":
    typer.run(main)
