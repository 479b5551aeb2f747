"""Maintainers, and following a CODEOWNERS file or exporting one."""

import pytest
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from accounts.models import Event, User
from registry.models import Area, Maintainer, OwnerRow
from tests.support.owners import FILE, ok, person
from tests.support.work import code_of
from tests.support.world import Caller

REGISTRY_DECIDES = {".factoryops.toml": '[owners]\nsource = "registry"\n'}


def test_a_new_token_makes_a_maintainer_whose_sponsor_is_its_creator(registry):
    person("lead")
    registry.post("tokens/", name="one", role="agent")
    registry.post("tokens/", name="two", role="agent", sponsor="lead")
    registry.post("tokens/", name="ONE", role="agent")
    refused = registry.chief.post("tokens/", name="three", role="agent", sponsor="one")

    sponsors = {
        m["account"]: (m["handle"], m["sponsor"]) for m in registry.get("maintainers/")["results"]
    }
    assert [sponsors[name] for name in ("one", "two", "ONE")] == [
        *(("one", "chief"), ("two", "lead"), ("ONE-2", "chief"))
    ]
    assert code_of(refused) == (422, "unfit_sponsor")
    assert not User.objects.filter(username="three").exists()


def test_accounts_from_before_the_registry_get_maintainers_and_are_never_swept(world):
    executor = MigrationExecutor(connection)
    executor.migrate([("registry", "0001_initial")])
    User.objects.create_superuser("boss")
    User.objects.create(username="AGENT", kind="agent")

    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())

    told = world.agent.get("maintainers/", after=0).json()["results"]
    assert [(m["handle"], m["sponsor"], m["is_exempt"]) for m in told] == [
        ("admin", "boss", True),
        ("agent", "boss", True),
        ("boss", None, False),
        ("AGENT-2", "boss", True),
    ]


def test_the_registry_follows_the_file_and_keeps_what_has_ended(registry):
    person("backend")
    registry.import_("* @Backend\n/db/ @backend @data\n/old/ @backend\n")
    first = registry.row("backend", "/db/")["id"]

    registry.import_("# moved down\n\n* @backend\n/db/ @BACKEND @ops\n")

    assert registry.owning() == [("*", "backend"), ("/db/", "backend"), ("/db/", "@ops")]
    assert registry.owning("ended") == [("/db/", "@data"), ("/old/", "backend")]
    assert registry.row("backend", "/db/")["id"] == first
    (answer,) = registry.who("db/a.sql")
    assert (answer["owners"], answer["approvers"]) == (["@BACKEND", "@ops"], ["backend"])
    assert [(r["pattern"], r["file"], r["line"]) for r in answer["rules"]] == [("/db/", FILE, 4)]
    for model in (Maintainer, Area, OwnerRow):
        with pytest.raises(DatabaseError, match="Cannot delete"):
            model.objects.all()._raw_delete("default")


def test_a_file_as_windows_saves_it_changes_nothing(registry):
    text = "* @backend\n/db/ @data\n"
    registry.import_(text)
    events = Event.objects.count()

    registry.import_(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").replace(" ", "\t").encode())

    assert Event.objects.count() == events


def test_a_bad_line_is_reported_and_the_rest_applies(registry):
    told = registry.import_("/a/ @one\n/b/[x] @two\n/c/ @three\n")

    assert [problem["line"] for problem in told["problems"]] == [2]
    assert registry.owning() == [("/a/", "@one"), ("/c/", "@three")]


@pytest.mark.parametrize(
    "damage", [{FILE: b"\0\1\2" * 9}, {FILE: "/b/ @two\n", ".factoryops.toml": "[owners\n"}]
)
def test_a_failed_import_changes_nothing(registry, damage):
    registry.import_("/a/ @one\n")
    before = registry.rot("dead_pattern")

    registry.push(damage)
    run = registry.sweep()

    assert code_of(registry.chief.post("repositories/plain/owners-import/")) == (409, "unreadable")
    assert (run["outcome"], registry.owning()) == ("unknown", [("/a/", "@one")])
    assert [finding["message"] for finding in registry.findings("dead_pattern")] == before != []
    assert len(registry.findings("invalid_rule")) == 1
    registry.push({FILE: "/a/ @one\n", ".factoryops.toml": ""})
    assert registry.rot("invalid_rule") == []


def test_a_branch_cannot_make_itself_an_owner(registry, plain):
    registry.import_("* @one\n")
    plain.pull()

    registry.world.land(plain, plain.file_branch("sly", FILE, "* @agent\n"))

    assert registry.who("notes.txt")[0]["owners"] == ["@one"]


def test_gitlabs_sections_add_up(registry):
    text = "* @all\n[Data][2] @data @ops\n/db/\n!/db/seeds/\n^[Docs]\n*.md @docs\n"
    assert registry.import_(text, ".gitlab/CODEOWNERS")["dialect"] == "gitlab"

    answers = registry.who("db/a.md", "db/seeds/a.sql")

    assert [one["owners"] for one in answers] == [["@all", "@data", "@ops", "@docs"], ["@all"]]


def test_an_unknown_name_gets_its_maintainer_by_alias_or_by_registering(registry):
    person("backend")
    registry.import_("/a/ @be-on-forge @backend\n/b/ @be-on-forge @org/data ops@example.invalid\n")

    registry.post("maintainers/backend/edit/", aliases=["@BE-on-forge"])
    told = registry.post("repositories/plain/owners-import/", register=True)

    assert (told["added"], told["unknown"]) == (["org.data", "ops@example.invalid"], [])
    assert sorted(registry.owning()) == [
        *(("/a/", "backend"), ("/b/", "backend")),
        *(("/b/", "ops@example.invalid"), ("/b/", "org.data")),
    ]
    assert registry.get("maintainers/org.data/")["kind"] == "team"
    taken = registry.chief.post("maintainers/", handle="other", aliases=["@ORG/data"])
    assert code_of(taken) == (409, "already_exists")


def test_reassigning_proposes_a_patch_that_changes_only_the_owner(registry, plain):
    person("backend"), person("data")
    registry.import_(b"\xef\xbb\xbf# Owners\r\n*\t@backend\r\n/db/   @Backend # schema\r\n")

    new_owner = registry.post(
        f"owner-rows/{registry.row('backend', '/db/')['id']}/reassign/", successor="data"
    )

    assert (new_owner["state"], registry.who("db/a")[0]["approvers"]) == ("proposed", ["backend"])
    assert "+/db/   @data # schema" in registry.patch()["diff"]
    registry.land_patch()
    assert plain.show(FILE) == b"\xef\xbb\xbf# Owners\r\n*\t@backend\r\n/db/   @data # schema\r\n"
    assert registry.owning() == [("*", "backend"), ("/db/", "data")]
    old = registry.row("backend", "/db/")
    assert (old["ending"], old["successor"], registry.patch()["diff"]) == ("reassigned", "data", "")


def test_a_patch_never_leaves_a_line_with_no_owner(registry):
    person("backend"), person("lead")
    registry.import_("/db/ @backend\n")
    registry.post("maintainers/backend/retire/", reason="Left", force=True)

    without_stewards = registry.patch()
    registry.push({".factoryops.toml": '[owners]\nstewards = ["@lead"]\n'})

    assert (without_stewards["diff"], len(without_stewards["notes"])) == ("", 1)
    assert registry.patch()["content"] == "/db/ @lead\n"


def test_where_the_file_decides_paths_cannot_be_given_away_here(registry):
    registry.import_("/db/ @data\n")

    added = registry.chief.post("areas/", repository="plain", name="docs", patterns=["/docs/"])
    ended = registry.chief.post(f"areas/{registry.rows()[0]['area']}/end/")

    assert [code_of(added), code_of(ended)] == [(409, "file_is_source")] * 2


def test_as_the_source_the_registry_starts_from_the_file_exports_it_and_reports_drift(
    registry, plain
):
    person("backend"), person("data")
    registry.push({FILE: "*   @BACKEND  # all\n", **REGISTRY_DECIDES})
    assert registry.rot("file_drift") == []

    area = {"repository": "plain", "name": "schema", "patterns": ["/db/", "*.sql"]}
    registry.post("areas/", **area, owners=["data"])
    bad = registry.chief.post("areas/", **area | {"name": "x", "patterns": ["/a b\n* @evil"]})

    assert code_of(bad) == (400, "invalid_rule")
    assert (len(registry.rot("file_drift")), registry.who("a.sql")[0]["owners"]) == (1, ["@data"])
    registry.land_patch()
    assert plain.show(FILE).decode().splitlines()[-3:] == [
        "* @BACKEND",
        "/db/ @data",
        "*.sql @data",
    ]
    assert registry.rot("file_drift") == []

    registry.push({FILE: "* @intruder\n"})
    assert len(registry.rot("file_drift")) == 1
    assert registry.owning() == [("*", "backend"), ("schema", "data")]
    registry.land_patch()
    assert registry.rot("file_drift") == []

    registry.post("maintainers/data/retire/", reason="Left", force=True)
    assert (registry.patch()["diff"], "has no owner" in registry.patch()["notes"][0]) == ("", True)


def test_a_limited_token_cannot_make_an_owner_of_another_repository(registry):
    registry.import_("/db/ @ghost\n")

    answer = Caller("outsider", "admin", ["other"]).post(
        "tokens/", name="ghost", role="agent", repositories=["other"]
    )

    assert (answer.status_code, registry.owning()) == (403, [("/db/", "@ghost")])


def test_only_the_owner_their_sponsor_or_an_administrator_confirms_a_row(registry):
    lead, other = person("lead"), person("other")
    registry.post("tokens/", name="bot", role="agent", sponsor="lead")
    registry.import_("/db/ @bot\n")
    route = f"owner-rows/{registry.rows()[0]['id']}/confirm/"

    statuses = [one.post(route).status_code for one in (other, lead, Caller("bot", "agent"))]

    assert statuses == [403, 200, 200]
    assert ok(other.get("maintainers/bot/"))["last_activity_at"] is not None
    assert ok(other.get("maintainers/lead/"))["last_activity_at"] is None


def test_unknown_owners_who_are_named_as_agents_become_agents(registry):
    registry.import_("/db/ @Coder @ann\n")
    route = "repositories/plain/owners-import/"

    assert "They are: @Coder, @ann" in registry.chief.post(route, agents=["codr"]).json()["hint"]
    assert registry.post(route, agents=["coder"])["added"] == ["Coder", "ann"]

    coder, ann = (registry.get(f"maintainers/{name}/") for name in ("Coder", "ann"))
    assert (coder["kind"], coder["sponsor"], ann["kind"]) == ("agent", "chief", "person")
