"""What people do with accounts, owners and queues, in Chromium."""

import json
import os
import re
from unittest import mock

from playwright.sync_api import expect

from accounts.models import Event, Token, User
from queues.models import Entry, LiveLog, Queue
from queues.services import health
from registry.models import Maintainer
from tests.support.browser import MARKUP, follow, needs_browser
from tests.support.owners import FILE, ok, person
from tests.support.work import Desk, code_of, contract
from tests.support.world import Caller

pytestmark = needs_browser
expect.set_options(timeout=120_000)

SECRET = "ghp_" + "a1" * 18


def press(within, name):
    follow(within.get_by_role("button", name=name, exact=True))


def fill(page, **values):
    for name, value in values.items():
        page.locator(f"#content [name={name}]").fill(value)


def said(page):
    return " ".join(page.locator(".messagelist, form .errornote, .errorlist").all_inner_texts())


def buttons(page):
    return page.locator("#buttons button:enabled").all_inner_texts()


def test_accounts_tokens_and_approvals(registry, world, plain, browser_page):
    page = browser_page("admin")
    own = User.objects.get(username="admin-person")

    page.goto(f"/admin/accounts/user/{own.pk}/change/")
    page.get_by_label("Role").select_option("viewer")
    press(page, "Save")
    assert "the only administrator" in said(page)

    page.goto("/admin/accounts/user/add/")
    fill(page, username="ada", password1="an odd password", password2="an odd password")
    page.get_by_label("Role").select_option("admin")
    press(page, "Save")
    assert "required" in page.inner_text(".field-email")
    fill(page, email="ada@x.invalid", password1="an odd password", password2="an odd password")
    press(page, "Save")
    token = Caller("ada", "admin")
    page.get_by_label("Role").select_option("agent")
    press(page, "Save")
    assert code_of(token.post("repositories/plain/pause/", reason="x")) == (403, "forbidden")

    page.goto("/admin/accounts/token/add/")
    fill(page, name="AGENT", repositories="Plain")
    press(page, "Create token")
    assert ("only in case" in said(page), "Did you mean 'plain'?" in said(page)) == (True, True)
    fill(page, name="bot", repositories="plain")
    with page.expect_navigation():
        page.get_by_role("button", name="Create token").dblclick()
    assert page.inner_text("#secret").startswith("fo_")
    page.reload()
    assert ("sent before" in said(page), Token.objects.filter(user__username="bot").count()) == (
        True,
        1,
    )

    person("bare")
    config = '[approvals]\nareas = ["db"]\n'
    registry.push({FILE: "/db/ @bare @ada\n", ".factoryops.toml": config})
    with mock.patch.dict(os.environ, GIT_AUTHOR_EMAIL="b@home.invalid"), plain.branch("work"):
        plain.write("a.txt", "unowned\n")
        plain.write("db/[a].sql", f"DROP TABLE {MARKUP};\n")
        plain.commit("Tidy the tables")
    (entry,) = world.land(plain, "work")
    page.goto(address := f"/admin/queues/entry/{entry['id']}/change/")
    assert "bare has no email address, and so may have written it" in page.inner_text(".reason")
    assert "Review and approve" not in buttons(page)

    page = browser_page("ada", "an odd password")
    page.goto(address)
    press(page, "Review and approve")
    assert re.search("b@home.invalid.*Tidy the tables", page.inner_text(".commits"), re.S)
    first, second = page.locator(".file").all_inner_texts()
    assert re.search(rf"db/\[a\].sql.*yours.*\+DROP TABLE {MARKUP}", first, re.S)
    assert "+unowned" in second
    fill(page, reason=f"With {SECRET}")
    press(page, "Approve")
    assert "looks like a secret" in said(page)
    fill(page, reason="Fine")
    press(page, "Approve")
    world.settle()
    assert world.outcome(entry["id"]) == "landed"
    assert SECRET not in str(list(Event.objects.values("data")))
    page.goto(address.replace("change", "review"))
    assert page.locator(".file").count() == 2


def test_owners_and_work_claim_only_what_they_did(registry, world, plain, browser_page):
    for name in ("old", "first", "second", "gone"):
        person(name)
    files = {"db/a": "", "web/a": "", "migrations/001_a.sql": ""}
    registry.push(files | {FILE: "/db/ @old\n/dead/ @old\n/web/ @ghost @gone\n"})
    registry.import_()
    registry.post("maintainers/gone/retire/", reason="Left", force=True)
    registry.sweep()
    desk, lost = Desk(world, plain), Caller("lost", "agent")
    registry.post("maintainers/lost/edit/", sponsor="chief")
    desk.claim(desk.ready("HELD"), lost)
    ok(lost.post("reservations/", repository="plain", namespace="migrations", type="hold"))
    desk.act(desk.ready("DROPPED"), "cancel", desk.lead)
    desk.ready("NEEDY", contracts={"consume": ["DROPPED"]})
    User.objects.filter(username="lost").update(is_active=False)
    health.pulse(*health.PARTS)

    page = browser_page("admin")
    front = page.inner_text("#live")
    for words in ("lost cannot work on it", "lost holds migrations", "DROPPED is cancelled"):
        assert words in front
    page.goto("/admin/registry/staleownerrow/")
    assert f"Stale owner rows ({page.locator('#result_list tbody tr').count()})" in front
    assert "Confirm" not in page.inner_text("select[name=action]")

    page.goto("/admin/workitems/workitem/add/")
    content = json.dumps(contract("DROPPED")).encode()
    page.set_input_files(
        "[name=contract]", {"name": "c", "mimeType": "text/json", "buffer": content}
    )
    press(page, "Import a contract")
    assert re.search("Nothing changed.*is cancelled", page.inner_text(".messagelist .warning"))

    page.goto(f"/admin/registry/ownerrow/{registry.row('old', '/db/')['id']}/change/")
    for successor in ("first", "second"):
        press(page, "Reassign")
        page.get_by_label("Successor").select_option(successor)
        press(page, "Reassign")
    assert registry.owning("proposed") == [("/db/", "second")]
    press(page, "Confirm")
    assert ("no longer goes to second" in said(page), registry.owning("proposed")) == (True, [])

    page.goto(f"/admin/registry/maintainer/{Maintainer.objects.get(handle='lost').pk}/change/")
    for outcome in ("is saved", "Nothing changed"):
        press(page, "Edit")
        page.get_by_label("Sponsor").select_option("")
        press(page, "Save")
        assert outcome in said(page)
    assert registry.get("maintainers/lost/")["sponsor"] is None
    press(page, "Retire")
    assert re.search(r"Not before \d{4}-.* UTC", page.inner_text("#content"))
    fill(page, reason="Lost")
    press(page, "Retire")
    assert "Nothing is revoked or taken back before" in said(page)


def test_a_repository_is_added_and_its_queue_is_run(world, plain, browser_page):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.file_branch("release", "release.txt")
    world.projects["plain"] = plain
    page = browser_page("admin")

    page.goto("/admin/registry/repository/add/")
    fill(page, name="-", url="https://ada:hunter2@localhost/shop.git")
    press(page, "Add repository")
    assert page.input_value("[name=url]") == "https://localhost/shop.git"
    fill(page, name="plain", url=str(plain.remote))
    press(page, "Add repository")
    assert "wait for doctor" in page.inner_text("#next")
    world.settle()
    expect(page.locator("#next")).to_contain_text("submit a branch")
    assert page.inner_text("#namespaces tbody").split() == ["migrations", "sql"]
    assert "main is at" in page.inner_text("#checks")
    world.admin.post("repositories/plain/targets/", branch="release")
    queue, _second = Queue.objects.order_by("pk")

    first, second, third = (
        world.submit(
            plain, plain.file_branch(name, f"migrations/002_{name}.sql", name), run="night"
        )
        for name in ("posts", "likes", "tags")
    )
    page.goto(address := f"/admin/queues/queue/{queue.pk}/change/")
    lane = page.get_by_role("region", name="Lane migrations")
    assert re.findall(r"probably (\d+)", lane.inner_text()) == ["002", "003", "004"]
    row = lane.get_by_role("row").filter(has_text="tags")
    row.get_by_text("Act").click()
    row.get_by_label("Priority").fill("")
    row.get_by_label("Reason").press_sequentially("Urg")
    world.agent.post(f"entries/{first}/cancel/", reason="Not wanted")
    expect(row).to_contain_text("probably 003")
    page.keyboard.type("ent")
    press(row, "Set priority")
    assert ("required" in said(page), page.input_value("[name=reason]")) == (True, "Urgent")
    fill(page, priority="5")
    press(page, "Set priority")

    row = lane.get_by_role("row").filter(has_text="likes")
    row.get_by_text("Act").click()
    press(row, "Cancel the entry")
    assert ("needs a reason" in said(page), Entry.objects.get(pk=second).state) == (True, "queued")
    world.admin.post("repositories/plain/pause/", lane="migrations", reason="Freeze")
    follow(page.get_by_role("link", name="Go back"))
    lane.locator(".reason").get_by_label("Reason").fill("Thawed")
    press(lane, "Resume")
    timeline = " ".join(page.inner_text("#timeline").split())
    for told in (
        f"cancelled agent Entry {first} .*Not wanted",
        f"prioritized admin-person Entry {third} priority: 0 → 5 reason: Urgent",
        "queue.resumed admin-person lane migrations reason: Thawed",
    ):
        assert re.search(told, timeline)

    entry, lines = Entry.objects.get(pk=third), "line\n" * 300
    LiveLog.objects.create(entry=entry, fence=entry.claim.fence, title="tests", output=lines)
    page.goto(f"/admin/queues/entry/{third}/change/")
    log = page.locator("pre.running")
    assert log.evaluate("log => [log.scrollTop > 1000, log.scrollTop = 90]") == [True, 90]
    LiveLog.objects.update(output=f"{lines}more")
    expect(log).to_contain_text("more")
    assert log.evaluate("log => log.scrollTop") == 90

    world.pass_time()
    assert [world.entry(one)["allocations"][0]["new"] for one in (third, second)] == [
        "002_tags",
        "003_likes",
    ]
    page.goto(address.replace("change/", "report/?run=nihgt"))
    assert "Did you mean 'night'?" in said(page)
    follow(page.get_by_role("link", name="night"))
    facts = " ".join(page.inner_text(".facts").split())
    assert "Landed 2 Rejected 0 Cancelled 1 Superseded 0 Still live 0 Renumbered 1" in facts
