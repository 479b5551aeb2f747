"""A running stack, and what the benchmarks ask of it."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from benchmarks.workloads import Workload
from factoryops.client import Client
from factoryops.home import Home
from factoryops.local.stack import Stack, exclusive_use
from tests.support.remotes import StallingRemote

STALLED_REMOTES = 20

Times = dict[str, list[float]]
# What is measured, what it is held against, and the most that their ratio may be.
Goal = tuple[str, str, float]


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

    def land_in_turn(self, work: Workload) -> Iterator[tuple[float, dict[str, Any]]]:
        """Each is submitted once the last has landed. Yields its seconds and its entry."""
        api, remote = self._api, self.fresh_remote(work)
        api.post("repositories/", name=remote.stem, url=str(remote))
        for name in work.branches:
            started = time.perf_counter()
            entry = api.post("entries/", repository=remote.stem, branch=name)
            while entry["ended_at"] is None and entry["state"] != "waiting":
                entry = api.get(f"entries/{entry['id']}/", wait=20)
            if entry["state"] != "landed":
                raise RuntimeError(f"{name} did not land: {entry['reason']}")
            yield time.perf_counter() - started, entry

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
def service(slots: int = Stack.workers, **variables: str) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder, exclusive_use(home := Home(Path(folder, "home"))):
        own = {"FACTORYOPS_BROKER_URL": "", "FACTORYOPS_DATABASE_URL": "", **variables}
        stack = Stack(home, port=0, workers=slots, variables=own, tell=lambda _line: None)
        with stack.running(), Client.of_stack(home) as api:
            yield Service(api, Path(folder))
