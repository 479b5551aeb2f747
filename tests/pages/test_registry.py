"""The registry in the admin."""

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts.models import Event, User
from registry.models import Area, Maintainer
from tests.support.browser import follow, needs_browser, staff
from tests.support.owners import FILE, person

STALE = "/admin/registry/staleownerrow/"
MARKUP = "<img/src=x/onerror=alert(1)>"


@pytest.fixture
def stale(registry):
    person("quiet"), person("heir")
    registry.post("maintainers/quiet/edit/", aliases=["quiet@example.invalid"])
    files = {f"{name}/a": "" for name in ("db", "api", MARKUP, "web")}
    rules = "".join(f"/{path[:-1]} @quiet\n" for path in files)
    registry.push({FILE: rules}, days_ago=120)
    registry.push(files, by="heir")
    registry.sweep()
    return {row["area_name"]: row["id"] for row in registry.rows(stale=True)}


@needs_browser
def test_stale_rows_are_mended_in_a_browser(registry, stale, browser_page):
    name = staff("admin").username

    page = browser_page(name)

    def act(action, area, reason):
        page.goto(STALE)
        page.get_by_role("row").filter(has_text=area).get_by_role("checkbox").check()
        page.get_by_label("Action:").select_option(label=action)
        page.get_by_label("Reason:").fill(reason)
        follow(page.get_by_role("button", name="Go"))

    page.get_by_role("heading", name="Stale owner rows (4)").wait_for()
    follow(page.get_by_role("link", name="Stale owner rows"))
    listed, images = page.inner_text("#content"), page.locator("#result_list img").count()
    act("Confirm", "/db/", "Still mine")
    act("Snooze", "/api/", "After the release")
    follow(page.get_by_role("button", name="Snooze"))
    act("Reassign", "/web/", "Moved teams")
    suggestion = page.inner_text("#content")
    page.get_by_label("Successor").select_option("heir")
    follow(page.get_by_role("button", name="Reassign"))
    follow(page.get_by_role("link", name="quiet").last)
    trail = page.inner_text("#timeline")
    act("Retire the owner", MARKUP, "Left")
    preview = page.inner_text("#content")
    page.get_by_label("Retire now").check()
    follow(page.get_by_role("button", name="Retire", exact=True))
    page.get_by_text("quiet is retired.").wait_for()
    page.goto("/admin/accounts/event/")
    page.locator("#searchbar").fill(name)
    follow(page.get_by_role("button", name="Search"))
    found = page.inner_text("#result_list")

    for words in ("has done nothing in /db/", "Beat has never started the rot sweep", MARKUP):
        assert words in listed
    assert (images, "/web/ is changed most by heir" in suggestion) == (0, True)
    for words in (name, "is_leaving: False → True", "reason: Moved teams"):
        assert words in trail
    assert ("2 tokens" in preview, preview.count("orphaned")) == (True, 3)
    for action in ("owner_row.confirmed", "finding.snoozed", "maintainer.retired"):
        assert action in found
    reasons = {e.action: e.data.get("reason") for e in Event.objects.filter(actor=name)}
    assert [
        reasons[a] for a in ("owner_row.confirmed", "finding.snoozed", "maintainer.retired")
    ] == [*("Still mine", "After the release", "Left")]


def test_the_stale_list_is_filtered_and_its_queries_do_not_grow(registry, stale, client):
    client.force_login(staff("viewer"))
    registry.post(f"findings/{registry.findings('owner_inactive')[0]['id']}/snooze/")

    def shown(**query):
        with CaptureQueriesContext(connection) as queries:
            page = client.get(STALE, query)
        return page.context["cl"].result_count, len(queries)

    (three, queries), (one, fewer) = shown(), shown(snoozed="yes")

    assert (three, one, queries) == (3, 1, fewer)
    assert [shown(kind=kind)[0] for kind in ("owner_inactive", "dead_pattern")] == [3, 0]


def test_a_viewer_can_run_none_of_the_actions(registry, stale, client):
    client.force_login(staff("viewer"))
    events = Event.objects.count()
    answers = {"answered": 1, "successor": "heir", "maintainer": "heir", "days": 1, "reason": "x"}

    for model, pages in admin.site._registry.items():
        if model._meta.app_label == "registry":
            address = reverse(f"admin:registry_{model._meta.model_name}_changelist")
            for action in pages.actions:
                chosen = {"action": action, "_selected_action": model.objects.first().pk}
                client.post(address, chosen | answers)

    assert Event.objects.count() == events


def test_an_edit_in_the_admin_shows_with_its_reason_before_and_after(registry, stale, client):
    client.force_login(staff("admin"))
    quiet, account = Maintainer.objects.get(handle="quiet"), User.objects.get(username="heir")
    edit = {"button": "edit", "answered": 1}
    area = {"repository": Area.objects.first().repository_id, "name": "Billing", "approvals": 1}
    rights = {"kind": "person", "role": "dispatcher", "is_active": "on", "reason": "Promoted"}

    pages = [
        client.post(
            f"/admin/registry/maintainer/{quiet.pk}/change/",
            edit | {"aliases": "@q", "reason": "Renamed"},
            follow=True,
        ),
        client.post("/admin/registry/area/add/", area | {"owners": "heir"}, follow=True),
        client.post(
            f"/admin/accounts/user/{account.pk}/change/", rights | {"_continue": 1}, follow=True
        ),
    ]

    assert ("quiet@example.invalid → @q" in pages[0].text, "Renamed" in pages[0].text) == (
        True,
        True,
    )
    assert "heir (approver, active)" in pages[1].text
    assert ("agent → dispatcher" in pages[2].text, "Promoted" in pages[2].text) == (True, True)


def test_a_paths_owners_are_shown_by_section_and_without_the_remote(registry, plain, client):
    rules = "[Code]\n/src/ @chief\n*.ts @agent\n[Docs][2]\n/src/ @chief\n!/src/gen/\n"
    registry.import_(rules, ".gitlab/CODEOWNERS")
    client.force_login(staff("viewer"))

    def ask(path):
        return client.get("/admin/registry/area/who/", {"repository": "plain", "path": path})

    assert [
        (str(m.area), m.overridden_by and str(m.overridden_by))
        for m in ask("./src/gen/a.ts").context["matches"]
    ] == [
        *(("[Code] *.ts", None), ("[Docs] !/src/gen/", None)),
        *(("[Docs] /src/", "[Docs] !/src/gen/"), ("[Code] /src/", "[Code] *.ts")),
    ]
    assert "leads out of the repository" in ask("src/../../x").text
    assert "Nobody owns it" in ask("/").text
    plain.remote.rename(plain.remote.with_name("away"))
    shown = ask("src/a.py").text
    assert ("as the registry last read it" in shown, "(2 are needed)" in shown) == (True, True)
