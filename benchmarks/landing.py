"""How fast branches land, against a floor, a peer and bare git, all in one run."""

import os
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from enum import StrEnum
from itertools import count, product
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

from benchmarks import chart, peer
from benchmarks.workloads import Colliding, Plain, Workload
from factoryops.client import Client
from factoryops.home import Home
from factoryops.local.stack import Stack, exclusive_use
from tests.support.remotes import StallingRemote

BRANCHES = 16
STALLED_REMOTES = 20
AGENTS = 20
# For each HTTP request to a remote that is not on this machine.
LATENCY_SECONDS = 0.15
VERIFY = "sleep 10"
MOST_MEGABYTES = 200

Times = dict[str, list[float]]
# What is measured, what it is held against, and the most that their ratio may be.
Goal = tuple[str, str, float]


class Part(StrEnum):
    COLLIDING = "colliding"
    PLAIN = "plain"
    GROWTH = "growth"
    STALLED = "stalled"
    SUBMISSIONS = "submissions"


class Service:
    def __init__(self, api: Client, folder: Path) -> None:
        self._api, self.folder, self._names = api, folder, (f"run{at}" for at in count())
        # Of the last run.
        self._entries: list[int] = []
        self.seconds = 0.0

    def processes(self) -> dict[str, psutil.Process]:
        pids = Home(self.folder / "home").stack.read()["children"]
        found = {name: psutil.Process(pid) for name, pid in pids.items() if name != "postgres"}
        return found | {"web": found["web"].children()[0]}

    def core_seconds(self) -> Counter[str]:
        """The CPU time of the stack's parts so far."""
        spent = Counter[str]()
        for name, process in self.processes().items():
            times = process.cpu_times()
            spent.update({name: times.user + times.system})
            spent.update({"git": times.children_user + times.children_system})
        server = psutil.Process(Home(self.folder / "home").stack.read()["children"]["postgres"])
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                spent.update({"postgres": sum(process.cpu_times()[:4])})
        return spent

    def seconds_in_tools(self) -> float:
        """Of the last run."""
        logs = (self._api.get(f"entries/{one}/logs/")["results"] for one in self._entries)
        return sum(log["seconds"] for each in logs for log in each)

    def fresh_remote(self, work: Workload) -> Path:
        return work.copy_of_remote(self.folder / f"{next(self._names)}.git")

    @contextmanager
    def beside_stalled_remotes(self, work: Workload) -> Iterator[None]:
        """Each has an entry, and has just stopped answering."""
        api, entries = self._api, []
        names = [self.fresh_remote(work).stem for _ in range(STALLED_REMOTES)]
        with StallingRemote(self.folder) as remote:
            for name in names:
                api.post("repositories/", name=name, url=f"{remote.url}/{name}.git")
                api.post(f"repositories/{name}/pause/", reason="Until its remote stalls")
                entries.append(api.post("entries/", repository=name, branch=work.branches[0]))
            remote.stall()
            for name in names:
                api.post(f"repositories/{name}/resume/")
            while len(remote.unanswered) < STALLED_REMOTES:
                time.sleep(0.1)
            yield
            remote.recover()
            for entry in entries:
                while api.get(f"entries/{entry['id']}/", wait=20)["ended_at"] is None:
                    pass

    def submit_at_once(self, work: Workload, agents: int, base_url: str) -> float:
        """Until the last answer. The queue is paused, and its mirror has none of the branches."""
        api, remote = self._api, self.fresh_remote(work)
        api.post("repositories/", name=remote.stem, url=f"{base_url}/{remote.name}")
        api.post(f"repositories/{remote.stem}/pause/", reason="Only submitting is timed")

        def submit(branch: str) -> None:
            api.post("entries/", repository=remote.stem, branch=branch)

        submit(work.branches[-1])
        started = time.perf_counter()
        with ThreadPoolExecutor(agents) as threads:
            list(threads.map(submit, work.branches[:agents]))
        return time.perf_counter() - started

    def land(self, work: Workload, branches: int | None = None) -> float:
        """From the first submission until the last landing."""
        entries = self.submit_and_wait(work, work.branches[:branches])
        if unlanded := [entry["id"] for entry in entries if entry["state"] != "landed"]:
            raise RuntimeError(f"The entries {unlanded} did not land")
        return self.seconds

    def submit_and_wait(self, work: Workload, names: list[str]) -> list[dict[str, Any]]:
        api, remote = self._api, self.fresh_remote(work)
        api.post("repositories/", name=remote.stem, url=str(remote))
        started = time.perf_counter()
        entries = [api.post("entries/", repository=remote.stem, branch=name) for name in names]
        self._entries = [entry["id"] for entry in entries]
        for entry in reversed(entries):
            while api.get(f"entries/{entry['id']}/", wait=20)["ended_at"] is None:
                pass
            if not api.get("entries/", live=True, limit=1)["results"]:
                break
        self.seconds = time.perf_counter() - started
        return [api.get(f"entries/{key}/") for key in self._entries]


@contextmanager
def service(slots: int = BRANCHES, **variables: str) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder, exclusive_use(home := Home(Path(folder, "home"))):
        own = {"FACTORYOPS_BROKER_URL": "", "FACTORYOPS_DATABASE_URL": "", **variables}
        stack = Stack(home, port=0, workers=slots, variables=own, tell=lambda _line: None)
        with stack.running(), Client.of_stack(home) as api:
            yield Service(api, Path(folder))


def colliding(ours: Service, times: Times, rounds: int) -> list[Goal]:
    one = Colliding(ours.folder / "one", branches=BRANCHES, verify=VERIFY)
    two = Colliding(ours.folder / "two", branches=BRANCHES, verify=VERIFY, with_sql=True)
    program = peer.install(ours.folder / "peer")
    # This only fills the install cache.
    ours.land(one, 1)
    for _ in range(rounds):
        times["floor"].append(one.floor(VERIFY))
        times["FactoryOps"].append(ours.land(one))
        times["in two namespaces"].append(ours.land(two))
        seconds, repairs = peer.land(program, one, ours.fresh_remote(one), VERIFY)
        times["mergetrain"].append(seconds)
        print(f"mergetrain needed {repairs} repair commits")
    return [
        ("FactoryOps", "floor", 3),
        ("FactoryOps", "mergetrain", 1 / 3),
        ("in two namespaces", "FactoryOps", 1.5),
    ]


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


def growth(ours: Service, times: Times, rounds: int) -> list[Goal]:
    sizes = {"50 entries": (50, 100), "500 entries": (500, 100)}
    sizes |= {"5,000 files": (30, 5000), "50,000 files": (30, 50_000)}
    works: dict[str, Workload] = {
        name: Plain(ours.folder / name, branches=branches, files=files)
        for name, (branches, files) in sizes.items()
    }
    # One at a time, so that the tools' seconds can be taken from the whole.
    for size in (20, 200):
        name, shape = f"{size} migrations", {"branches": 6, "window": 1, "history": size}
        works[name] = Colliding(ours.folder / name, verify="true", **shape)
    ours.land(works["20 migrations"], 1)
    for _ in range(rounds):
        for name, work in works.items():
            seconds = ours.land(work) - ours.seconds_in_tools()
            times[f"each with {name}"].append(seconds / len(work.branches))
    names = [f"each with {name}" for name in works]
    return [(large, small, 2) for small, large in zip(names[::2], names[1::2], strict=True)]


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


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    svg: Annotated[Path | None, typer.Option(help="Draw the times there.")] = None,
) -> None:
    times: Times = defaultdict(list)
    runs = {
        Part.COLLIDING: colliding,
        Part.PLAIN: plain,
        Part.GROWTH: growth,
        Part.STALLED: stalled,
        Part.SUBMISSIONS: submissions,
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
