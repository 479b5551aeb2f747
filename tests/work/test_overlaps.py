"""Which live work an item overlaps, and what that does to "claim the next"."""

import itertools
import os

import pytest

from registry import globs
from tests.support.browser import MARKUP, staff
from tests.support.world import Caller
from workitems.footprints import MOST_PATHS, Footprint


def scope(*paths, forbidden=None):
    return {
        "allowed_change_scope": {"paths": paths},
        "forbidden_change_scope": {"paths": forbidden},
    }


def shared(first, second):
    return Footprint.of_scope([first]).shared_with(Footprint.of_scope([second]))


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ("src/", "src/cart/total.ts", "src/cart/total.ts"),
        (" /src/./cart ", "src/cart/**", "src/cart/**"),
        ("/", "docs", "docs"),
        ("src/{cart,auth}/**", "src/auth/*.ts", "src/auth/*.ts"),
        ("**/*.md", "docs/a.md", "docs/a.md"),
        ("**/*.md", "docs", "docs"),
        ("src/a*", "src/*.ts", "src/a*"),
        ("conf.d", "conf.d/a.ini", "conf.d/a.ini"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/[id]/page.tsx"),
        ("src/cart", "src/carton", None),
        ("*.md", "docs/a.md", None),
        ("**/*.md", "src/a.ts", None),
        ("src/**/*.ts", "src/**/*.css", None),
        ("src/a?.ts", "src/abc.ts", None),
        ("app/[id]", "app/[slug]", None),
    ],
)
def test_two_patterns_overlap_where_one_file_could_match_both(first, second, named):
    assert shared(first, second) == shared(second, first) == ([named] if named else [])


def test_no_two_patterns_that_allow_one_file_are_missed():
    def joined(folders, names):
        ways = (itertools.product(*[folders] * depth, names) for depth in range(3))
        return ["/".join(parts) for parts in itertools.chain(*ways)]

    files = joined(["a", "b"], ["a.x", "b.y"])
    patterns = joined(["a", "*", "**"], ["b", "**", "*.x", "b.?"])
    matched = {pattern: set(globs.Patterns([pattern]).select(files)) for pattern in patterns}
    pairs = [(a, b) for a, b in itertools.combinations(patterns, 2) if matched[a] & matched[b]]

    assert len(pairs) > 300
    assert [pair for pair in pairs if not shared(*pair)] == []


def test_what_either_side_forbids_is_no_overlap():
    wide = Footprint.of_scope(["src"], ["/src/auth/"])
    files = Footprint.of_paths(["src/auth/login.ts", "src/cart.ts"])

    assert wide.shared_with(files) == files.shared_with(wide) == ["src/cart.ts"]
    assert wide.shared_with(Footprint.of_scope(["src/auth/**"])) == []


def test_a_long_list_is_compared_by_its_folders():
    many = Footprint.of_paths(f"vendor/{n % 3}/{n}.js" for n in range(20_000))
    flat = Footprint.of_paths(f"{n}.js" for n in range(MOST_PATHS + 1))

    assert many.shared_with(Footprint.of_scope(["vendor/1", "src"])) == ["vendor/1"]
    assert flat.shared_with(Footprint.of_scope(["7.js"])) == ["7.js"]


def claim_next(desk, by=None):
    answer = (by or desk.world.agent).post("work-items/claim/", repository=desk.project.name)
    return answer.json()


def test_a_claim_and_the_page_name_leased_items_and_live_entries(desk, world, plain, client):
    cart = desk.ready("CART", **scope("src/cart/**"))
    desk.claim(cart, Caller("ada", "agent"))
    desk.ready("IDLE", **scope("src"))
    desk.claim(lapsed := desk.ready("LAPSED", **scope("src")), Caller("cy", "agent"))
    desk.expire(lapsed)
    # What its entry changes counts, not what its contract allows.
    desk.hand_in(desk.ready("DOCS", **scope("docs", "src")), plain.file_branch("d", "docs/a.md"))
    with plain.branch("hotfix"):
        plain.write(odd := f"src/{MARKUP}", "")
        plain.write(os.fsdecode(b"src/\xff.ts"), "")
    hotfix = world.submit(plain, "hotfix", by=world.admin)
    item = desk.ready("WIDE", **scope("src"))

    overlaps = desk.act(item, "claim").json()["overlaps"]

    assert overlaps == [
        {"work_item": cart, "task_id": "CART", "entry": None, "branch": None}
        | {"holder": "ada", "paths": ["src/cart/**"]},
        {"work_item": None, "task_id": None, "entry": hotfix, "branch": "hotfix"}
        | {"holder": "admin", "paths": [odd, "src/\ufffd.ts"]},
    ]
    assert desk.lead.get(f"work-items/{item}/overlaps/").json() == {"overlaps": overlaps}
    client.force_login(staff("viewer"))
    page = client.get(f"/admin/workitems/workitem/{item}/change/").content.decode()
    assert ("CART" in page, f"Entry {hotfix}</a>: hotfix" in page) == (True, True)
    assert MARKUP not in page
    world.settle()
    desk.act(cart, "cancel", desk.lead)
    assert desk.lead.get(f"work-items/{item}/overlaps/").json() == {"overlaps": []}


def test_a_submitted_item_goes_by_its_entry_even_with_no_scope(desk, plain):
    desk.hand_in(item := desk.ready(), plain.file_branch("work", "src/a.ts"))
    other = desk.ready("OTHER", **scope("src"))

    assert [one["task_id"] for one in desk.act(other, "claim").json()["overlaps"]] == ["T-1"]
    (seen,) = desk.lead.get(f"work-items/{item}/overlaps/").json()["overlaps"]
    assert (seen["task_id"], seen["paths"]) == ("OTHER", ["src/a.ts"])


def test_the_next_item_is_one_that_overlaps_none_if_there_is_one(desk):
    for task, path in (("A", "a"), ("A2", "a/x.ts"), ("A3", "a/y.ts"), ("B", "b"), ("B2", "b")):
        desk.ready(task, **scope(path))
    desk.ready("ANY", allowed_change_scope=None)

    claims = [claim_next(desk) for _ in range(6)]

    assert [(claim["task_id"], len(claim["overlaps"])) for claim in claims] == [
        *(("A", 0), ("B", 0), ("ANY", 0)),
        *(("A2", 1), ("A3", 1), ("B2", 1)),
    ]


def test_an_item_is_not_passed_over_for_ever(desk, monkeypatch):
    monkeypatch.setattr("workitems.services.leasing._CHOICE", 3)
    for task in ("A", "A2", "B", "C", "D"):
        desk.ready(task, **scope(task[0]))

    assert [claim_next(desk)["task_id"] for _ in range(5)] == ["A", "B", "C", "A2", "D"]


def test_ones_own_rejected_item_comes_first_although_it_overlaps(desk, plain):
    older = desk.ready("OLDER", **scope("b"))
    desk.land(desk.ready("MINE", **scope("a")), plain.file_branch("stray"))
    desk.claim(desk.ready("RIVAL", **scope("a")), Caller("ada", "agent"))

    assert claim_next(desk)["task_id"] == "MINE"
    assert claim_next(desk)["work_item"] == older


def test_a_release_can_set_a_lower_limit_of_attempts(desk):
    item = desk.ready()

    def release(**body):
        return desk.act(item, "release", fence=desk.claim(item), **body).json()["state"]

    assert release(max_attempts=1) == "ready"
    assert release(max_attempts=2, failed=True) == "ready"
    assert release(max_attempts=1, reason="No luck") == "blocked"
    assert desk.show(item)["reason"]["message"] == (
        "1 attempt has failed. The last: Released by agent: No luck"
    )
