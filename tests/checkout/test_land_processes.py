"""`land` as real processes: many at once, interrupted and killed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.checkouts import Laptop, outcomes


@pytest.fixture
def start(tmp_path):
    started = []
    (tmp_path / "tmp").mkdir()

    def start(folder, *arguments, stderr=None):
        argv = [sys.executable, "-P", "-m", "factoryops", "land", "--json", *arguments]
        started.append(
            subprocess.Popen(
                argv,
                cwd=folder,
                env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
                # A shell's background job inherits it as ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def answer_of(process):
    return json.loads(process.communicate(timeout=300)[0])


def wait_until(is_true):
    deadline = time.monotonic() + 120
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Stall:
    """A shell command that hangs for as long as the test likes, the first time only."""

    def __init__(self, folder):
        self._file = folder / "stalled"
        note = f"echo $$ > {self._file}.new; mv {self._file}.new {self._file}"
        wait = f"while [ ! -e {self._file}.over ]; do sleep 0.1; done"
        self.command = f"[ -e {self._file} ] || {{ {note}; {wait}; }}"

    def reached(self):
        wait_until(self._file.exists)
        return psutil.Process(int(self._file.read_text()))

    def end(self):
        Path(f"{self._file}.over").touch()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_twelve_calls_at_once_give_the_tree_that_the_server_gives(world, tmp_path, start):
    shop = Laptop.shop(tmp_path / "shop", queue={"verify": ["test ! -e bad.txt"]})
    names = [shop.feature(f"table{number}") for number in range(9)]
    names += [shop.with_file("bad"), shop.repriced("cheap", 0), shop.repriced("dear", 9)]
    shop.git("push", "origin", "--all")
    folders = list(map(shop.worktree, names))

    calls = [start(folder, name) for name, folder in zip(names, folders, strict=True)]
    ended = {name: outcomes(answer_of(call))[0] for name, call in zip(names, calls, strict=True)}

    subjects = shop.git("log", "--first-parent", "--reverse", "--merges", "--format=%s")
    order = [subject.split("'")[1] for subject in subjects.split("\n")]
    assert sorted(order) == sorted(name for name in names if ended[name] == "landed")
    assert len(order) == 10
    order += [name for name in names if name not in order]
    assert world.outcomes(world.land(shop, *order)) == [ended[name] for name in order]
    assert shop.git("rev-parse", "main^{tree}", cwd=shop.remote) == shop.at("main^{tree}")
    assert shop.git("status", "--porcelain") == ""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_stopped_during_verify_it_leaves_what_had_passed(tmp_path, start, ending):
    stall = Stall(tmp_path)
    shop = Laptop.shop(tmp_path / "shop", queue={"verify": [f"[ ! -e b.txt ] || {stall.command}"]})
    names = [shop.with_file(name) for name in "abc"]
    call = start(shop.path, *names)
    command = stall.reached()

    os.killpg(call.pid, ending)

    if ending == signal.SIGINT:
        assert outcomes(answer_of(call)) == ["landed", *["cancelled: interrupted"] * 2]
    assert call.wait() == (130 if ending == signal.SIGINT else -ending)
    wait_until(lambda: has_ended(command))
    assert shop.git("branch", "--no-merged", "main").split() == ["b", "c"]
    assert shop.git("status", "--porcelain") == ""
    assert any((tmp_path / "tmp").iterdir()) == (ending == signal.SIGKILL)
    assert shop.land(*names) == ["landed"] * 3
    assert not any((tmp_path / "tmp").iterdir())


def test_a_slow_step_and_a_wait_for_the_turn_are_named_while_they_last(tmp_path, start):
    stall = Stall(tmp_path)
    shop = Laptop.shop(tmp_path / "shop", queue={"verify": [stall.command]})
    names = [shop.with_file(name) for name in "ab"]

    first = start(shop.path, names[0], stderr=subprocess.PIPE)
    assert any(b"s] a: verify: " in line for line in first.stderr)
    second = start(shop.path, names[1], stderr=subprocess.PIPE)
    assert any(b"s] Waiting for another" in line for line in second.stderr)
    stall.end()

    assert [outcomes(answer_of(call)) for call in (first, second)] == [["landed"]] * 2


def stalling_checkout(tmp_path):
    """git hangs as it writes z.txt into the checkout, with the other files written already."""
    stall, shop = Stall(tmp_path), Laptop.shop(tmp_path / "shop")
    with shop.local_branch("posts"):
        for path in ("a.txt", "notes.txt", "routes.py", "z.txt"):
            shop.write(path, "POSTS = 1\n")
        shop.remove("CHANGELOG.md")
    shop.write(".git/info/attributes", "z.txt filter=slow\n")
    shop.git("config", "filter.slow.smudge", f"{stall.command}; cat")
    return shop, stall


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_stopped_while_the_files_are_written_the_move_is_finished(tmp_path, start, ending):
    shop, stall = stalling_checkout(tmp_path)
    call = start(shop.path, "posts")
    git = next(one for one in stall.reached().parents() if one.name() == "git")

    os.killpg(call.pid, ending)
    stall.end()

    if ending == signal.SIGINT:
        assert outcomes(answer_of(call)) == ["landed"]
    wait_until(lambda: has_ended(git))
    assert shop.git("branch", "--no-merged", "main") == shop.git("status", "--porcelain") == ""


def test_with_git_killed_too_the_next_run_takes_back_its_files_but_no_later_edit(tmp_path, start):
    shop, stall = stalling_checkout(tmp_path)
    shop.with_file("other")
    before, call = shop.at(), start(shop.path, "posts")
    git = next(one for one in stall.reached().parents() if one.name() == "git")
    os.killpg(call.pid, signal.SIGKILL)
    call.wait()
    os.killpg(git.pid, signal.SIGKILL)
    assert (shop.at(), shop.read("routes.py")) == (before, "POSTS = 1\n")
    assert (shop.path / ".git/index.lock").exists()
    shop.write("notes.txt", "edited since\n")

    assert shop.land("other") == ["landed"]

    assert shop.git("status", "--porcelain") == "M notes.txt"
    assert shop.read("notes.txt") == "edited since\n"
