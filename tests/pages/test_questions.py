"""An operator's questions, asked in a browser."""

import pytest
from playwright.sync_api import expect

from accounts.models import Event
from queues import tasks
from queues.models import Queue
from registry.models import OwnerSource
from tests.support.browser import MARKUP, follow, needs_browser
from tests.support.owners import FILE, person
from tests.support.work import Desk
from tests.support.world import Caller

pytestmark = needs_browser
expect.set_options(timeout=60_000)
LISTS = [
    *("registry/area", "registry/ownerrow", "registry/staleownerrow", "registry/maintainer"),
    *("registry/finding", "registry/sweeprun", "registry/ownersource", "workitems/workitem"),
    *("queues/reservation", "queues/entry", "queues/queue", "accounts/event", "accounts/token"),
    *("accounts/user", "registry/repository"),
]
# Words that lie on two lines, though they are short enough for one.
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.querySelector("#content"), 4), broken = [];
    for (let text; (text = texts.nextNode()); ) {
        for (const word of text.data.matchAll(/(?<!\\S)[A-Za-z]{2,14}(?=[.,:]?(\\s|$))/g)) {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const lines = new Set([...range.getClientRects()].map((box) => box.top));
            if (lines.size > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""
CUT_OFF = """(parts) => [...document.querySelectorAll(parts)]
    .some((part) => part.scrollWidth > part.clientWidth + 1)"""


def rows(page, table="#result_list"):
    return [" ".join(row.split()) for row in page.locator(f"{table} tbody tr").all_inner_texts()]


def press(page, name):
    follow(page.get_by_role("button", name=name, exact=True))


def search(page, where, words):
    page.goto(f"/admin/{where}/")
    page.locator("#searchbar").fill(words)
    press(page, "Search")
    return rows(page)


def told(page):
    return page.inner_text(".messagelist")


@pytest.fixture
def owned(registry):
    person("ann"), person("heir")
    rules = (
        f"* @chief\n/src/ @ann\n/src/cart/ @coder @review-bot\n/docs/[a].md @ann\n/{MARKUP} @ann\n"
    )
    registry.push({FILE: rules, "src/cart/total.ts": "", "migrations/001_start.sql": ""})
    return registry


def test_who_owns_a_path_and_what_is_under_way(owned, browser_page):
    page = browser_page("admin")
    page.goto("/admin/registry/area/")
    assert "The owners of plain have not been imported yet" in page.inner_text(".notice")

    follow(page.get_by_role("link", name="Who owns this path?"))
    page.get_by_label("Path").fill("/src/cart")
    press(page, "Show the owners")
    winner, *overridden = rows(page, "#matches")
    assert winner.startswith(f"/src/cart/ {FILE}, line 3 decides @coder is no maintainer")
    assert overridden == [
        f"/src/ {FILE}, line 2 overridden by /src/cart/ ann",
        f"* {FILE}, line 1 overridden by /src/cart/ chief",
    ]
    found = search(page, "registry/area", "src/cart/total.ts")
    assert [row.split()[0] for row in found] == ["*", "/src/", "/src/cart/"]

    page.goto("/admin/registry/ownersource/")
    assert "1 faulty line" in rows(page)[0]
    follow(page.locator("#result_list").get_by_role("link", name="plain"))
    assert "Line 4:" in page.inner_text(".field-problems")
    press(page, "Add unknown owners as maintainers")
    page.get_by_label("@coder").select_option("agent")
    press(page, "Add unknown owners")
    assert told(page) == "Added coder (agent), review-bot (agent)."
    assert Caller("coder", "agent").token.user.kind == "agent"

    owned.post(f"owner-rows/{owned.row('ann', '/src/')['id']}/reassign/", successor="heir")
    going, coming = search(page, "registry/ownerrow", "/src/")[::-1][::3]
    assert "goes to heir once the patch lands" in going
    assert "joins once the patch lands" in coming
    assert "needs a patch for 2 owner rows. It has not been queued" in page.inner_text(".notice")
    entry = owned.post("repositories/plain/owners-patch/")["entry"]
    page.reload()
    assert f"Entry {entry} is in the queue with it" in page.inner_text(".notice")

    desk = Desk(owned.world, owned.project)
    desk.claim(desk.ready(), Caller("coder", "agent"))
    owned.post("maintainers/coder/retire/", reason="Replaced", successor="heir")
    assert "successor: heir" in search(page, "registry/maintainer", "coder")[0]
    assert "goes to heir on retirement" in search(page, "registry/ownerrow", "coder")[0]

    owned.sweep("retirement")
    opened = owned.sweep()["counts"]["opened"]
    page.goto("/admin/registry/sweeprun/")
    rot, retirement = rows(page)
    assert f"complete It has opened {opened} findings and resolved 0" in rot
    assert "too early to judge everyone It has changed nobody" in retirement
    follow(page.locator("#result_list").get_by_role("link", name="Rot sweep"))
    assert page.locator(".field-shown_steps").get_by_role("link").count() == opened

    OwnerSource.objects.update(table={"source": "registry"})
    page.goto("/admin/registry/area/add/")
    page.get_by_label("Name:").fill("Billing")
    page.get_by_label("Patterns").fill("!billing/")
    press(page, "Add area")
    assert page.locator(".errornote").count() == 1
    assert page.get_by_label("Patterns").input_value() == "!billing/"


def test_work_is_taken_back_holds_are_handed_over_and_the_trail_tells_of_it(owned, browser_page):
    world, desk, other = owned.world, Desk(owned.world, owned.project), Caller("other", "agent")
    item = desk.add({"task_id": "DEV-7", "intent": "Round the totals"})
    desk.ready("DEV-8")
    page = browser_page("admin")

    page.goto(f"/admin/workitems/workitem/{item}/change/")
    page.get_by_label("Reason").fill("For the release")
    press(page, "Dispatch")
    desk.call_back(item, desk.claim(item, other), 1, other, tests="12 passed")
    expect(page.locator("#timeline")).to_contain_text('{"tests": "12 passed"}')
    assert [len(search(page, "workitems/workitem", q)) for q in ("other", "totals", "x")] == [
        1,
        1,
        0,
    ]

    page.goto(f"/admin/workitems/workitem/{item}/change/")
    press(page, "End the lease")
    assert "other holds it, with fence 1." in page.inner_text("#content")
    page.get_by_label("Reason").fill("It is stuck")
    press(page, "End the lease")
    assert (told(page), desk.state(item)) == ("The lease on DEV-7 has ended.", "ready")
    desk.claim(item)
    desk.expire(item)
    tasks.expire()
    press(page, "Cancel")
    assert desk.state(item) == "ready"
    press(page, "Cancel the item")
    press(page, "Reopen")
    assert ("as a draft" in told(page), desk.state(item)) == (True, "draft")

    trail = search(page, "accounts/event", "dev-7")
    assert [row.split()[4].removeprefix("work_item.") for row in trail[:5]] == [
        *("reopened", "cancelled", "expired", "leased", "lease_ended")
    ]
    assert ("12 passed" in trail[5], "reason: For the release" in trail[8]) == (True, True)
    for day, count in (("2020-01-01", 0), (f"{Event.objects.last().at:%Y-%m-%d}", len(trail))):
        page.get_by_label("To:", exact=True).fill(day)
        press(page, "Show these days")
        assert len(rows(page)) == count
    follow(page.get_by_role("link", name="DEV-7").first)
    assert page.inner_text("#content h1") == "DEV-7 (plain)"

    hold = {"repository": "plain", "namespace": "migrations", "type": "hold"}
    first = world.agent.post("reservations/", **hold).json()["id"]
    page.goto(f"/admin/queues/reservation/{first}/change/")
    desk.lead.post("reservations/", **hold)
    for waiter in (other, world.admin):
        waiter.post("reservations/", **hold, wait=True)
    expect(page.locator("#holds")).to_contain_text("number 2 in line")
    assert "refused lead" in rows(page, "#timeline")[-1]
    press(page, "Release")
    assert [row.split()[1:3] for row in rows(page, "#holds")] == [
        *(["other", "holds"], ["admin", "number"])
    ]


def test_every_list_is_legible(owned, browser_page):
    desk, long = Desk(owned.world, owned.project), Caller("release-automation-agent", "agent")
    item = desk.ready("CHECKOUT-1234", intent="Round each line's total before adding the tax " * 3)
    desk.call_back(item, desk.claim(item, long), 1, long, commit="0123456789abcdef" * 2)
    entry = owned.world.submit(owned.project, owned.project.file_branch("agents/round-the-totals"))
    hold = long.post(
        "reservations/", repository="plain", namespace="migrations", type="hold"
    ).json()
    owned.post(f"tokens/{long.token.pk}/revoke/")
    owned.sweep(), owned.sweep("retirement")
    page = browser_page("admin")

    assert "revoked on" in search(page, "accounts/token", "release")[0]
    page.goto("/admin/registry/maintainer/?q=ann")
    page.get_by_role("checkbox").last.check()
    page.get_by_label("Action:").select_option(label="Mark as away")
    press(page, "Go")
    press(page, "Mark as away")
    assert told(page) == "ann is away."
    page.goto("/admin/registry/finding/?severity=error")
    colour = page.locator(".state.error").first.evaluate("e => getComputedStyle(e).backgroundColor")
    red, green, _blue = map(int, colour.strip("rgb()").split(","))
    assert red - green > 40
    follow(page.locator("#result_list").get_by_role("link", name="owner_unknown").first)
    assert page.inner_text(".field-advice .readonly").endswith("of the CODEOWNERS file.")

    details = [f"workitems/workitem/{item}/change/", f"queues/entry/{entry}/change/"]
    details += [f"queues/reservation/{hold['id']}/change/"]
    details += [f"queues/queue/{Queue.objects.get().pk}/change/", ""]
    details += ["registry/area/who/?repository=plain&path=src/cart/total.ts"]
    faults = {}
    for address in [*(f"{name}/" for name in LISTS), *details]:
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(f"/admin/{address}")
        is_cut = page.evaluate(CUT_OFF, "html, .results")
        page.set_viewport_size({"width": 390, "height": 800})
        faults[address] = (is_cut, page.evaluate(CUT_OFF, "html"), page.evaluate(BROKEN_WORDS))
    assert {address: found for address, found in faults.items() if any(found)} == {}
