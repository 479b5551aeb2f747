"""`work loop` as a process, against the real API, with the queue's tasks run by hand."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.support.projects import Project, run_cli
from tests.support.stack import alive, eventually
from tests.support.world import Caller

FACTORYOPS = f"'{sys.executable}' -P -m factoryops"
# Each run leaves its feedback, or `null`, as a line in a file named after the item.
PREAMBLE = """#!/bin/sh
set -e
runs="$NOTES/$FACTORYOPS_WORK_ITEM"
told=$(cat "${FACTORYOPS_FEEDBACK:-/dev/null}" | tr -d '\\n')
printf '%s\\n' "${told:-null}" >>"$runs"
try=$(($(wc -l <"$runs")))
"""


class Loop:
    def __init__(self, desk, folder, url, cleanup):
        self.desk, self.project, self.folder, self.cleanup = desk, desk.project, folder, cleanup
        self.variables = {"FACTORYOPS_URL": url, "FACTORYOPS_TOKEN": desk.world.agent.secret}
        # As under another loop, whose feedback is none of this one's.
        self.variables |= {"NOTES": str(folder), "FACTORYOPS_FEEDBACK": "/elsewhere.json"}

    def start(self, script, *options):
        (agent := self.folder / "an agent").write_text(PREAMBLE + script)
        agent.chmod(0o755)
        argv = [sys.executable, "-P", "-m", "factoryops", "work", "loop", *options, "--"]
        self.process = subprocess.Popen(
            [*argv, os.path.relpath(agent, self.project.path)],
            cwd=self.project.path,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.cleanup.enter_context(self.process)
        self.cleanup.callback(self.process.kill)

    def until(self, condition):
        eventually(lambda: self.desk.world.settle() or condition())

    def finish(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode, self.process.stdout.read().splitlines()

    def run(self, script, *options):
        self.start(script, "--until-empty", *options)
        return self.finish()

    def feedback(self, item):
        runs = self.folder / str(item)
        return [json.loads(line) for line in runs.read_text().splitlines()] if runs.exists() else []

    def codes(self, item):
        return [told and told["reason"]["code"] for told in self.feedback(item)]

    def await_sleeper(self):
        def found():
            below = psutil.Process(self.process.pid).children(recursive=True)
            return alive(below, named="sleep") and below

        return eventually(found)


@pytest.fixture
def loop(desk, tmp_path, live_server):
    with ExitStack() as cleanup:
        yield Loop(desk, tmp_path, live_server.url, cleanup)


def test_each_kind_of_failure_goes_back_to_the_command_in_the_same_worktree(loop, desk, plain):
    (hook := plain.path / ".git/hooks/pre-push").write_text("#!/bin/sh\n! grep SECRET src/*\n")
    hook.chmod(0o755)
    plain.write("mine.txt", "uncommitted")
    plain.git("remote", "set-url", "origin", os.path.relpath(plain.remote, plain.path))
    item = desk.ready("#7/../x", intent="Add it", allowed_change_scope={"paths": ["src"]})
    script = """case $try in
        1) ;;
        2) mkdir src; echo SECRET >src/a.txt; seq 5000; echo "It broke" >&2; exit 3 ;;
        3) echo stray >notes.txt ;;
        4) eval "$(grep -o -m1 'git restore[^`]*' "$FACTORYOPS_FEEDBACK")" ;;
        5) echo fine >src/a.txt ;;
    esac"""

    status, lines = loop.run(script, "--tries=5")

    assert (status, lines) == (0, [f"#7/../x landed as {plain.tip()[:10]}."])
    assert loop.codes(item) == [
        *(None, "nothing_to_land", "command_failed", "out_of_scope", "push_refused")
    ]
    (log,) = loop.feedback(item)[2]["logs"]
    assert (len(log["output"]), log["output"][-14:]) == (4000, "5000\nIt broke\n")
    assert (plain.files(), plain.show("src/a.txt")) == (["notes.txt", "src/a.txt"], b"fine\n")
    assert (
        plain.git("log", "-1", "--format=%s", plain.tip(f"work-item/{item}-7-x"))
        == "#7/../x: Add it"
    )
    assert plain.git("status", "--porcelain") == "?? mine.txt"


def test_an_item_is_blocked_after_its_tries_and_has_them_all_again_once_reopened(loop, desk, plain):
    plain.configure(queue={"verify": ["! grep BAD *.txt"]})
    rejected, failing, after = desk.ready("REJECTED"), desk.ready("FAILING"), desk.ready("AFTER")
    script = """case $FACTORYOPS_TASK_ID-$try in
        REJECTED-[12]) echo BAD $try >>work.txt ;;
        REJECTED-3) git mv work.txt work.md ;;
        FAILING-*) exit 9 ;;
        *) echo fine >after.txt ;;
    esac"""

    status, lines = loop.run(script, "--tries=2", "--json")

    told = {line["work_item"]: line for line in map(json.loads, lines)}
    assert (status, len(lines), told[after]["landed_sha"]) == (1, 3, plain.tip())
    for item, why in ((rejected, "work.txt:BAD 2"), (failing, "status 9")):
        assert (desk.state(item), len(loop.feedback(item))) == ("blocked", 2)
        assert told[item]["reason"]["message"].startswith("2 attempts have failed.")
        assert why in told[item]["reason"]["message"]
    desk.act(rejected, "reopen", desk.lead)
    assert loop.run(script, "--tries=2")[0] == 0
    assert plain.show("work.md") == b"BAD 1\nBAD 2\n"


def test_a_lost_race_is_mended_by_a_merge_that_the_command_need_not_commit(loop, desk, plain):
    item = desk.ready()
    script = """case $try in
        1) echo mine >notes.txt; until [ -e "$NOTES/moved" ]; do sleep 0.1; done ;;
        2) git merge origin/main || true ;;
        3) echo both >notes.txt ;;
    esac"""
    loop.start(script, "--until-empty", "--tries=2")
    eventually(lambda: loop.feedback(item))
    plain.git("switch", "--detach")
    plain.write("notes.txt", "theirs\n")
    plain.git("push", str(plain.remote), f"{plain.commit()}:refs/heads/main")
    (loop.folder / "moved").touch()

    assert loop.finish()[0] == 0
    assert loop.codes(item) == [None, "conflict", "conflict"]
    assert any(finding.get("hunks") for finding in loop.feedback(item)[1]["findings"])
    assert "markers" in loop.feedback(item)[2]["reason"]["message"]
    assert plain.show("notes.txt") == b"both\n"


def test_it_goes_on_from_anothers_branch_but_from_the_target_after_a_revert(
    loop, desk, world, plain
):
    undone = desk.ready("UNDONE")
    landed = desk.land(undone, plain.file_branch("first"))
    world.admin.post(f"entries/{landed['id']}/revert/", reason="It broke")
    world.settle()
    begun, other = desk.ready("BEGUN"), Caller("other", "agent")
    left = {"fence": desk.claim(begun, other), "branch": plain.file_branch("half")}
    desk.act(begun, "release", other, **left)

    status, _ = loop.run('[ ! -e first.txt ]; ls >"$FACTORYOPS_TASK_ID"')

    assert (status, loop.codes(undone), loop.codes(begun)) == (0, ["reverted"], [None])
    assert b"half.txt" in plain.show("BEGUN")
    assert plain.files() == ["BEGUN", "UNDONE", "half.txt", "notes.txt"]


def test_a_command_may_end_the_lease_itself(loop, desk, plain):
    stuck = desk.ready("STUCK", terminal_gap_states=["SPEC_GAP"])
    shy, eager = desk.ready("SHY"), desk.ready("EAGER")
    script = f"""case $FACTORYOPS_TASK_ID in
        STUCK) {FACTORYOPS} work block --state SPEC_GAP --detail "Which tax?" ;;
        SHY) {FACTORYOPS} work release ;;
        EAGER) touch e; git add e; git commit -m E; git push origin HEAD:refs/heads/e
            {FACTORYOPS} submit e ;;
    esac"""

    status, lines = loop.run(script, "--tries=1")

    assert (status, lines[0]) == (1, "STUCK is blocked. SPEC_GAP: Which tax?")
    assert lines[1].startswith("SHY is blocked. too_many_attempts")
    assert lines[2:] == [f"EAGER landed as {plain.tip()[:10]}."]
    assert [len(loop.feedback(item)) for item in (stuck, shy, eager)] == [1, 1, 1]


def test_a_lost_lease_stops_its_command_and_nothing_is_pushed(loop, desk, plain):
    item = desk.ready()
    loop.start("touch work.txt; trap 'exit 0' TERM; sleep 600 & wait", "--until-empty", "--ttl=9")
    started = loop.await_sleeper()

    desk.act(item, "cancel", desk.lead, reason="Not needed")

    assert loop.finish() == (0, ["T-1 is cancelled. cancelled: Cancelled by lead: Not needed"])
    assert (alive(started), plain.git("branch", cwd=plain.remote)) == ([], "* main")


def test_ctrl_c_hands_the_item_back_unfailed_and_the_work_so_far_is_kept(loop, desk, plain):
    item = desk.ready()
    script = "echo $try >>work.txt; [ $try = 2 ] || sleep 600"
    loop.start(script)
    started = loop.await_sleeper()

    loop.process.send_signal(signal.SIGINT)

    assert (loop.finish(), alive(started)) == ((130, []), [])
    assert (desk.state(item), desk.show(item)["failed_attempts"]) == ("ready", 0)
    assert loop.run(script)[0] == 0
    assert plain.show("work.txt") == b"1\n2\n"


def test_finished_work_is_not_done_again_even_if_its_lease_has_expired(loop, desk, plain):
    (hook := plain.path / ".git/hooks/pre-push").write_text("#!/bin/sh\nsleep 600\n")
    hook.chmod(0o755)
    item = desk.ready()
    loop.start("echo $try >>work.txt")
    loop.await_sleeper()
    loop.process.kill()
    hook.unlink()
    desk.expire(item)

    assert loop.run("echo $try >>work.txt", "--tries=1")[0] == 0
    assert plain.show("work.txt") == b"1\n"


def test_an_entry_that_awaits_approval_keeps_no_agent_idle(loop, desk, world, plain):
    guarded, _ = desk.ready("CODEOWNERS"), desk.ready("other.txt")
    loop.start('echo "# $try" >"$FACTORYOPS_TASK_ID"', "--until-empty")

    loop.until(lambda: "other.txt" in plain.files())
    (entry,) = world.admin.get("entries/", work_item=guarded).json()["results"]
    world.admin.post(f"entries/{entry['id']}/approve/")

    status, lines = loop.finish()
    assert (status, sorted(line.split()[0] for line in lines)) == (0, ["CODEOWNERS", "other.txt"])


def test_a_command_that_always_fails_does_not_block_the_whole_backlog(loop, desk):
    items = [desk.ready(f"T-{number}") for number in range(6)]

    status, _ = loop.run("rm .git", "--tries=1")

    assert (status, list(map(desk.state, items))) == (2, ["blocked"] * 5 + ["ready"])
    assert "no git worktree any more" in desk.show(items[0])["reason"]["message"]


def test_nothing_is_claimed_from_a_wrong_checkout_or_with_wrong_options(loop, desk, tmp_path):
    item, other = desk.ready(), Project(tmp_path / "other")
    other.push("Another project")

    for cwd, arguments, said in (
        (other.path, ["true"], "This is no checkout of plain"),
        (loop.project.path, ["--remote=upstream", "true"], "has no remote 'upstream'"),
        (loop.project.path, ["--target=next", "true"], "has no target 'next'"),
        (loop.project.path, ["./missing"], "There is no program './missing'"),
    ):
        done = run_cli("work", "loop", "--until-empty", *arguments, cwd=cwd, env=loop.variables)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert desk.lead.get(f"work-items/{item}/leases/").json()["results"] == []
