"""How the cost of a landing grows with the queue and with the repository."""

import shutil
import statistics
from typing import Any

from benchmarks.grown import Grown
from benchmarks.service import Goal, Service, Times
from benchmarks.workloads import Plain

# Tables and files. There are twice as many migrations as tables.
SIZES = {"real size": (100, 20_000), "ten times": (1000, 200_000)}
# drizzle-kit reads every snapshot, so that one run on the large history takes about a minute.
_ENOUGH_SECONDS = 20


def growth(ours: Service, times: Times, rounds: int) -> list[Goal]:
    works = [Plain(ours.folder / f"{count} entries", branches=count) for count in (50, 500)]
    for _ in range(rounds):
        for work in works:
            count = len(work.branches)
            times[f"each of {count} entries"].append(ours.land(work) / count)
    return [("each of 500 entries", "each of 50 entries", 2)]


def size(ours: Service, times: Times, rounds: int) -> list[Goal]:
    """A round is one landing. The one before them meets no conflict, and fills the mirror."""
    for name, (tables, files) in SIZES.items():
        work = Grown(ours.folder / name, tables=tables, files=files, branches=rounds + 1)
        bare = times[f"generate, {name}"]
        while len(bare) < rounds and sum(bare) < _ENOUGH_SECONDS:
            bare.append(work.bare_generate())
        shutil.rmtree(work.clone)
        (first, _entry), *landings = ours.land_in_turn(work)
        times[f"first, {name}"].append(first)
        for seconds, entry in landings:
            _require_whole_way(entry)
            times[f"landing, {name}"].append(seconds)
    small, large = (statistics.median(times[f"generate, {name}"]) for name in SIZES)
    return [("landing, ten times", "landing, real size", large / small)]


def _require_whole_way(entry: dict[str, Any]) -> None:
    merged = {one["path"] for one in entry["findings"] if one["code"] == "conflict_merged"}
    (allocation,), (proof,) = entry["allocations"], entry["proofs"]
    is_proved = proof["status"] == "passed" and "with rows" in proof["detail"]
    is_renumbered = allocation["old"] != allocation["new"]
    if not (merged == {"schema.ts", "locales/en.json"} and is_renumbered and is_proved):
        raise RuntimeError(f"It was not merged beyond git, renumbered and proved: {entry}")
