"""Both sweeps under real beat, a mail server of the test's own, and the registry's commands."""

import socketserver
import threading

import pytest

from tests.support.stack import RunningStack, eventually


@pytest.fixture
def mail_server():
    """Yields its port and the lines that it has been sent."""
    heard = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                heard.append(line.decode())
                if line.lower().startswith(b"data"):
                    self.wfile.write(b"354 go on\r\n")
                    heard.extend(part.decode() for part in iter(self.rfile.readline, b".\r\n"))
                self.wfile.write(b"221 bye\r\n" if line.lower() == b"quit\r\n" else b"250 ok\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_address[1], heard
        server.shutdown()


@pytest.fixture
def stack(tmp_path, mail_server, prepared_home):
    stack = RunningStack(tmp_path, FACTORYOPS_EMAIL_URL=f"smtp://127.0.0.1:{mail_server[0]}")
    with stack.from_home(prepared_home):
        yield stack


def test_beat_starts_both_sweeps_and_an_owner_is_replaced_by_commands(stack, plain, mail_server):
    with plain.on_main():
        plain.write("CODEOWNERS", "/notes.txt\t@bot @org/docs\n/dead/\t@bot\n")
    stack.json("repo", "add", "plain", plain.remote)
    stack.json("maintainer", "add", "lead", "--alias=lead@example.invalid")
    token = stack.json("token", "create", "bot", "--role=agent", "--sponsor=lead")["token"]

    def by_beat():
        runs = stack.json("sweep", "list")["results"]
        return {run["kind"] for run in runs if run["is_scheduled"] and run["ended_at"]}

    eventually(lambda: by_beat() == {"rot", "retirement"})

    swept = stack.cli("sweep", "rot")
    assert (swept.returncode, "owner_unknown" in swept.stdout) == (1, True)
    assert "Added org.docs" in stack.cli("owners", "import", "--register").stdout
    assert stack.json("maintainer", "edit", "@org/docs", "--member=lead")["members"] == ["lead"]
    assert "/dead/ is orphaned" in stack.cli("maintainer", "retire", "bot", "--preview").stdout
    stack.json("maintainer", "retire", "bot", "--reason=Gone", "--successor=lead")
    assert "revoked" in stack.cli("status", FACTORYOPS_TOKEN=token).stderr
    assert "Subject: FactoryOps: bot is retired\r\n" in mail_server[1]
    assert "+/dead/\t@lead" in stack.cli("owners", "patch").stdout
    entry = stack.json("owners", "patch", "--queue")["id"]
    assert stack.json("status", entry, "--wait", "--timeout=120")["state"] == "landed"
    assert plain.show("CODEOWNERS") == b"/notes.txt\t@org/docs @lead\n/dead/\t@lead\n"
    assert stack.cli("sweep", "rot").returncode == 0
    assert "dead_pattern" in stack.cli("owners", "rows", "--stale").stdout
