import re

from django.contrib import admin
from django.urls import reverse

from accounts.models import Event
from queues.models import Entry, Pause, Queue, Reservation
from registry.models import Finding, OwnerRow, OwnerSource, StaleOwnerRow, Target
from tests.support.browser import MARKUP, follow, needs_browser, staff
from tests.support.work import Desk

WRITTEN_BY_THE_SERVICE = (Event, Queue, Reservation, Finding, OwnerRow, OwnerSource, StaleOwnerRow)


def test_every_page_opens(world, plain, client):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
        plain.write("CODEOWNERS", "/dead/ @agent\n")
    desk = Desk(world, plain)
    desk.land(desk.ready(), plain.file_branch("docs", "migrations/002_docs.sql"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    world.admin.post("sweeps/", kind="rot")
    client.force_login(staff("admin"))

    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        pages = [
            reverse(f"{name}_changelist"),
            reverse(f"{name}_change", args=[model.objects.first().pk]),
        ]
        assert [client.get(page).status_code for page in pages] == [200, 200], model
        assert model is Event or 'id="timeline"' in client.get(pages[1]).text, model
        assert client.get(pages[0], {"q": "x"}).status_code == 200
        assert client.get(reverse(f"{name}_add")).status_code == (
            403 if model in WRITTEN_BY_THE_SERVICE else 200
        )
        assert (
            client.post(reverse(f"{name}_delete", args=[model.objects.first().pk])).status_code
            == 403
        )


def test_the_forms_go_through_the_services(world, plain, client):
    client.force_login(staff("admin"))
    client.post("/admin/registry/repository/add/", {"name": "plain", "url": str(plain.remote)})
    world.projects["plain"] = plain
    target = Target.objects.get().pk
    client.post("/admin/queues/pause/add/", {"target": target, "reason": "Freeze"})
    refused = client.post("/admin/queues/entry/add/", {"target": target, "branch": "docs"})
    client.post("/admin/queues/entry/add/", {"target": target, "branch": plain.file_branch("docs")})
    client.post(
        "/admin/queues/pause/", {"action": "resume", "_selected_action": Pause.objects.get().pk}
    )
    token = client.post("/admin/accounts/token/add/", {"name": "new", "role": "agent", "days": 1})

    assert "The remote has no branch" in refused.text
    assert re.search(r'id="secret">fo_', token.text)
    assert [
        event.action for event in Event.objects.filter(actor="admin-person").order_by("pk")
    ] == [
        *(
            "account.logged_in",
            "repository.added",
            "target.added",
            "queue.doctor_asked",
            "queue.paused",
            "entry.submitted",
            "queue.resumed",
        ),
        *("account.created", "maintainer.added", "token.created"),
    ]


def test_an_items_page_shows_its_contract_leases_callbacks_and_entries(world, plain, client):
    desk = Desk(world, plain)
    item = desk.ready(intent=MARKUP, forbidden_change_scope={"paths": ["docs.txt"]})
    desk.call_back(item, desk.claim(item), 1, note=f"halfway {MARKUP}")
    desk.expire(item)
    desk.land(item, plain.file_branch("docs"))
    client.force_login(staff("dispatcher"))
    address = f"/admin/workitems/workitem/{item}/change/"

    page = client.get(address).text
    client.post(address, {"button": "cancel", "answered": 1})

    for words in (
        "forbidden_change_scope.paths",
        "expired",
        "halfway",
        "which the contract forbids",
    ):
        assert words in page
    assert (MARKUP in page, desk.state(item)) == (False, "cancelled")


def test_a_viewer_changes_nothing_here_either(world, plain, client):
    entry = world.submit(plain, plain.file_branch("docs"))
    client.force_login(staff("viewer"))
    events = Event.objects.count()

    client.post(f"/admin/queues/entry/{entry}/change/", {"button": "cancel"})
    client.post("/admin/queues/entry/", {"action": "cancel", "_selected_action": entry})
    client.post("/admin/registry/repository/plain/url/", {"url": str(plain.remote)})

    assert Event.objects.count() == events
    for page in ("accounts/user/", "accounts/token/add/", "queues/entry/add/", "queues/pause/add/"):
        assert client.get(f"/admin/{page}").status_code == 403


def test_guessing_passwords_is_stopped(world, client):
    name = staff("admin").username
    for _ in range(10):
        client.post("/admin/login/", {"username": name, "password": "guess"})

    assert client.post("/admin/login/", {"username": name, "password": "secret"}).status_code == 429


@needs_browser
def test_an_entrys_page_in_a_browser(world, plain, browser_page):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.configure(queue={"verify": ["! cat bad.txt"]})
    branches = [
        plain.file_branch(one, f"migrations/002_{one}.sql", one) for one in ("posts", "likes")
    ]
    _, likes, bad = world.land(plain, *branches, plain.file_branch(MARKUP, "bad.txt", MARKUP))

    page = browser_page("admin")
    follow(page.get_by_role("link", name="Entries"))
    follow(page.get_by_role("link", name="likes"))
    landed = page.inner_text("#content")
    page.goto(f"/admin/queues/entry/{bad['id']}/change/")
    rejected, images = page.inner_text("#content"), page.locator("#content img").count()
    follow(page.get_by_role("button", name="Retry"))
    page.get_by_text("Retry of").wait_for()

    for words in ("002_likes", "003_likes", likes["landed_sha"], "Timeline", "cat bad.txt"):
        assert words in landed
    assert (rejected.count(MARKUP) >= 3, images) == (True, 0)
    assert Entry.objects.live().get().retry_of_id == bad["id"]
