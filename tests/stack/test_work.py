"""Work items through gunicorn, with the database roles that `up` makes."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from tests.support.stack import alive, eventually
from tests.support.work import contract

FACTORYOPS = f"'{sys.executable}' -P -m factoryops"


def test_64_racing_clients_get_one_intent_one_lease_and_64_numbers(stack, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    stack.json("repo", "add", "plain", plain.remote)
    token = stack.json("token", "create", "lead", "--role=dispatcher")["token"]
    start = threading.Barrier(64)

    with httpx.Client(base_url=f"{stack.url}/api/v1/", trust_env=False, timeout=300) as http:
        http.headers["Authorization"] = f"Bearer {token}"

        def race(route, **body):
            def send(number):
                start.wait()
                return http.post(
                    route, json=body, headers={"Idempotency-Key": f"{route}{body}{number}"}
                )

            with ThreadPoolExecutor(64) as pool:
                answers = list(pool.map(send, range(64)))
            return sorted(answer.status_code for answer in answers), [a.json() for a in answers]

        assert race("work-items/", repository="plain", contract=contract())[0] == [200] * 63 + [201]
        statuses, intents = race("work-items/1/dispatch/")
        assert (statuses, len({intent["id"] for intent in intents})) == ([200] * 63 + [201], 1)
        assert race("work-items/1/claim/")[0] == [200] + [409] * 63
        wanted = {"repository": "plain", "namespace": "migrations"}
        assert race("reservations/", **wanted, type="hold")[0] == [201] + [409] * 63
        _, numbers = race("reservations/", **wanted, type="number")
        assert sorted(int(one["value"]) for one in numbers) == list(range(2, 66))

    assert "provisional number 066" in stack.cli("reserve", "number", "migrations").stdout
    assert "hold" in stack.cli("reserve", "list").stdout
    assert stack.json("reserve", "release", 1)["state"] == "released"


def test_work_run_keeps_the_lease_alive_and_stops_the_command_when_it_is_lost(
    stack, plain, tmp_path
):
    stack.json("repo", "add", "plain", plain.remote)
    plain.file_branch("docs")
    for task in ("LANDS", "FAILS", "LOST"):
        (tmp_path / "task.json").write_bytes(json.dumps(contract(task)).encode("utf-16"))
        assert (
            stack.json("work", "import", tmp_path / "task.json", "--dispatch")["state"] == "ready"
        )

    work = (
        f'grep LANDS "$FACTORYOPS_CONTRACT" && sleep 7 && {FACTORYOPS} work callback --sequence=1 '
        f"--kind=half && {FACTORYOPS} submit docs --wait && sleep 3"
    )
    landed = stack.cli("work", "run", "--ttl=6", "--", "sh", "-c", work)
    failed = stack.cli("work", "run", "--", "sh", "-c", "exit 7")
    argv = [sys.executable, "-P", "-m", "factoryops", "work", "run", "--item=LOST", "--ttl=6"]
    with subprocess.Popen(
        [*argv, "--", "sh", "-c", "setsid sleep 600 & sleep 600"], env=stack.environment
    ) as lost:
        eventually(lambda: len(psutil.Process(lost.pid).children(recursive=True)) >= 3)
        started = psutil.Process(lost.pid).children(recursive=True)
        stack.json("work", "cancel", "LOST")

    assert (landed.returncode, failed.returncode, lost.returncode) == (0, 7, 1), landed.stderr
    assert alive(started) == []
    items = {item["task_id"]: item for item in stack.json("work", "list")["results"]}
    assert [items[task]["state"] for task in ("LANDS", "FAILS", "LOST")] == [
        "landed",
        "ready",
        "cancelled",
    ]
    assert "status 7" in stack.cli("work", "show", "FAILS").stdout

    with subprocess.Popen([*argv[:-2], "--", "sleep", "600"], env=stack.environment) as killed:
        eventually(lambda: len(psutil.Process(killed.pid).children()) == 2)
        started = psutil.Process(killed.pid).children()
        killed.kill()
    eventually(lambda: not alive(started))
