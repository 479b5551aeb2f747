"""What the manual tells people to type or save has to work."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from factoryops.cli.app import app
from queues.engine.config import Config, Table, validate
from queues.engine.kinds import KINDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ARGUMENTS = re.compile(r"""\bfactoryops (?!factoryops )((?:"[^"]*"|'[^']*'|[^\n|;&>#)])+)""")


def blocks_in(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(language):
    return [
        pytest.param(text, id=f"{page.name}-{at}")
        for page in PAGES
        for at, (kind, text) in enumerate(blocks_in(page))
        if kind == language
    ]


def config_tables(base=Table):
    list(KINDS.values())
    return [table for own in base.__subclasses__() for table in (own, *config_tables(own))]


def commands(command=None, path=()):
    """Each command and group, by its words."""
    command = command or typer.main.get_command(app)
    # The one in the list only stands in for it until it is run.
    command = command.make_context("name", [], resilient_parsing=True).command
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


def test_the_tutorial_does_what_it_says(tmp_path):
    script, shown = ["set -e"], []
    for language, text in blocks_in(ROOT / "docs/tutorial.md"):
        if language == "text":
            shown += text.splitlines()
        else:
            script.append(
                text if language == "sh" else f"cat > .factoryops.toml <<'END'\n{text}END"
            )
    script.insert(1, f'factoryops() {{ {shlex.quote(sys.executable)} -Pm factoryops "$@"; }}')

    done = subprocess.run(
        ["sh", "-c", "\n".join(script)],
        cwd=tmp_path,
        env=os.environ,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    said = re.sub(r"\b[0-9a-f]{10}\b", "", done.stdout)
    assert [line for line in shown if re.sub(r"\b[0-9a-f]{10}\b", "", line) not in said] == []


# test_plugins.py builds a package from the examples of extending.md.
@pytest.mark.parametrize("text", [one for one in examples("toml") if "extending" not in one.id])
def test_a_config_example_loads(text):
    by_kind = {table.__name__.removesuffix("Table").lower(): table for table in config_tables()}

    for name, table in (validate(Config, tomllib.loads(text)).namespaces or {}).items():
        keys = {key: value for key, value in table.items() if key != "kind"}
        validate(by_kind[table["kind"]], keys, "namespaces", name)


def test_each_command_in_an_example_exists_with_its_options():
    known, unknown = dict(commands()), []
    texts = (example.values[0].replace("\\\n", " ") for example in examples("sh"))
    lines = [line for text in texts for line in ARGUMENTS.findall(text)]
    for line in lines:
        words = shlex.split(re.sub(r"^-C \S+ ", "", line).partition(" -- ")[0], comments=True)
        path = next((p for p in (tuple(words[:2]), tuple(words[:1])) if p in known), ())
        options = {name for one in known[path].params for name in (*one.opts, *one.secondary_opts)}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        if hasattr(known[path], "commands") or used - options - {"--help"}:
            unknown.append(line)

    assert len(lines) > 50
    assert unknown == []
