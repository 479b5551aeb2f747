import json

import pytest
from typer.testing import CliRunner

from factoryops.cli.app import app


@pytest.mark.parametrize(
    ("line", "words", "command"),
    [
        ("status --json --rep shop", "No such option: --rep", "factoryops status"),
        ("work claim --ttl soon --json", "--ttl", "factoryops work claim"),
        ("cancel --json", "Missing argument", "factoryops cancel"),
        ("sumbit docs --json", "No such command", "factoryops"),
        ("--json status", "No such option: --json", "factoryops"),
    ],
)
def test_a_usage_error_is_json_if_that_was_asked_for(line, words, command):
    done = CliRunner().invoke(app, line.split(), prog_name="factoryops")

    error = json.loads(done.stdout)["error"]
    assert (done.exit_code, error["code"], error["hint"]) == (
        2,
        "usage",
        f"Run `{command} --help`.",
    )
    assert words in error["message"]


def test_an_option_of_the_agents_command_asks_for_no_json():
    done = CliRunner().invoke(app, ["work", "run", "--bad", "--", "agent", "--json"])

    assert (done.exit_code, done.stdout) == (2, "")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("status 1 --wait --timeout nan", "usage"),
        ("token create a --role agent --days inf", "invalid"),
    ],
)
def test_a_number_that_is_not_finite_is_refused(line, code, live_server):
    server = {"FACTORYOPS_URL": live_server.url, "FACTORYOPS_TOKEN": "unused"}

    done = CliRunner().invoke(app, [*line.split(), "--json"], env=server)

    assert (done.exit_code, json.loads(done.stdout)["error"]["code"]) == (2, code)
