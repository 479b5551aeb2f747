"""An operator in Chromium, with real workers behind the pages."""

import json
import re

from tests.support.browser import follow, logged_in, needs_browser


@needs_browser
def test_an_operator_pauses_a_lane_watches_a_collision_land_and_finds_it_in_the_trail(stack, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.configure(queue={"verify": ["echo halfway; sleep 12"]})
    stack.json("repo", "add", "plain", plain.remote)
    for name in ("posts", "likes"):
        plain.file_branch(name, f"migrations/002_{name}.sql", f"-- {name}")
    password = re.search(r"with the password (\S+)", stack.said)[1]

    with logged_in(stack.url, "admin", password) as page:
        page.get_by_text("Nothing is stuck").wait_for()
        follow(page.get_by_role("link", name="plain main"))
        lane = page.get_by_role("region", name="Lane migrations")
        lane.get_by_text("Pause this lane").press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.type("A move")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        lane.get_by_text("was paused by admin: A move").wait_for()
        for name in ("posts", "likes"):
            stack.json("submit", name)
        lane.get_by_role("row", name=re.compile("likes.*waiting.*A move")).wait_for()
        follow(lane.get_by_role("button", name="Resume"))

        lane.get_by_role(
            "row", name=re.compile(r"2 likes entry \d+ verifying.*003_likes")
        ).wait_for()
        lane.get_by_role("link", name="likes").focus()
        page.evaluate("document.getElementById('live').dataset.old = 1")
        page.locator("#live:not([data-old])").wait_for()
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.locator("pre.running", has_text="halfway").wait_for()
        page.locator("#live > p .state.landed").wait_for()

        page.goto("/admin/accounts/event/?q=admin")
        trail = page.inner_text("#result_list")
        page.locator("#action-toggle").check()
        page.get_by_label("Action:").select_option(label="Export as JSON Lines")
        with page.expect_download() as download:
            page.get_by_role("button", name="Go").click()
        exported = list(map(json.loads, download.value.path().read_text().splitlines()))
        page.goto("/api/v1/docs/")
        page.get_by_role("link", name="work-items", exact=True).wait_for()

    assert {"migrations/002_posts.sql", "migrations/003_likes.sql"} <= set(plain.files())
    for action in ("queue.paused", "entry.submitted", "queue.resumed"):
        assert action in trail
    assert [e["data"]["reason"] for e in exported if e["action"] == "queue.paused"] == ["A move"]
