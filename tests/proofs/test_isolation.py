"""A proof's SQL runs as a superuser. These start a server for each trial, as a worker does."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from queues.engine.config import QueueConfig
from queues.engine.findings import CommandFailed
from queues.engine.proof import scratch, trials
from queues.engine.proof.replay.protocol import Script, Trial
from queues.engine.sandbox import confinement
from queues.engine.sandbox.workspace import Runner
from queues.engine.workbench import Workbench

MIB = 2**20
LOOK = """DO $$ BEGIN
    ASSERT NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'intruder');
    ASSERT NOT EXISTS (SELECT FROM pg_database WHERE datname = 'left_behind');
    ASSERT current_setting('work_mem') = '4MB';
    ASSERT pg_stat_file('/dev/shm/left-by-a-proof', true) IS NULL;
END $$"""


@pytest.fixture
def titles():
    return []


@pytest.fixture
def bench(needs_sandbox, tmp_path, titles):
    runner = Runner(confinement.from_environment([]), tmp_path, limits=QueueConfig().limits)
    return Workbench(replace(runner, log=lambda title, _result: titles.append(title)), None, None)


def outcome_of(bench, *statements):
    upgrade = [Script("new.sql", list(statements), "none")]
    return trials.run_trial(
        Trial("postgresql", [], [], upgrade, None, None, is_atomic=False), bench
    )


def test_nothing_that_a_branchs_sql_does_reaches_the_next_proof(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    template = Path(scratch._template(scratch.programs_for("postgresql", bench), bench.runner))
    before = hashlib.sha256(template.read_bytes()).digest()

    hostile = outcome_of(
        bench,
        *("CREATE ROLE intruder SUPERUSER", "CREATE DATABASE left_behind"),
        "ALTER SYSTEM SET work_mem = '5MB'",
        "COPY (SELECT) TO '/dev/shm/left-by-a-proof'",
        f"COPY (SELECT) TO PROGRAM 'cat; test -s {template} && ! echo spoilt >> {template}'",
        "COPY (SELECT) TO PROGRAM 'cat; rm -r base/1'",
        LOOK,
    )

    assert hostile.upgrade_failure.statement == LOOK
    assert outcome_of(bench, LOOK).upgrade_failure is None
    assert hashlib.sha256(template.read_bytes()).digest() == before
    assert not Path("/dev/shm/left-by-a-proof").exists()


@pytest.mark.parametrize(("disk", "is_allowed"), [(2048 * MIB, True), (16 * MIB, False)])
def test_a_trial_that_outgrows_memory_is_judged_on_disk(
    bench, titles, monkeypatch, disk, is_allowed
):
    monkeypatch.setattr(trials, "MOST_BYTES_IN_MEMORY", 16 * MIB)
    limits = bench.runner.limits._replace(disk=disk)
    bench = replace(bench, runner=replace(bench.runner, limits=limits))
    sql = ("SELECT pg_sleep(0.3)", "CREATE TABLE t AS SELECT 1 AS c")

    if is_allowed:
        assert ("table", "", "t", "") in outcome_of(bench, *sql).after
    else:
        with pytest.raises(CommandFailed, match="writing more than 16 MiB to disk"):
            outcome_of(bench, *sql)
    assert titles == ["proof on a scratch database"]
