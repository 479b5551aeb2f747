"""The reference pages name what the code has, and nothing else."""

import json
import re

import pytest

from factoryops.urls import api
from queues.engine.config import Config
from tests.manual.test_examples import PAGES, ROOT, commands, config_tables

MANUAL = "\n".join(page.read_text() for page in PAGES)
PACKAGES = ("accounts", "factoryops", "queues", "registry", "workitems")
SOURCE = "\n".join(file.read_text() for name in PACKAGES for file in ROOT.glob(f"{name}/**/*.py"))


def quoted_words(text):
    paragraphs = re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL).split("\n\n")
    spans = (span for paragraph in paragraphs for span in re.findall(r"`([^`]+)`", paragraph))
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def listed_in(text):
    """The names at the start of each list item, and the default that follows each, if any."""
    starts = re.findall(r"^- ((?:`[^`]+`(?:\s+\(`[^`]+`\))?,?\s*)+):", text, re.MULTILINE)
    return dict(re.findall(r"`([^`]+)`(?:\s+\(`([^`]+)`\))?", " ".join(starts)))


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_commands_are_those_of_the_code():
    known = {" ".join(path) for path, command in commands() if not hasattr(command, "commands")}

    assert set(listed_in(page("commands.md"))) == known


@pytest.mark.parametrize("name", ["queue", "merge", "owners"])
def test_a_tables_keys_and_defaults_are_those_of_the_code(name):
    section = page("configuration.md").partition(f"## `[{name}]`")[2].partition("\n## ")[0]
    defaults = {
        # The window's default follows from other keys.
        key: "" if value in (None, [], {}) or key == "window" else json.dumps(value)
        for key, value in getattr(Config(), name).model_dump().items()
    }

    assert listed_in(section) == defaults


def test_each_config_key_is_described():
    tables = (table for table in config_tables() if table.__module__.startswith("queues."))
    keys = {key for table in tables for key in table.model_fields}

    assert keys - quoted_words(MANUAL) - set(re.findall(r"^(\w+) = ", MANUAL, re.M)) == set()


def test_the_settings_and_their_defaults_are_those_of_the_code():
    reading = r'\b(?:(?:env|variables)\.\w+\(\s*"|environ\.get\("FACTORYOPS_)([A-Z_]+)"'
    read = {name.removeprefix("FACTORYOPS_") for name in re.findall(reading, SOURCE)}
    read |= set(re.findall(r'"(OIDC_[A-Z_]+)"', SOURCE))
    numbers = dict(re.findall(r'\b(?:number|count)\("([A-Z_]+)", (\d+)\)', SOURCE))
    listed = listed_in(page("settings.md").replace("FACTORYOPS_", ""))
    elsewhere = {word.removeprefix("FACTORYOPS_") for word in quoted_words(MANUAL)}

    assert len(read) > 30
    assert read - elsewhere == set()
    assert {name for name in listed if f'{name}"' not in SOURCE} == set()
    assert {name: default for name, default in listed.items() if default.isdigit()} == numbers


def test_the_apis_resources_are_those_of_the_code():
    resources = set(re.findall(r"`([a-z-]+)/`", page("api.md")))

    assert resources == {prefix for prefix, _views, _name in api.registry}


def test_each_mcp_tool_is_named():
    tools = re.findall(r"^@server\.tool\(.*\ndef (\w+)", SOURCE, re.MULTILINE)

    assert len(tools) > 5
    assert set(tools) - quoted_words(page("agents.md")) == set()


def test_each_dependencys_licence_is_listed():
    pinned = re.findall(r"^([\w.-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    listed = set(re.findall(r"[\w.-]+", (ROOT / "docs/licences.md").read_text()))

    assert {re.sub("^tree-sitter-.*", "tree-sitter", name) for name in pinned} - listed == set()
