"""The front page, the queue's page and reports."""

import json
from datetime import timedelta

from django.contrib import admin
from django.db.models.functions import Now
from django.urls import reverse
from markdown_it import MarkdownIt

from accounts.models import Event
from queues import tasks
from queues.models import Entry, Queue
from queues.services import health
from tests.drizzle.test_gate import commit_markers
from tests.support.browser import MARKUP, staff
from tests.support.owners import FILE
from tests.support.work import Desk


def queue_page():
    return reverse("admin:queues_queue_change", args=[Queue.objects.get().pk])


def test_the_front_page_names_what_needs_someone_and_nothing_else(world, plain, client):
    client.force_login(staff("viewer"))

    def matters():
        page = client.get("/admin/")
        return [one.title for one in page.context["matters"]], "Nothing is stuck" in page.text

    assert matters() == ([], False), "the workers are silent"
    health.pulse(*health.PARTS)
    assert matters() == ([], True)

    plain.configure(queue={"verify": ["false"]})
    world.land(plain, plain.file_branch("docs"), plain.file_branch("owners", FILE, ""))
    desk = Desk(world, plain)
    desk.claim(silent := desk.ready("SILENT"), by=desk.lead)
    desk.expire(silent)
    stuck = desk.ready("STUCK", terminal_gap_states=["UNCLEAR"])
    desk.act(stuck, "block", fence=desk.claim(stuck), state="UNCLEAR")
    found = ["Broken targets", "Approvals waiting", "Blocked work", "Expired leases"]
    assert matters() == (found, False)

    world.admin.post("repositories/plain/pause/", reason="Freeze")
    assert "Paused" in matters()[0]


def test_a_stall_is_told_once_and_ends_with_the_next_landing(world, plain, client):
    client.force_login(staff("viewer"))
    world.submit(plain, plain.file_branch("docs"))
    Entry.objects.update(submitted_at=Now() - timedelta(hours=2))

    for _ in range(2):
        tasks.look_at_target(Queue.objects.get().pk)
    assert Event.objects.filter(action="queue.stalled").count() == 1
    assert "none has ended for a long time" in client.get("/admin/").text

    world.pass_time()
    world.pass_time()
    assert "Stuck queues" not in client.get("/admin/").text


def test_a_long_pause_is_no_stall(world, plain):
    world.submit(plain, plain.file_branch("docs"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    Entry.objects.update(submitted_at=Now() - timedelta(hours=2))
    world.admin.post("repositories/plain/resume/")

    tasks.look_at_target(Queue.objects.get().pk)

    assert (Entry.objects.get().state, Queue.objects.get().stalled_at) == ("queued", None)


def test_the_queues_buttons_need_a_role_and_overrides_a_reason(world, plain, client):
    first, second = (world.submit(plain, plain.file_branch(name)) for name in ("first", "second"))

    def press(button, **values):
        return client.post(queue_page(), {"button": button, **values}, follow=True)

    def order(page):
        return [place.entry.pk for place in page.context["lanes"][0].places]

    client.force_login(staff("viewer"))
    events = Event.objects.count()
    for button in ("pause", "resume", "repair", "cancel", "prioritize", "approve", "retry"):
        assert "<summary" not in press(button, entry=first, priority=1, reason="x").text
    assert Event.objects.count() == events

    client.force_login(staff("dispatcher"))
    for page in (queue_page(), f"/admin/queues/entry/{first}/change/", "/admin/queues/entry/"):
        asked = {"button": "cancel", "action": "cancel", "entry": first, "_selected_action": first}
        assert "needs a reason" in client.post(page, asked).text
    assert "needs a reason" in press("prioritize", entry=second, priority=5).text
    assert "is required" in press("prioritize", entry=second, priority="", reason="x").text
    assert order(client.get(queue_page())) == [first, second]
    assert order(press("prioritize", entry=second, priority=5, reason="Urgent")) == [second, first]
    assert order(press("cancel", entry=first, reason="Not wanted")) == [second]
    assert len(order(press("retry", entry=first))) == 2
    own = Event.objects.filter(actor="dispatcher-person").exclude(action="account.logged_in")
    told = own.values_list("data", flat=True)
    assert ("Urgent" in str(list(told)), "Not wanted" in str(list(told))) == (True, True)


def test_a_repair_of_a_broken_target_is_queued_from_the_page(world, drizzle, client):
    shop = drizzle()
    with shop.on_main():
        commit_markers(shop)
    (posts,) = world.land(shop, shop.table_branch("posts", start="main^"))
    assert world.outcome(posts) == "waiting: target_broken"
    client.force_login(staff("admin"))
    assert "Queue a repair" in client.get(queue_page()).text

    client.post(queue_page(), {"button": "repair", "reason": "A bad merge"})
    world.settle()

    assert [entry.state for entry in Entry.objects.all()] == ["landed"] * 2
    again = world.admin.post("repositories/sqlite/repair/", reason="Again")
    assert (again.status_code, again.json()["code"]) == (409, "nothing_to_land")


def test_a_repair_that_would_lose_a_migration_is_refused_and_a_branch_can_be_named(world, drizzle):
    shop = drizzle()
    world.register(shop)
    with shop.on_main():
        shop.write("drizzle/0001_later.sql", "SELECT 1;")
        commit_markers(shop)

    refused = world.admin.post("repositories/sqlite/repair/", reason="x")
    named = world.admin.post(
        "repositories/sqlite/repair/", reason="x", branch=shop.file_branch("a")
    )

    assert (refused.status_code, "_journal.json" in refused.json()["detail"]) == (409, True)
    assert (named.json()["branch"], named.json()["emergency"]) == ("a", True)


def test_a_report_covers_a_run_or_a_time_range_in_each_form(world, plain, client):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.configure(queue={"verify": ["test ! -e bad.txt"]})
    branches = [plain.file_branch(name, f"migrations/002_{name}.sql", name) for name in "ab"]
    world.submit(plain, "a")
    world.land(plain, *branches, plain.file_branch("bad"), run="night")
    (later,) = world.land(plain, plain.file_branch("docs"))

    def report(**query):
        return world.agent.get("repositories/plain/report/", **query).json()

    night, moment = report(run="night"), later["submitted_at"]
    assert [night[name] for name in ("landed", "renumbered", "rejected_by_cause")] == [
        *(2, 1, {"verify_failed": 1})
    ]
    assert night["verifications_per_landing"] == 1.5
    assert [sum(s[end] for s in night["timeline"]) for end in ("landed", "rejected")] == [2, 1]
    waits = night["namespaces"]["migrations"]["waits"]
    assert waits["median_seconds"] <= waits["p90_seconds"] == waits["longest_seconds"]
    counted = [report(**query)["landed"] for query in ({}, {"since": moment}, {"until": moment})]
    assert (counted, report(run="other")["timeline"]) == ([3, 1, 2], [])
    assert "| `migrations` | `b` | `002_b` | `003_b` |" in night["markdown"]

    client.force_login(staff("viewer"))
    address = reverse("admin:queues_queue_report", args=[Queue.objects.get().pk])
    page, as_json, as_markdown = (
        client.get(address, {"run": "night", "as": form}).text for form in ("", "json", "markdown")
    )
    assert ("<svg" in page, json.loads(as_json)["landed"]) == (True, 2)
    assert as_markdown == night["markdown"]
    assert client.get(address, {"since": "soon", "as": "json"}).status_code == 400


def test_markup_stays_text_on_every_page_and_in_markdown(registry, plain, client):
    world, hostile = registry.world, f"{MARKUP}`|`**b**"
    registry.push({FILE: f"/{MARKUP} @agent\n", "migrations/001_start.sql": ""})
    plain.configure(queue={"verify": [f"! cat bad.txt # {MARKUP}"]})
    registry.sweep()
    desk = Desk(world, plain)
    item = desk.ready(intent=hostile, terminal_gap_states=[hostile])
    plain.file_branch(f"{MARKUP}`|", "bad.txt", f"\n\n{hostile}\n```\n[a](http://x.invalid)")
    assert desk.land(item, f"{MARKUP}`|")["state"] == "rejected"
    desk.call_back(item, fence := desk.claim(item), 1, note=hostile)
    desk.act(item, "block", fence=fence, state=hostile, detail=hostile)
    urgent = plain.file_branch(f"a{MARKUP}", "migrations/001_<b>.sql")
    world.land(plain, urgent, by=world.admin, emergency=True, reason=hostile, run=MARKUP)
    registry.post("repositories/plain/pause/", reason=hostile)
    world.submit(plain, plain.file_branch(f"b{MARKUP}", "b.txt"), by=world.admin)
    client.force_login(staff("admin"))

    pages = ["/admin/", reverse("admin:queues_queue_report", args=[Queue.objects.get().pk])]
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        pages += [reverse(f"{name}_changelist")]
        pages += [reverse(f"{name}_change", args=[row.pk]) for row in model.objects.all()]
    texts = {page: client.get(page).text for page in pages}
    rendered = MarkdownIt("commonmark").enable("table")
    report = rendered.render(registry.get("repositories/plain/report/")["markdown"])

    assert [page for page, text in texts.items() if "<img/" in text or "001_<b>" in text] == []
    assert sum("&lt;img/" in text for text in texts.values()) >= 15
    assert report.count("&lt;img/") >= 4
    assert [tag for tag in ("<img", "<strong", "<a ", "<b>", "<pre") if tag in report] == []
