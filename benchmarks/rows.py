"""A proof with generated rows against one on empty tables, on a schema of 100 tables."""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import typer

from benchmarks.histories import summary
from queues.engine.config import QueueConfig
from queues.engine.proof.replay.protocol import Script, Trial
from queues.engine.proof.trials import run_trial
from queues.engine.sandbox import confinement
from queues.engine.sandbox.installing import CachedInstaller, SetupPlan
from queues.engine.sandbox.workspace import Runner
from queues.engine.workbench import Workbench

TABLES = 100
MOST_RATIO = 1.25
_COLUMNS = (
    "id integer PRIMARY KEY, name varchar(80) NOT NULL UNIQUE, note text, amount numeric(12, 2), "
    "made date NOT NULL, size integer CHECK (size > 0), parent integer"
)


def trial_on(engine: str) -> Trial:
    """The tables form a tree. The change alters two of its leaves, which have seven ancestors."""
    history = []
    for at in range(TABLES):
        key = f"FOREIGN KEY (parent) REFERENCES t{at // 3} (id)"
        history.append(Script(f"{at}.sql", [f"CREATE TABLE t{at} ({_COLUMNS}, {key});"]))
    change = "ALTER TABLE t99 ADD tenant integer NOT NULL DEFAULT 0; CREATE INDEX i ON t60 (made);"
    return Trial(engine, [], history, [Script("new.sql", [change])], None, None, is_atomic=False)


def ratio_on(engine: str, bench: Workbench, rounds: int) -> float:
    empty = replace(trial_on(engine), watches_locks=True)
    sides = {"empty": empty, "rows": replace(empty, with_rows=True)}
    outcome = run_trial(sides["rows"], bench)
    if not outcome.rows or len(outcome.rows.filled) != 2 or outcome.rows.failure:
        raise RuntimeError(f"the run on rows went wrong: {outcome.rows}")
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, trial in sides.items():
            began = time.perf_counter()
            run_trial(trial, bench)
            seconds[name].append(time.perf_counter() - began)
    ratio = statistics.median(seconds["rows"]) / statistics.median(seconds["empty"])
    print(outcome.server)
    for name, taken in seconds.items():
        print(f"  {name:5} {summary(taken)}")
    print(f"  ratio {ratio:6.2f} (at most {MOST_RATIO})")
    return ratio


def main(rounds: int = 7, engines: str = "postgresql,sqlite,mysql") -> None:
    with tempfile.TemporaryDirectory() as root:
        runner = Runner(confinement.from_environment([]), Path(root), limits=QueueConfig().limits)
        bench = Workbench(runner, CachedInstaller(Path(root)), SetupPlan("", []))
        ratios = [ratio_on(engine, bench, rounds) for engine in engines.split(",")]
    raise typer.Exit(int(max(ratios) > MOST_RATIO))


if __name__ == "__main__":
    typer.run(main)
