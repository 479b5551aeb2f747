"""A fleet under `work loop`, against `factoryops up`."""

import json
import subprocess
import sys
from collections import Counter

import psutil

from factoryops.home import Home
from factoryops.sdk import Api
from tests.support.stack import alive, eventually
from tests.support.work import contract

TASKS = [f"T-{number:02}" for number in range(1, 21)]
# T-03 is wrong until it is told so. Until the runner is killed, T-09 hangs in its work.
AGENT = """#!/bin/sh
set -e
task=$FACTORYOPS_TASK_ID
for needed in $(sed -n 's/^ *"\\(T-..\\) is there"$/\\1/p' "$FACTORYOPS_CONTRACT"); do
    grep -x good "src/$needed.txt"
    echo "$task" >>"$NOTES/built-on"
done
if [ "$task" = T-09 ] && [ ! -e "$NOTES/killed" ]; then
    touch "$NOTES/working"
    sleep 600
fi
if [ -n "$FACTORYOPS_FEEDBACK" ]; then
    cp "$FACTORYOPS_FEEDBACK" "$NOTES/feedback.json"
    echo good >"src/$task.txt"
else
    [ "$task" = T-03 ] && word=BAD || word=good
    echo $word >>"src/$task.txt"
    echo "$task.tmp" >>.dockerignore
fi
echo "$task" >>"$NOTES/done"
"""
# And T-10 hangs between its work and its submission.
PRE_PUSH = """#!/bin/sh
if grep -q T-10 && [ ! -e "$NOTES/killed" ]; then
    touch "$NOTES/pushing"
    sleep 600
fi
"""


def test_four_agents_land_20_items_through_a_rejection_and_a_kill_with_none_done_twice(
    stack, plain, tmp_path
):
    with plain.on_main():
        plain.write("src/start.txt", "")
        plain.write(".dockerignore", "*.log\n")
    plain.configure(queue={"verify": ["! grep -r BAD src"]})
    (notes := tmp_path / "notes").mkdir()
    for path, script in (
        (tmp_path / "agent", AGENT),
        (plain.path / ".git/hooks/pre-push", PRE_PUSH),
    ):
        path.write_text(script)
        path.chmod(0o755)
    argv = [sys.executable, "-P", "-m", "factoryops", "work", "loop", "--repo=plain", "--agents=4"]
    argv += ["--until-empty", "--json", "--", tmp_path / "agent"]

    with Api.of_stack(Home(stack.home)) as api:
        api.repositories.add("plain", str(plain.remote))
        for index, task in enumerate(TASKS):
            needs = [f"{TASKS[index - 5]} is there"] if index >= 5 else []
            scope = {"paths": [f"src/{task}.txt", ".dockerignore"]}
            document = contract(task, contracts={"consume": needs}, allowed_change_scope=scope)
            api.work_items.dispatch(api.work_items.import_contract("plain", document)["id"])
        token = api.tokens.create("fleet", "agent")["token"]
        variables = {"FACTORYOPS_URL": stack.url, "FACTORYOPS_TOKEN": token, "NOTES": str(notes)}
        launch = {"cwd": plain.path, "env": stack.environment | variables, "text": True}

        with subprocess.Popen(argv, stdout=subprocess.PIPE, **launch) as runner:
            try:
                eventually(
                    lambda: (notes / "working").exists() and (notes / "pushing").exists(), 300
                )
                # So that the other two agents are waiting for their entries.
                api.queues.pause("plain", reason="Hold still")
                eventually(
                    lambda: [e["state"] for e in api.entries.all(live=True)] == ["waiting"] * 2
                )
                started = psutil.Process(runner.pid).children(recursive=True)
            finally:
                runner.kill()
            before = runner.stdout.read()
        (notes / "killed").touch()
        api.queues.resume("plain")
        after = subprocess.run(argv, stdout=subprocess.PIPE, timeout=600, **launch)
        items, entries = api.work_items.page("plain")["results"], api.entries.all()

    assert (after.returncode, alive(started)) == (0, [])
    lines = [json.loads(line) for line in (before + after.stdout).splitlines()]
    assert sorted((line["task_id"], line["state"]) for line in lines) == [
        (t, "landed") for t in TASKS
    ]
    assert {
        item["task_id"]: item["failed_attempts"] for item in items if item["state"] == "landed"
    } == {task: int(task == "T-03") for task in TASKS}
    assert sorted((notes / "done").read_text().split()) == sorted([*TASKS, "T-03"])
    assert Counter(entry["state"] for entry in entries) == {"landed": 20, "rejected": 1}
    assert {plain.show(f"src/{task}.txt") for task in TASKS} == {b"good\n"}
    assert sorted(plain.show(".dockerignore").decode().split()) == [
        "*.log",
        *(f"{t}.tmp" for t in TASKS),
    ]
    assert set((notes / "built-on").read_text().split()) == set(TASKS[5:])
    feedback = json.loads((notes / "feedback.json").read_text())
    assert feedback["reason"]["code"] == "verify_failed"
    assert feedback["logs"][-1]["output"].strip() == "src/T-03.txt:BAD"
    assert (len(plain.git("worktree", "list").splitlines()), plain.git("branch")) == (1, "* main")
