"""Each command is imported only when it runs."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from factoryops.cli.app import COMMANDS, app

NAMES = [name for rows in COMMANDS.values() for name, _source, _summary in rows]
NESTED = ["owners who", "owners lint", "work preflight", "work check-diff", "work schema"]
NESTED += ["work loop"]


@pytest.mark.parametrize("command", NAMES + NESTED)
def test_every_listed_command_can_be_loaded(command):
    done = CliRunner().invoke(app, [*command.split(), "--help"], prog_name="factoryops")

    assert done.exit_code == 0, done.output
    assert f"factoryops {command} [OPTIONS]" in done.output


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"httpx", "pydantic", "queues", "rich"}),
        (["status"], {"django", "queues.engine.config"}),
        (["work", "list"], {"django", "queues.engine.config"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted, tmp_path, monkeypatch):
    monkeypatch.setenv("FACTORYOPS_HOME", str(tmp_path))
    monkeypatch.delenv("FACTORYOPS_URL", raising=False)

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "factoryops", *arguments],
        capture_output=True,
        text=True,
    )

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
