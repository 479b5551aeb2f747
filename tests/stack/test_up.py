import json
import os
import re
import signal
import socket
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.projects import run_cli
from tests.support.stack import alive, eventually


def log_in(stack, password):
    with httpx.Client(base_url=stack.url, trust_env=False) as browser:
        browser.get("/admin/login/")
        form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], "username": "admin"}
        browser.post("/admin/login/", data={**form, "password": password})
        assert browser.get("/static/accounts/admin.css").is_success
        return browser.get("/admin/").is_success


def test_a_first_start_a_second_start_and_a_stop_that_lets_work_finish(new_stack, plain):
    stack = new_stack
    password = re.search(r"with the password (\S+)", stack.said)[1]
    assert log_in(stack, password)
    assert (stack.home / "secrets.json").stat().st_mode & 0o077 == 0
    # Asked of each process: the machine's list names only one holder of a shared socket.
    sockets = []
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
    listening = [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN]
    assert set(listening) == {"127.0.0.1"}

    second = stack.cli("up", "--port=0")
    assert (second.returncode, stack.url in second.stderr) == (2, True)
    checks = {check["name"]: check["status"] for check in stack.json("doctor")["checks"]}
    assert (checks["server"], checks["postgres"]) == ("ok", "ok")

    plain.configure(queue={"verify": ["sleep 3.25"]})
    stack.json("repo", "add", "plain", plain.remote)
    stack.json("submit", plain.file_branch("docs"))
    eventually(lambda: [p for p in alive(stack.processes(), "sleep") if "3.25" in p.cmdline()])
    processes, socket_folder = stack.processes(), Path(stack.facts["socket_folder"])
    assert stack.stop() == 0
    assert (alive(processes), socket_folder.exists()) == ([], False)
    assert "No server is running" in stack.cli("status").stderr

    stack.start()
    assert (password in stack.said, "Backed up" in stack.said) == (False, False)
    assert log_in(stack, password)
    assert stack.json("status", 1, "--wait")["state"] == "landed"
    assert stack.json("report")["verifications"] == 1
    logged = [json.loads(line) for line in (stack.home / "logs/web.log").read_text().splitlines()]
    assert {("GET /admin/", "admin")} < {(line["message"], line.get("actor")) for line in logged}


def test_every_child_that_dies_is_started_again(stack, plain):
    stack.json("repo", "add", "plain", plain.remote)
    before = stack.facts["children"]
    assert set(before) == {"postgres", "web", "control", "staging", "verifying", "beat"}

    # As on a full disk, it cannot write down the new ones at first.
    (in_the_way := stack.home / "stack.partial").mkdir()
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: stack.said.count("was started again") >= len(before))
    assert stack.facts["children"] == before
    in_the_way.rmdir()
    eventually(lambda: len({*stack.facts["children"].values()} - {*before.values()}) == len(before))
    eventually(stack.is_healthy)

    assert stack.json("submit", plain.file_branch("docs"), "--wait")["state"] == "landed"


def test_children_outlive_the_process_that_forked_them_and_are_still_started_again(stack):
    before = stack.facts["children"]
    children = [psutil.Process(before[name]) for name in ("web", "staging")]

    children[0].parent().kill()
    os.kill(before["beat"], signal.SIGKILL)
    eventually(lambda: stack.facts["children"].get("beat", before["beat"]) != before["beat"])

    assert (alive(children), stack.is_healthy()) == (children, True)
    assert (stack.stop(), alive(children)) == (0, [])


def test_a_setting_that_cannot_be_read_is_a_clear_error(unstarted_stack, prepared_home):
    stack = unstarted_stack.from_home(prepared_home)

    done = stack.cli("up", "--port=0", FACTORYOPS_MAX_ATTEMPTS="many")

    assert (done.returncode, "FACTORYOPS_MAX_ATTEMPTS" in done.stderr) == (2, True)


def test_after_kill_9_nothing_is_left_and_a_new_start_finishes_the_work(stack, plain):
    plain.configure(queue={"verify": ["sleep 4.25"]})
    stack.json("repo", "add", "plain", plain.remote)
    entry = stack.json("submit", plain.file_branch("docs"))["id"]
    eventually(lambda: alive(stack.processes(), named="sleep"))
    processes = stack.processes()

    os.kill(stack.facts["children"]["verifying"], signal.SIGKILL)
    stack.process.kill()
    stack.process.wait()
    eventually(lambda: not alive(processes))
    stack.start()

    assert stack.json("status", entry, "--wait", "--timeout=120")["state"] == "landed"
    assert "docs.txt" in plain.files()


def test_a_port_that_is_taken_is_a_clear_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_cli(
            "up", "--port", taken.getsockname()[1], env={"FACTORYOPS_HOME": str(tmp_path)}
        )

    assert (done.returncode, "--port" in done.stderr) == (2, True)


def test_the_command_line_from_token_to_report(stack, plain):
    plain.configure(queue={"verify": ["! cat bad.txt"]})
    assert stack.cli("repo", "add", "plain", plain.remote).returncode == 0
    token = stack.json("token", "create", "bot", "--role=agent", "--repo=plain")
    remote = {
        "FACTORYOPS_URL": stack.url,
        "FACTORYOPS_TOKEN": token["token"],
        "FACTORYOPS_HOME": "/none",
    }
    plain.file_branch("bad", content="[red]boom[/red]\x1b]0;title\x07")

    good = stack.cli("submit", plain.file_branch("docs"), "--repo=plain", "--wait", **remote)
    bad = stack.cli("submit", "bad", "--wait", **remote)
    unknown = stack.cli("submit", "--json", "--", "--force", **remote)

    assert [done.returncode for done in (good, bad, unknown)] == [0, 1, 2]
    assert ("[red]boom[/red]" in bad.stdout, "\x1b" in bad.stdout) == (True, False)
    assert json.loads(unknown.stdout)["error"]["code"] == "invalid_branch"
    assert "boom" in stack.cli("logs", 2, **remote).stdout
    assert stack.cli("pause", "--reason=Freeze", **remote).returncode == 2
    assert stack.cli("pause", "--reason=Freeze").returncode == 0
    assert stack.cli("retry", 2, "--wait", "--timeout=0", **remote).returncode == 2
    assert "Freeze" in stack.cli("status", **remote).stdout
    assert stack.json("cancel", 3, **remote)["state"] == "cancelled"
    assert "running" in stack.cli("resume").stdout
    assert "1 landed, 1 rejected" in stack.cli("report", **remote).stdout
    stack.json("token", "revoke", token["id"])
    assert "revoked" in stack.cli("token", "list").stdout
    assert "revoked" in stack.cli("status", **remote).stderr
