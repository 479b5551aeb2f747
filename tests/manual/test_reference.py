"""The reference tables name what the code has, and nothing else."""

import re

from tests.manual.test_examples import PAGES, ROOT, commands, config_tables

MANUAL = "\n".join(page.read_text() for page in PAGES)
PACKAGES = ("accounts", "factoryops", "queues", "registry", "workitems")
SOURCE = "\n".join(file.read_text() for name in PACKAGES for file in ROOT.glob(f"{name}/**/*.py"))


def quoted_words(text):
    paragraphs = re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL).split("\n\n")
    spans = (span for paragraph in paragraphs for span in re.findall(r"`([^`]+)`", paragraph))
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def test_each_command_is_listed():
    rows = list(map(quoted_words, (ROOT / "docs/commands.md").read_text().splitlines()))

    assert [path for path, _ in commands() if not any({*path} <= row for row in rows)] == []


def test_each_config_key_is_described():
    tables = (table for table in config_tables() if table.__module__.startswith("queues."))
    keys = {key for table in tables for key in table.model_fields}

    assert keys - quoted_words(MANUAL) - set(re.findall(r"^(\w+) = ", MANUAL, re.M)) == set()


def test_the_settings_are_those_of_the_code():
    reading = r'\b(?:(?:env|variables)\.\w+\(\s*"|environ\.get\("FACTORYOPS_)([A-Z_]+)"'
    read = {name.removeprefix("FACTORYOPS_") for name in re.findall(reading, SOURCE)}
    listed = re.findall(r"FACTORYOPS_([A-Z_]+)`", (ROOT / "docs/operating.md").read_text())

    assert len(read) > 30
    assert read - {word.removeprefix("FACTORYOPS_") for word in quoted_words(MANUAL)} == set()
    assert {name for name in listed if f'{name}"' not in SOURCE} == set()


def test_each_dependencys_licence_is_listed():
    pinned = re.findall(r"^([\w.-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    listed = set(re.findall(r"[\w.-]+", (ROOT / "docs/licences.md").read_text()))

    assert {re.sub("^tree-sitter-.*", "tree-sitter", name) for name in pinned} - listed == set()
