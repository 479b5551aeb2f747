import json
import runpy
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_mcp_sdk_is_installed_once_and_only_for_that_command(tmp_path, monkeypatch):
    main, installs = runpy.run_path(str(ROOT / "bin/lib/launch.py"))["main"], []
    main.__globals__["virtual_environment"] = lambda *_: tmp_path / "bin/python"
    main.__globals__["run"] = lambda *argv: not installs.append(argv[-1])
    monkeypatch.setattr("os.execv", lambda *_: None)
    monkeypatch.setattr("os.environ", {})

    for line, expected in (("submit mcp", 0), ("mcp --help", 0), ("-C . mcp", 1), ("mcp", 1)):
        main(str(tmp_path), "run", "factoryops", *line.split())
        assert installs == ["mcp"] * expected


@pytest.mark.long
def test_mcp_answers_in_a_fresh_clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path], check=True)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([tmp_path / "bin/factoryops", "mcp"], **pipes) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        answer = json.loads(server.stdout.readline())

    assert answer["result"]["serverInfo"]["name"] == "factoryops"
