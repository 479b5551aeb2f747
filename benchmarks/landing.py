"""How fast branches land, against a floor, a peer and bare git, all in one run."""

import os
import statistics
import time
from collections import Counter, defaultdict
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import chart
from benchmarks.colliding import against_peer, colliding
from benchmarks.growth import growth, size
from benchmarks.service import Goal, Service, Times, service
from benchmarks.workloads import Plain
from tests.support.remotes import StallingRemote

AGENTS = 20
# For each HTTP request to a remote that is not on this machine.
LATENCY_SECONDS = 0.15
MOST_MEGABYTES = 200
LARGE_FILE_BYTES = 200_000_000


class Part(StrEnum):
    COLLIDING = "colliding"
    PEER = "peer"
    PLAIN = "plain"
    GROWTH = "growth"
    SIZE = "size"
    STALLED = "stalled"
    SUBMISSIONS = "submissions"
    LARGE = "large"


def plain(ours: Service, times: Times, rounds: int) -> list[Goal]:
    """Five rounds make the 1,000 landings over which memory is watched."""
    work = Plain(ours.folder / "plain", branches=200)
    spent = Counter[str]()
    for done in range(1, rounds + 1):
        children = sum(os.times()[2:4])
        times["bare git"].append(work.bare_loop(ours.fresh_remote(work)))
        spent.update({"the bare loop": sum(os.times()[2:4]) - children})
        before = ours.core_seconds()
        times["200 plain"].append(ours.land(work))
        spent += ours.core_seconds() - before
        sizes = {name: one.memory_info().rss / 1e6 for name, one in ours.processes().items()}
        print(f"MB after {200 * done} landings:", *(f"{n} {mb:.0f}" for n, mb in sizes.items()))
        if max(sizes.values()) > MOST_MEGABYTES:
            raise RuntimeError(f"A process holds more than {MOST_MEGABYTES} MB")
    each = (f"{name} {seconds * 1000 / (200 * rounds):.0f}" for name, seconds in spent.items())
    print("Milliseconds of a core for each landing:", ", ".join(each))
    return [("200 plain", "bare git", 3)]


def stalled(ours: Service, times: Times, rounds: int) -> list[Goal]:
    work = Plain(ours.folder / "stalled", branches=1)
    ours.land(work)
    for _ in range(rounds):
        times["one landing"].append(ours.land(work))
        with ours.beside_stalled_remotes(work):
            times["beside 20 stalled"].append(ours.land(work))
    return [("beside 20 stalled", "one landing", 2)]


def submissions(ours: Service, times: Times, rounds: int) -> list[Goal]:
    work = Plain(ours.folder / "submissions", branches=AGENTS + 1)
    with StallingRemote(ours.folder, latency=LATENCY_SECONDS) as remote:
        places = {"on disk": str(ours.folder), "over HTTP": remote.url}
        for _, place, agents in product(range(rounds), places, (1, AGENTS)):
            times[f"{agents} {place}"].append(ours.submit_at_once(work, agents, places[place]))
    return [(f"{AGENTS} {place}", f"1 {place}", 4) for place in places]


def large(ours: Service, times: Times, rounds: int) -> list[Goal]:
    """One round, since a worker is still fetching the file when the answer comes."""
    work = Plain(ours.folder / "large", branches=2)
    work.git("switch", work.branches[0])
    (work.clone / "model.bin").write_bytes(os.urandom(LARGE_FILE_BYTES))
    work.commit()
    work.git("push", "origin", "HEAD")
    started = time.perf_counter()
    work.git("clone", "--bare", "--no-local", str(work.remote), str(ours.folder / "large.git"))
    times["git fetches 200 MB"].append(time.perf_counter() - started)
    times["submitting 200 MB"].append(ours.submit_at_once(work, 1, str(ours.folder)))
    return [("submitting 200 MB", "git fetches 200 MB", 1)]


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    svg: Annotated[Path | None, typer.Option(help="Draw the times there.")] = None,
) -> None:
    times: Times = defaultdict(list)
    runs = {
        Part.COLLIDING: colliding,
        Part.PEER: against_peer,
        Part.PLAIN: plain,
        Part.GROWTH: growth,
        Part.SIZE: size,
        Part.STALLED: stalled,
        Part.SUBMISSIONS: submissions,
        Part.LARGE: large,
    }
    with service() as ours:
        goals = [goal for part in parts or Part for goal in runs[part](ours, times, rounds)]
    median = {name: statistics.median(each) for name, each in times.items()}
    for name, each in times.items():
        print(f"{name:24}{median[name]:8.2f} s ({min(each):.2f} to {max(each):.2f})")
    if svg:
        svg.write_text(chart.bars(times))
    for own, other, most in goals:
        print(f"{own} / {other}: {median[own] / median[other]:.2f} (at most {most:.2f})")
    raise typer.Exit(any(median[own] > most * median[other] for own, other, most in goals))


if __name__ == "__main__":
    typer.run(main)
