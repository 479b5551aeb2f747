"""The commands that need a server, run in this process against the real API."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from factoryops.cli.app import app
from tests.support.stack import eventually
from tests.support.work import contract


@pytest.fixture
def run(world, plain, live_server, monkeypatch):
    world.register(plain)
    monkeypatch.setenv("FACTORYOPS_URL", live_server.url)
    monkeypatch.setenv("FACTORYOPS_TOKEN", world.admin.secret)

    def run(line, status=0, stdin=None):
        done = CliRunner().invoke(app, shlex.split(line), stdin, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return " ".join(done.output.split())

    return run


def test_entries_queues_and_reservations(run, world, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    assert "paused by admin: Freeze" in run("pause --reason Freeze")
    entry = json.loads(run(f"submit {plain.file_branch('docs')} --json"))["id"]
    assert "(docs)" in run(f"prioritize {entry} --priority 2")
    assert "Freeze" in run("status --repo plain")
    assert "Did you mean 'plain'?" in run("status --repo plian", status=2)
    assert "cancelled" in run(f"cancel {entry}")
    assert run("resume") == "plain main is running."
    again = json.loads(run(f"retry {entry} --json"))["id"]
    world.settle()
    assert "It is on main as" in run(f"status {again} --wait")
    assert "plain: 1 landed, 0 rejected, 0 renumbered" in run("report")
    assert '"action": "entry.landed"' in run(f"events --subject entry:{again}")

    number = json.loads(run("reserve number migrations --json"))["id"]
    assert "number 002 in migrations, lasts until" in run(f"reserve renew {number}")
    assert "migrations number 002 active admin" in run("reserve list")
    assert run(f"reserve release {number}").endswith("is released.")


def test_who_commits(run):
    assert "by FactoryOps <factoryops@localhost>, and not signed" in run("repo identity plain")
    assert "by Q <q@example.com>" in run("repo identity plain 'Q <q@example.com>'")
    assert "could not be signed" in run("repo identity plain --signing-key /none", status=2)
    assert "by Q <q@example.com>" in run("repo identity plain --signing-key ''")


def test_timed_pauses_and_reverts(run, world, plain, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    said = run("pause --reason Later --from 'tomorrow 23:00' --until 1h --weekly")
    assert "will be paused by admin: Later" in said
    assert "00:00 Asia/Tokyo, and every week" in said
    assert "It could be" in run("pause --reason Soon --until 1/2/2030", status=2)
    pause = said.partition("(pause ")[2].partition(",")[0]
    assert run(f"resume --pause {pause} --remove") == "plain main is running."

    with plain.branch("both"):
        plain.write("migrations/001_start.sql", "")
        plain.write("code.txt", "")
    (landed,) = world.land(plain, "both")
    said = run(f"revert {landed['id']} --reason Broken")
    assert "never removed, so these stay: migrations/001_start.sql." in said
    assert json.loads(run(f"status {landed['id']} --json"))["reverted_by"] == landed["id"] + 1


def test_work_items(run, tmp_path):
    (file := tmp_path / "task.json").write_text(json.dumps(contract("T-1")))
    assert "It is not dispatched" in run(f"work import {file}")
    assert "is dispatched" in run("""work dispatch T-1 --key k --payload '{"a": 1}'""")
    lease = json.loads(run("work claim --json"))
    own = f"T-1 --fence {lease['fence']}"
    assert lease["payload"] == {"a": 1}
    assert "Leased to admin" in run("work show T-1")
    assert run(f"work renew {own}").startswith("Renewed:")
    assert run(f"work callback {own} --sequence 1 --kind half") == "Callback 1 is recorded."
    assert run(f"work release {own}") == "T-1 is ready."
    assert run("work cancel T-1") == "T-1 is cancelled."
    assert "T-1 cancelled" in run("work list --state cancelled")


def test_administration(run):
    utf16 = "s3cret-value\r\n".encode("utf-16")
    assert run("secret set NPM --secret-file -", stdin=utf16) == "The secrets of plain: NPM."
    assert run("secret remove NPM") == "The secrets of plain: none."
    assert "shadow mode" in run("repo shadow plain")
    assert run("forge show plain") == "plain is connected to no forge."
    for verb in ("allow", "disallow"):
        assert "no forge" in run(f"forge {verb} plain coder", status=2)
    refusal = run("forge connect plain bitbucket --secret-file -", status=2, stdin="token")
    assert "Choose from github, gitea, gitlab." in refusal

    token = json.loads(run("token create bot --role agent --json"))["id"]
    assert run(f"token revoke {token}") == f"Token {token} of bot is revoked."
    assert "revoked" in run("token list")
    assert "@acme/web" in run("maintainer add @acme/web --member bot")
    assert "Members" not in run("maintainer edit @acme/web --drop BOT")
    assert "is away until" in run("maintainer away bot --days 2")
    assert "is active" in run("maintainer vouch bot")
    assert "revokes 0 tokens" in run("maintainer retire bot --preview")
    assert "is retired" in run("maintainer retire bot --reason Gone --force")
    assert "bot agent retired" in run("maintainer list --all")


def test_waiting_in_line_and_taking_work_back(run, world, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    hold = {"repository": "plain", "namespace": "migrations", "type": "hold"}
    first = world.agent.post("reservations/", **hold).json()["id"]

    assert "--wait" in run("reserve hold migrations", status=2)
    assert "has left the line after 0 s" in run("reserve hold migrations --timeout 0", status=2)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, "reserve hold migrations --wait")
        eventually(lambda: world.agent.get("reservations/", state="waiting").json()["results"])
        world.agent.post(f"reservations/{first}/release/")
        assert "the hold with fence 3 in migrations, lasts until" in waiting.result()
    world.agent.post("reservations/", **hold, wait=True)
    assert "waiting, number 1 in line agent" in run("reserve list")

    item = world.admin.post("work-items/", repository="plain", contract=contract()).json()["id"]
    run("work dispatch T-1 --reason Urgent")
    world.agent.post(f"work-items/{item}/claim/")
    assert run("work end-lease T-1 --reason Stuck") == "T-1 is ready."
    run("work cancel T-1")
    assert run("work reopen T-1") == "T-1 is draft."
    assert '"reason": "Urgent"' in run(f"events --subject work-item:{item}")
