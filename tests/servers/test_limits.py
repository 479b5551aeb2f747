import shlex

import pytest

from queues.engine.config import ConfigError, Limits, parse_config
from queues.engine.sandbox import confinement, enforcement, limits
from queues.engine.sandbox.workspace import Runner

MIB = 2**20
SMALL = Limits(memory=64 * MIB, disk=8 * MIB, processes=32)
# Each stays within what a machine can spare, in case that nothing stops it.
HOLD_MEMORY = "{ head -c 100M /dev/zero; sleep 30; } | tail -c 100M"
FROM_A_THREAD = (
    f"import os, threading; threading.Thread(target=os.system, args=[{HOLD_MEMORY!r}]).start()"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_COUNT_EVERY_SECONDS", 0)
    runner = Runner(confinement.from_environment([]), tmp_path, timeout=25, limits=SMALL)
    with runner.workspace() as workspace:
        yield lambda line: workspace.shell(line, title="verify")


@pytest.mark.parametrize(
    ("line", "key"),
    [
        (HOLD_MEMORY, "memory"),
        # No one process is too large, and each has left its parent.
        (
            f"for n in 1 2 3 4; do (setsid sh -c '{HOLD_MEMORY.replace('100', '25')}' &); done",
            "memory",
        ),
        ("head -c 100M /dev/zero >/dev/shm/file", "memory"),
        ("head -c 100M /dev/zero >/file", "memory"),
        ("for n in 1 2 3; do mkdir $n; head -c 4M /dev/zero >$n/file; done", "disk"),
        ("exec 3>$TMPDIR/file; rm $TMPDIR/file; head -c 12M /dev/zero >&3", "disk"),
        ("seq 2500 | xargs touch", "disk"),
        ("for n in $(seq 40); do sleep 30 & done", "processes"),
        # Its parent is a thread other than the first.
        (f"python3 -c {shlex.quote(FROM_A_THREAD)}", "memory"),
    ],
)
def test_a_command_is_stopped_beyond_a_limit(needs_sandbox, run, line, key):
    result = run(f"{line}; sleep 30")

    assert (result.excess.key, result.code_or("failed")) == (key, "limit_exceeded")
    assert (result.ok, result.timed_out) == (False, False)


def test_what_is_shared_reserved_or_was_there_before_does_not_count(needs_sandbox, run):
    forking = (
        "import mmap, os, time; kept = b'x' * 30_000_000; unused = mmap.mmap(-1, 2**30); "
        "os.fork(); os.fork(); time.sleep(1)"
    )
    lines = (
        "head -c 6M /dev/zero >first",
        "sleep 0.1",
        "head -c 6M /dev/zero >second; ln second same; truncate -s 1G sparse; sleep 0.6",
        f"python3 -c {shlex.quote(forking)}",
        "test $(cat /proc/self/oom_score_adj) = 1000",
    )

    assert [run(line).ending for line in lines] == ["exited with status 0"] * len(lines)


def test_the_entry_is_rejected_only_if_its_base_stays_within_the_limit(world, plain):
    plain.configure(queue={"verify": ["sh test.sh"], "memory": "64 MiB"})
    with plain.on_main():
        plain.write("test.sh", "true\n")
    greedy = plain.file_branch("greedy", "test.sh", HOLD_MEMORY)
    modest, later = plain.file_branch("modest"), plain.file_branch("later")

    status, local = plain.cli_json("land", greedy)
    rejected, landed = world.land(plain, greedy, modest)
    with plain.on_main():
        plain.write("test.sh", HOLD_MEMORY)
    (excused,) = world.land(plain, later)

    assert (status, local["results"][0]["reason"]["code"]) == (1, "limit_exceeded")
    assert world.outcomes([rejected, landed]) == ["rejected: limit_exceeded", "landed"]
    assert "using more than 64 MiB of memory" in rejected["reason"]["message"]
    assert (excused["reason"]["code"], excused["state"] != "rejected") == ("unavailable", True)
    assert "Raise `memory`" in excused["reason"]["hint"]
    checks = world.admin.post("repositories/plain/doctor/").json()["checks"]
    (verify,) = (check for check in checks if check["name"] == "verify")
    assert (verify["status"], verify["hint"][:14]) == ("error", "Raise `memory`")

    # An entry keeps its place for two more tries.
    world.pass_time()
    world.pass_time()
    raised = '[queue]\nverify = ["head -c 100M /dev/zero | tail -c 100M | wc"]\nmemory = "1GiB"\n'
    world.land(plain, plain.file_branch("raise", ".factoryops.toml", raised), by=world.admin)
    world.pass_time()
    assert world.outcome(excused["id"]) == "landed"


def test_doctor_says_what_this_machine_cannot_enforce(tmp_path):
    def said(limits, is_confined=True):
        checks = enforcement.examine(limits, tmp_path / "new/home", is_confined=is_confined)
        return [(check.status, check.detail.split(" of ")[0][:15]) for check in checks]

    assert said(SMALL) == [("ok", "A command is st")]
    assert said(SMALL, is_confined=False) == [("warning", "With no sandbox")]
    assert said(Limits(2**60, 2**60, 32)) == [("warning", "`memory`"), ("warning", "`disk`")]


def test_sizes_are_read_as_people_write_them():
    def memory(value):
        return parse_config(f"[queue]\nmemory = {value}".encode()).queue.limits.memory

    written = ('"4GiB"', '" 4 gib"', '"4G"', '"4Gi"', '"4096MiB"', '"4GB"', '"0.5GiB"')
    assert list(map(memory, written)) == [*[4 * 2**30] * 5, 4 * 10**9, 2**29]
    for wrong in ("4", '"4"', '"0GiB"', '"-1GiB"', '"1,5GiB"', '"lots"', "true"):
        with pytest.raises(ConfigError, match=r"`queue\.memory` is .*such as"):
            memory(wrong)
