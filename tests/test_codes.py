"""The page of codes has exactly those that the source can emit, and errors point to it."""

import json
import re
from collections import Counter

import pytest
from typer.testing import CliRunner

from accounts.codes import PAGE, by_heading, explanation
from factoryops.cli.app import app
from registry.models.sweeps import SEVERITY_OF
from tests.support.checkouts import Laptop
from tests.support.emitted_codes import ROOT, scan

LISTED = [code for items in by_heading().values() for code in items]

# What each expression that computes a code can come to.
COMPUTED = {
    ("accounts/web/problems.py", "error.default_code"): [
        "method_not_allowed",
        "not_acceptable",
        "parse_error",
        "unsupported_media_type",
    ],
    ("queues/receivers.py", "state.value"): ["cancelled", "superseded"],
    ("registry/ownership/maintainer_selectors.py", "state"): ["retiring", "retired"],
    ("registry/ownership/rows.py", "maintainer.state"): ["retiring", "retired"],
    # A contract names its own ways of giving up.
    ("workitems/services/leasing.py", "state"): [],
}


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def pointers(text):
    return re.findall(r"`factoryops explain ([^`]*)`", text)


def test_the_page_has_each_code_of_the_source_and_no_other():
    spelled_out, computed = scan()
    emitted = spelled_out.union(SEVERITY_OF, *COMPUTED.values())

    assert computed == set(COMPUTED)
    assert emitted - set(LISTED) == set(), f"Explain these in {PAGE}."
    assert set(LISTED) - emitted == set(), "Nothing emits these."


def test_each_item_is_read_and_no_code_is_in_two():
    items = re.findall(r"^- (.*?): ", PAGE.read_text(), re.MULTILINE)

    assert Counter(re.findall(r"\w+", " ".join(items))) == Counter(set(LISTED))


def test_the_manuals_page_is_the_packages():
    copy = (ROOT / "docs/codes.md").read_text()

    assert copy == PAGE.read_text(), "Edit accounts/codes.md, and copy it to docs/."


@pytest.mark.parametrize("typed", ["no_server", "NO_SERVER", "No-Server", "no_server:"])
def test_a_code_is_explained_however_it_is_typed(typed):
    done = run("explain", typed)

    assert (done.exit_code, done.stdout) == (
        0,
        "no_server: No FactoryOps server answered. "
        "Run `factoryops up`, or check `FACTORYOPS_URL`.\n",
    )


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("verfy_failed", "Did you mean verify_failed"),
        ("hazard", "lock_hazard"),
        ("[/x]\x1b[2J", "hint: `factoryops explain` lists them."),
        ("", "hint: `factoryops explain` lists them."),
    ],
)
def test_an_unknown_code_fails_and_names_those_that_are_close(typed, hint):
    done = run("explain", "conflict", typed)

    assert (done.exit_code, done.stdout) == (2, "")
    assert hint in done.stderr


def test_without_a_code_all_are_listed():
    rows = json.loads(run("explain", "--json").stdout)["results"]

    assert set(LISTED) <= set(re.findall(r"\w+", run("explain").stdout))
    assert rows == [{"code": code, "explanation": explanation(code)} for code in LISTED]


def test_a_failure_points_to_its_code_if_it_has_one(tmp_path):
    shop = Laptop.shop(tmp_path / "shop")

    assert pointers(shop.run("land", "nowhere").stderr) == ["unknown_ref"]
    assert pointers(shop.run("land", "main").stderr) == []


def test_land_and_check_point_once_to_all_their_codes(tmp_path):
    shop = Laptop.shop(tmp_path / "shop")
    assert pointers(shop.run("check", "--static").stdout) == []
    branches = [shop.repriced(f"price{price}", price) for price in (2, 3, 4)]
    edit = shop.with_file("edit", "migrations/001_start.sql", "CREATE TABLE other (id int);\n")

    [codes] = pointers(shop.run("land", *branches, edit).stdout)
    for name in ("001_again", "002_again"):
        shop.write(f"migrations/{name}.sql", "SELECT 1;\n")

    assert codes == "conflict history_edited"
    assert len(run("explain", *codes.split()).stdout.splitlines()) == 2
    assert pointers(shop.run("check", "--static").stdout) == ["duplicate_number"]
    assert "explain" not in shop.run("check", "--static", "--json").output


def test_the_apis_errors_carry_the_explanation(world):
    client = world.admin.http
    answers = [
        world.admin.get("entries/404/"),
        client.put("/api/v1/entries/"),
        client.get("/api/v1/entries/", headers={"Accept": "text/csv"}),
        client.post("/api/v1/entries/", "{", content_type="application/json"),
        client.post("/api/v1/entries/", "a", content_type="text/csv"),
    ]
    told = {answer.json()["code"]: answer.json()["explanation"] for answer in answers}

    assert [*told] == [
        *("not_found", "method_not_allowed", "not_acceptable"),
        *("parse_error", "unsupported_media_type"),
    ]
    assert told["not_found"] == "The server knows no such thing. Check the name."
    assert all(told.values())
