"""`owners who` and `owners lint` in a real checkout."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from factoryops.cli.app import app
from tests.support.projects import Project, codes, run_cli

FILE = ".github/CODEOWNERS"


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    project.write(FILE, "/.github/ @admins\n/src/ @backend @Ops\n*.md @docs\n/src/gen/\n")
    for path in ("src/app.py", "src/gen/api.py", "README.md"):
        project.write(path, "")
    monkeypatch.chdir(project.path)
    return project


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, ["owners", *map(str, arguments)], stdin, catch_exceptions=False)


def run_json(*arguments, stdin=None):
    done = run(*arguments, "--json", stdin=stdin)
    return done.exit_code, json.loads(done.stdout)


def answers(*arguments, stdin=None):
    status, told = run_json("who", *arguments, stdin=stdin)
    assert status == 0
    return [(result["path"], " ".join(result["owners"])) for result in told["results"]]


def test_who_gives_the_rule_behind_each_answer(project):
    paths = ("src/new.py", "src/gen/api.py", "LICENSE")
    owned, cleared, unmatched = run_json("who", *paths)[1]["results"]
    assert owned["owners"] == ["@backend", "@Ops"]
    assert owned["rules"][0].items() >= {"pattern": "/src/", "file": FILE, "line": 2}.items()
    assert (cleared["owners"], cleared["rules"][0]["line"]) == ([], 4)
    assert unmatched == {"path": "LICENSE", "owners": [], "rules": []}
    assert run("who", *paths).stdout.splitlines() == [
        "src/new.py: @backend @Ops",
        f"  {FILE}:2  /src/ @backend @Ops",
        "src/gen/api.py: no owner",
        f"  {FILE}:4  /src/gen/",
        "LICENSE: no owner, no rule matches",
    ]


def test_paths_start_at_the_callers_directory(project, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(project.path)
    monkeypatch.chdir("src")
    whole = (project.path / "a.md", tmp_path / "link/b.md")
    assert answers("./app.py", "../x.md", *whole, ".", "gen", "new//", "..") == [
        ("src/app.py", "@backend @Ops"),
        *((name, "@docs") for name in ("x.md", "a.md", "b.md")),
        ("src/", "@backend @Ops"),
        ("src/gen/", ""),
        ("src/new/", "@backend @Ops"),
        ("./", ""),
    ]
    status, told = run_json("who", "../../clone2/a.md")
    assert (status, told["error"]["code"]) == (2, "outside_checkout")


@pytest.mark.parametrize(
    "stdin",
    [
        "\ufeffa b.md\r\n\r\né.md\r\n".encode(),
        "a b.md\r\né.md".encode("utf-16"),
        "a b.md\0é.md\0".encode(),
        b'a b.md\n"\\303\\251.md"\n',
    ],
    ids=["windows", "utf-16", "nul", "quoted-by-git"],
)
def test_paths_come_from_standard_input(project, stdin):
    assert answers("--stdin", stdin=stdin) == [("a b.md", "@docs"), ("é.md", "@docs")]


def test_a_path_of_one_letter_may_come_first(project):
    assert answers("--stdin", stdin=b"a\0b.md\0") == [("a", ""), ("b.md", "@docs")]


def test_who_needs_paths_but_takes_an_empty_list(project):
    assert run("who").exit_code == run("who", "").exit_code == 2
    assert answers("--stdin", stdin=b"") == []


def test_who_escapes_what_would_steer_a_terminal(project):
    assert run("who", "\x1b[2J.md").stdout.startswith("\\x1b[2J.md: @docs\n")


def test_who_adds_sections_up_and_shows_exclusions(project):
    project.remove(FILE)
    project.write("CODEOWNERS", "* @all\n!/a.md\n[Docs][2] @docs @ALL\n*.md\n")
    assert answers("b.md") == [("b.md", "@all @docs")]
    assert run("who", "a.md").stdout.splitlines()[1:] == [
        "  CODEOWNERS:2  !/a.md",
        "  CODEOWNERS:4  *.md @docs @ALL  [Docs], 2 approvals",
    ]


def test_the_option_overrides_the_configured_dialect(project):
    project.write("CODEOWNERS", "* @root\n")
    project.write(".factoryops.toml", '[owners]\ndialect = "gitlab"\n')
    assert answers("a.md") == [("a.md", "@root")]
    assert answers("a.md", "--dialect", "github") == [("a.md", "@docs")]


def test_lint_reads_the_working_tree_and_fails_only_on_errors(project):
    project.commit()
    assert run_json("lint") == (0, {"findings": [], "file": FILE, "dialect": "github"})
    project.remove("README.md")
    status, told = run_json("lint")
    (dead,) = told["findings"]
    assert (status, dead["code"], dead["path"], dead["line"]) == (0, "dead_pattern", FILE, 3)
    assert set(dead) == {"code", "severity", "path", "line", "message", "hint"}

    project.replace(FILE, "@admins", "admins")
    status, told = run_json("lint")
    assert (status, codes(told["findings"])) == (1, ["invalid_rule"])
    assert run("lint").stdout.endswith("3 rules against 3 files: 1 error, 1 warning.\n")
    assert "1 bad line, starting at line 1" in run("who", "a.md", "--json").stderr


@pytest.mark.parametrize("command", [["lint"], ["who", "a.md"]])
def test_a_missing_or_unreadable_file_is_no_pass(project, command):
    project.write(FILE, b"\0\1\2")
    status, told = run_json(*command)
    assert (status, told["error"]["code"]) == (2, "unreadable_codeowners")
    project.remove(FILE)
    status, told = run_json(*command)
    assert (status, told["error"]["code"]) == (2, "no_codeowners")


def test_names_match_in_an_ascii_locale(project):
    project.write(FILE, "/café/ @backend\n")
    project.write("café/a.py", "")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "a.py: @backend" in run_cli("owners", "who", "café/a.py", env=locale).stdout
    assert "dead_pattern" not in run_cli("owners", "lint", env=locale).stdout


def test_django_is_not_loaded(project):
    argv = [sys.executable, "-P", "-X", "importtime", "-m", "factoryops", "owners", "lint"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "registry.codeowners" in done.stderr
    assert " django\n" not in done.stderr
