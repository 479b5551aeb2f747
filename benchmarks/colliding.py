"""Branches that all take the same migration number, against a floor and against a peer."""

from benchmarks import peer
from benchmarks.service import Goal, Service, Times
from benchmarks.workloads import Colliding

BRANCHES = 16
VERIFY = "sleep 10"


def colliding(ours: Service, times: Times, rounds: int) -> list[Goal]:
    one, two = _warmed(ours, "one"), _warmed(ours, "two", with_sql=True)
    for _ in range(rounds):
        times["floor"].append(one.floor(VERIFY))
        times["FactoryOps"].append(ours.land(one))
        times["in two namespaces"].append(ours.land(two))
    return [("FactoryOps", "floor", 1.6), ("in two namespaces", "FactoryOps", 1.5)]


def against_peer(ours: Service, times: Times, rounds: int) -> list[Goal]:
    """Only one round, since it takes minutes."""
    work, program = _warmed(ours, "for the peer"), peer.install(ours.folder / "peer")
    if not times["FactoryOps"]:
        times["FactoryOps"].append(ours.land(work))
    seconds, repairs = peer.land(program, work, ours.fresh_remote(work), VERIFY)
    times["mergetrain"].append(seconds)
    print(f"mergetrain needed {repairs} repair commits")
    return [("FactoryOps", "mergetrain", 1 / 3)]


def _warmed(ours: Service, name: str, *, with_sql: bool = False) -> Colliding:
    work = Colliding(ours.folder / name, branches=BRANCHES, verify=VERIFY, with_sql=with_sql)
    # This only fills the install cache.
    ours.land(work, 1)
    return work
