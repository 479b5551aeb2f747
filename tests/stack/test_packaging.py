import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.stack import RunningStack

ROOT = Path(__file__).parents[2]


def test_check_starts_without_django(plain):
    argv = [sys.executable, "-P", "-X", "importtime", "-m", "factoryops", "check"]
    done = subprocess.run(argv, cwd=plain.path, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"typer", "django", "celery", "psycopg", "mcp"} == {"typer"}


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_what_is_committed_installs_and_runs_outside_the_checkout(tmp_path, monkeypatch, source):
    def run(*argv):
        variables = os.environ | {"FACTORYOPS_HOME": str(tmp_path / "home")}
        done = subprocess.run(argv, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "own")
    python, wanted = tmp_path / "own/bin/python", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", wanted)
        (wanted,) = tmp_path.glob("factoryops-*.whl")
    run(python, "-m", "pip", "install", "--no-compile", wanted)

    said = run(python.with_name("factoryops"), "demo", "--exit")

    for words in (
        *("CONFLICT", "5 landed, 1 rejected", "missing_snapshot", "No schema changes"),
        *("owner_inactive", "agent-5 (agent) is retired", "+/drizzle/ @agent-1"),
    ):
        assert words in said
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["demo"]
    monkeypatch.setattr(sys, "executable", str(python))
    with RunningStack(tmp_path) as stack, httpx.Client(base_url=stack.url, trust_env=False) as web:
        pages = ("/admin/login/", "/api/v1/docs/", "/static/accounts/live.js")
        assert [web.get(page).status_code for page in pages] == [200] * 3
        assert "SDK is not installed" in stack.cli("mcp").stderr
