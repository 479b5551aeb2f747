"""Each command is imported only when it runs."""

import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from factoryops.cli.app import COMMANDS, app
from factoryops.cli.output import say
from queues.engine.kinds import KINDS
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.registry import KindRegistry
from tests.support.start_up import CHECKOUTS, SERVER_COMMANDS

NAMES = [name for rows in COMMANDS.values() for name, _source, _summary in rows]
NESTED = ["owners who", "owners lint", "work preflight", "work check-diff", "work schema"]
NESTED += ["work loop", "work run"]

_RUN_EACH = """
import sys
from factoryops.cli import main

for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as ending:
        assert not ending.code, command
print(*(name for name, module in sys.modules.items() if module))
"""


@pytest.mark.parametrize("command", NAMES + NESTED)
def test_every_listed_command_can_be_loaded(command):
    done = CliRunner().invoke(app, [*command.split(), "--help"], prog_name="factoryops")

    assert done.exit_code == 0, done.output
    assert f"factoryops {command} [OPTIONS]" in done.output


def imported_by(*commands, **variables):
    """All in one new process, each of which must succeed."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", _RUN_EACH, *commands],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_the_version_and_the_help_import_no_command():
    assert not imported_by("--version") & {"httpx", "pydantic", "queues", "rich"}
    assert not imported_by("--help") & {"httpx", "pydantic", "queues"}


def test_commands_that_only_call_a_server_import_little(world, plain, live_server):
    world.register(plain)
    modules = {name: source.partition(":")[0] for name, source, _ in COMMANDS["With a server"]}

    imported = imported_by(
        *SERVER_COMMANDS, FACTORYOPS_URL=live_server.url, FACTORYOPS_TOKEN=world.admin.secret
    )

    assert {f"factoryops.cli.{modules[name]}" for name in modules if name != "mcp"} <= imported
    assert not imported & {"click", "django", "psutil", "pydantic", "pygments", "rich.progress"}
    assert {name for name in imported if name.startswith("queues.")} == {
        "queues.engine",
        "queues.engine.findings",
    }


@pytest.mark.parametrize(
    ("checkout", "kinds"),
    [
        ("SQL", {"sql", "sequence"}),
        ("Drizzle", {"drizzle", "code", "sql", "sequence", "generated"}),
    ],
)
def test_a_static_check_imports_only_the_kinds_that_may_be_there(checkout, kinds, plain):
    for path, text in CHECKOUTS[checkout].items():
        plain.write(path, text)

    imported = imported_by(f"-C {plain.path} check --static")

    assert {name for name in KINDS if f"queues.engine.kinds.{name}" in imported} == kinds
    assert not imported & {"django", "httpx", "psycopg", "pymysql", "rich", "tree_sitter", "yaml"}
    assert "queues.engine.pipeline.staging" not in imported


@pytest.mark.parametrize("name", list(KINDS))
def test_a_kind_is_asked_to_detect_unless_it_never_does(name):
    paths = ["drizzle.config.ts", "schema.prisma", "env.py", "yarn.lock"]
    detects = KINDS[name].detect.__func__ is not Namespace.detect.__func__

    assert (KINDS[name] in KindRegistry().likely_among(paths)) == detects


def test_a_pipe_gets_colours_only_if_it_asks(monkeypatch, capsys):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")

    say(("one", "bold"), "\x1b[2J two")
    monkeypatch.setenv("FORCE_COLOR", "1")
    say(("one", "bold"), "\x1b[2J two")

    assert capsys.readouterr().out == "one two\n\x1b[1mone\x1b[0m two\n"
