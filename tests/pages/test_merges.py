"""What is shown of files that were merged beyond git, and of those that still conflict."""

import json

import pytest
from django.urls import reverse
from django.utils.html import escape
from typer.testing import CliRunner

from accounts.codes import explanation
from factoryops.cli.app import app
from tests.support.browser import MARKUP, staff


@pytest.fixture
def entries(world, plain):
    """The first lands as it is, the second once it is merged, and the third conflicts."""
    with plain.on_main():
        plain.write("codes.txt", "E1\n")
    counter = {"kind": "counter", "files": ["codes.txt"], "pattern": r"E\d+"}
    plain.configure(namespaces={"codes": counter})
    for name, code, word in (("first", "E2", "2"), ("second", f"E3 {MARKUP}", "two")):
        with plain.branch(name):
            plain.write("codes.txt", f"E1\n{code}\n")
            plain.replace("notes.txt", "two", word)
    plain.file_branch("third", "notes.txt", f"one\n{MARKUP}\nthree\n")
    return [world.land(plain, name)[0] for name in ("first", "second", "third")]


def test_the_entry_its_page_the_command_and_the_report_agree(
    world, entries, client, live_server, monkeypatch
):
    _first, merged, rejected = entries
    note = next(each for each in merged["findings"] if each["code"] == "conflict_merged")
    assert (note["path"], note["rung"], note["truncated"]) == ("codes.txt", "insertions", False)
    changed = [line[:8] for line in note["diff"].splitlines() if line[0] in "+-"]
    assert {"-<<<<<<<", "-=======", "->>>>>>>"} <= set(changed)
    assert f" E3 {MARKUP}" in note["diff"]
    hunk = {"line": 2, "base": "two\n", "target": "2\n", "branch": f"{MARKUP}\n"}
    assert [each["hunks"] for each in rejected["findings"]] == [[hunk]]

    client.force_login(staff("viewer"))
    monkeypatch.setenv("FACTORYOPS_URL", live_server.url)
    monkeypatch.setenv("FACTORYOPS_TOKEN", world.admin.secret)
    for entry in (merged, rejected):
        page = client.get(reverse("admin:queues_entry_change", args=[entry["id"]])).text
        assert (escape(MARKUP) in page, MARKUP in page) == (True, False)
        shown = CliRunner().invoke(app, ["status", str(entry["id"]), "--diff"]).stdout
        assert (MARKUP in shown, "<<<<<<<" in shown) == (True, True)

    assert escape(explanation("conflict")) in page.partition("What conflict means")[2]
    told = [CliRunner().invoke(app, ["status", str(one["id"])]).stdout for one in entries]
    assert [text.count("factoryops explain") for text in told] == [0, 0, 1]
    assert told[2].endswith("For more, run `factoryops explain conflict`.\n")

    report = world.admin.get("repositories/plain/report/").json()
    assert report["conflicts_merged"] == 1
    assert report["hot_files"] == [
        {"path": "codes.txt", "merged": 1, "rejected": 0},
        {"path": "notes.txt", "merged": 0, "rejected": 1},
    ]
    assert "| `notes.txt` | 0 | 1 |" in report["markdown"]
    printed = CliRunner().invoke(app, ["report", "--repo", "plain"]).stdout
    assert "codes.txt 1 0 notes.txt 0 1" in " ".join(printed.split())


def test_long_hunks_are_cut_and_say_so(world, plain):
    for name in "ab":
        plain.file_branch(name, "notes.txt", f"one\n{name * 300_000}\nthree\n")

    (finding,) = world.land(plain, "a", "b")[1]["findings"]

    assert (finding["truncated"], finding["hunks"][0]["branch"][:3]) == (True, "bbb")
    assert len(json.dumps(finding)) < 21_000
