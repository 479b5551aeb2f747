"""Have the replay program start a scratch database in the sandbox, for a trial or for a command."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from queues.engine.findings import Unavailable
from queues.engine.proof import binaries, scratch
from queues.engine.proof.replay.protocol import (
    HISTORY_FOLDER,
    OUTCOME_FILE,
    TRIAL_FILE,
    Failure,
    Outcome,
    Script,
    Trial,
)
from queues.engine.sandbox.confinement import Bubblewrap
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

MOST_BYTES_IN_MEMORY = 512 * 2**20


def lacks_server(engine: str, bench: Workbench) -> str | None:
    """Why no proof can be had on this machine. Without PostgreSQL, an entry waits instead."""
    if engine in ("mysql", "mariadb") and scratch.programs_for(engine, bench) is None:
        return f"This machine has no MariaDB or MySQL. {binaries.MARIADB_HINT}"
    return None


def is_stand_in(engine: str, bench: Workbench) -> bool:
    """Whether it is run on a server that only resembles it, and may not parse what it does."""
    programs = None if engine == "sqlite" else scratch.programs_for(engine, bench)
    return programs is not None and programs.product != engine


def scripts_at(tree: Tree, paths: Iterable[str | None]) -> list[Script]:
    """One for each of those files that the tree has."""
    contents = tree.read_followed(filter(None, paths)).items()
    return [Script(path, [sql.decode("utf-8-sig", errors="replace")]) for path, sql in contents]


def syntax_failure(
    engine: str, scripts: list[Script], bench: Workbench, *, has_placeholders: bool = False
) -> Failure | None:
    """The first statement that the database cannot parse. That needs none of the history."""
    if not scripts:
        return None
    trial = Trial(engine, [], [], scripts, None, None, is_parse_only=True)
    return run_trial(replace(trial, has_placeholders=has_placeholders), bench).upgrade_failure


def run_trial(trial: Trial, bench: Workbench, trees: tuple[Tree, Tree] | None = None) -> Outcome:
    """A project's own migrator needs the `trees` at which it starts and ends."""
    result, outcome = _in_memory(trial, bench) or _attempt(trial, bench, trees)
    hint = "Run `factoryops check` to see which SQL is at fault."
    if result.was_stopped:
        raise failure(result, what="The proof", code="migration_failed", hint=hint)
    outcome = outcome or Outcome(outage=f"It {result.ending}.\n{result.excerpt()}")
    if outcome.outage:
        raise scratch.outage(outcome.outage)
    for failed in (outcome.history_failure, outcome.upgrade_failure):
        if failed and failed.is_missing_feature:
            if scratch.switch_postgres(failed.error, bench):
                return run_trial(trial, bench, trees)
            raise Unavailable(
                f"This machine's {outcome.server} lacks something that the SQL needs: {failed}",
                scratch.extension_hint(failed.error),
            )
    return outcome


def run_with_database(
    workspace: Workspace,
    bench: Workbench,
    engine: str,
    preparation: Sequence[Script],
    command: str,
    title: str,
) -> Result:
    asked = {"engine": engine, "preparation": preparation, "command": command}
    while True:
        workspace.write(TRIAL_FILE, json.dumps(asked).encode())
        with scratch.replay_program("commands", bench, engine) as program:
            result = workspace.run(
                program.argv, title=f"{title}: {command}", programs=program.shown
            )
        if not result.ok and (outcome := _outcome_in(workspace)) and outcome.outage:
            raise scratch.outage(outcome.outage)
        if result.ok or not scratch.switch_postgres(result.output, bench):
            return result


def _in_memory(trial: Trial, bench: Workbench) -> tuple[Result, Outcome | None] | None:
    """PostgreSQL makes some 2,000 files, which on a disk is most of a small trial's time.

    Only the sandbox has memory for files that goes with it. None: the trial needs the disk.
    """
    runner, limits = bench.runner, bench.runner.limits
    is_confined = isinstance(runner.sandbox, Bubblewrap)
    if trial.engine != "postgresql" or trial.migrator or not (limits and is_confined):
        return None

    def log(title: str, result: Result) -> None:
        if not result.excess:
            runner.log(title, result)

    tight = limits._replace(memory=min(limits.memory, limits.disk, MOST_BYTES_IN_MEMORY))
    bench = replace(bench, runner=replace(runner, limits=tight, log=log))
    result, outcome = _attempt(trial, bench, None, in_memory=True)
    return None if result.excess else (result, outcome)


def _attempt(
    trial: Trial, bench: Workbench, trees: tuple[Tree, Tree] | None, *, in_memory: bool = False
) -> tuple[Result, Outcome | None]:
    with (
        _place_for(trial, bench, trees) as workspace,
        scratch.replay_program("trial", bench, trial.engine, in_memory=in_memory) as program,
    ):
        workspace.write(TRIAL_FILE, json.dumps(vars(trial)).encode())
        title = "proof on a scratch database"
        result = workspace.run(program.argv, title=title, programs=program.shown)
        return result, _outcome_in(workspace)


@contextmanager
def _place_for(
    trial: Trial, bench: Workbench, trees: tuple[Tree, Tree] | None
) -> Iterator[Workspace]:
    """Plain SQL sees nothing of the repository."""
    if trial.migrator is None or trees is None:
        with replace(bench.runner, env={}, network=False).workspace() as workspace:
            yield workspace
        return
    start, end = trees
    # With the network, a command that ignores DATABASE_URL could reach a real database.
    with replace(bench, runner=replace(bench.runner, network=False)).checkout(end) as workspace:
        landed = [p for p in start.files if p.startswith(f"{trial.migrator.folder}/")]
        for path, content in start.read_followed(landed).items():
            workspace.write(f"{HISTORY_FOLDER}/{path}", content)
        yield workspace


def _outcome_in(workspace: Workspace) -> Outcome | None:
    try:
        return _outcome_reader().validate_json(workspace.read(OUTCOME_FILE) or b"")
    except ValidationError:
        return None


@cache
def _outcome_reader() -> TypeAdapter[Outcome]:
    """Made on first use, since `check --static` imports this module and runs no trial."""
    return TypeAdapter(Outcome)
