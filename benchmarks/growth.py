"""How the cost of a landing grows with the queue and with the repository."""

from benchmarks.service import Goal, Service, Times
from benchmarks.workloads import Colliding, Plain, Workload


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
