import json
import tomllib

import pytest

from factoryops.cli.checkout.proposing import propose
from queues.engine.pipeline.layout import detect
from registry.remotes.git import Git
from registry.remotes.tree import Tree


@pytest.mark.parametrize("old", [b"", b"\xef\xbb\xbf# Rules\r\n\r\nBe brief."])
def test_the_section_for_agents_is_offered_and_then_added_once(plain, old):
    guide = plain.path / "AGENTS.md"
    if old:
        guide.write_bytes(old)

    assert "init --agents" in plain.cli("init").stdout
    assert guide.exists() == bool(old)
    plain.cli("init", "--agents")
    again = plain.cli("init", "--agents")

    text = guide.read_bytes()
    assert (text.startswith(old), text.count(b"## Landing changes")) == (True, 1)
    assert text.count(b"\r\n") == (text.count(b"\n") if old else 0)
    assert b"restack --onto origin/main`" in text
    assert "AGENTS.md" not in again.stdout


def package(manager=None, **scripts):
    named = {"packageManager": manager} if manager else {}
    return json.dumps({"scripts": {k.replace("_", ":"): v for k, v in scripts.items()}, **named})


USUAL = package(test="vitest", lint="eslint .", dev="vite", format="prettier --write .")
PYPROJECT = """\
[project]
dependencies = ["Django>=5"]
[dependency-groups]
dev = ["Ruff>=0.5", "pytest_django", "mypy", {include-group = "docs"}]
[tool.ruff.format]
"""
MIGRATION = "from django.db import migrations\nclass Migration(migrations.Migration): pass\n"
PROJECTS = {
    "npm": ({"package.json": "\ufeff" + USUAL}, ["npm run lint", "npm run test"]),
    "pnpm": ({"package.json": USUAL, "pnpm-lock.yaml": ""}, ["pnpm run lint", "pnpm run test"]),
    "yarn": ({"package.json": USUAL, "yarn.lock": ""}, ["yarn run lint", "yarn run test"]),
    "bun": ({"package.json": USUAL, "bun.lock": ""}, ["bun run lint", "bun run test"]),
    "placeholder": ({"package.json": package(test='echo "no test specified" && exit 1')}, []),
    "unusable": (
        {"package.json": package(test="jest --watch", lint="biome check --write", check="tsc")},
        ["npm run check"],
    ),
    "one of each": (
        {"package.json": package(test="jest", test_ci="jest --ci", format_check="biome format")},
        ["npm run format:check", "npm run test:ci"],
    ),
    "handed on": (
        {
            "package.json": package(lint="pnpm -r lint", test="pnpm --filter web test"),
            "web/package.json": package(lint="eslint .", test="playwright test"),
            "pnpm-lock.yaml": "",
        },
        ["pnpm run lint"],
    ),
    "broken": ({"package.json": "{", "pyproject.toml": "["}, []),
    "uv": (
        {"pyproject.toml": PYPROJECT, "uv.lock": ""},
        ["uv run ruff check .", "uv run ruff format --check .", "uv run pytest"],
    ),
    "poetry": (
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\nblack = "*"', "poetry.lock": ""},
        ["poetry run black --check ."],
    ),
    "pip, in a folder": (
        {
            "api/manage.py": "",
            "api/requirements.txt": "django\r\nruff==0.5\r\n# pytest\r\n",
            "api/shop/migrations/0001_initial.py": MIGRATION,
        },
        ["(cd ./api && .venv/bin/ruff check .)", "(cd ./api && .venv/bin/python manage.py test)"],
    ),
    "make": ({"Makefile": "lint := 1\nbuild:\n\ttrue\ntest: build\n\ttrue\n"}, ["make test"]),
}


@pytest.mark.parametrize(("files", "commands"), PROJECTS.values(), ids=PROJECTS)
def test_verify_is_proposed_from_the_projects_own_scripts(plain, files, commands):
    for path, text in files.items():
        plain.write(path, text)
    tree = Tree(Git(plain.path), plain.commit())

    assert [proposal.command for proposal in propose(tree, detect(tree))] == commands


def test_what_init_proposes_is_what_the_queue_runs(world, plain):
    with plain.on_main():
        plain.write("package.json", package(lint="test ! -e bad.txt"))
        plain.write("go.mod", "module shop\n")
        said = plain.cli("init").stdout
    config = plain.read(".factoryops.toml")

    assert tomllib.loads(config)["queue"]["verify"] == ["npm run lint"]
    assert ("npm run lint" in said, '# "go test ./..."' in config) == (True, True)
    entry = world.land(plain, plain.file_branch("bad"))[0]
    assert world.outcome(entry) == "rejected: verify_failed"


def test_an_existing_config_is_left_alone_but_gets_the_proposal(plain):
    plain.write("package.json", USUAL)
    plain.write(".factoryops.toml", "[queue]\n")

    _status, answer = plain.cli_json("init")

    assert (answer["written"], answer["verify"]) == (False, ["npm run lint", "npm run test"])
    assert plain.read(".factoryops.toml") == "[queue]\n"
