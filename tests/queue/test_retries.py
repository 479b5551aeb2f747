"""Trying again after a rejection, with the same commit or a mended one."""

import pytest

from tests.support.browser import staff
from tests.support.work import Desk, code_of


@pytest.fixture
def rejected(world, plain):
    plain.configure(queue={"verify": ["! grep -s bad work.txt"]})
    (entry,) = world.land(plain, plain.file_branch("work", content="bad\n"), run="night")
    assert world.outcome(entry) == "rejected: verify_failed"
    return entry["id"]


def mend(plain):
    plain.git("switch", "work")
    plain.write("work.txt", "good\n")
    return plain.push()


def retry(world, entry, **options):
    return world.agent.post(f"entries/{entry}/retry/", **options)


def report(world, **query):
    return world.admin.get("repositories/plain/report/", **query).json()


def test_after_a_pushed_mend_retry_is_refused_and_offers_the_newest_commit(world, plain, rejected):
    mended = mend(plain)

    refusal = retry(world, rejected)
    assert code_of(refusal) == (409, "stale_commit")
    assert mended[:10] in refusal.json()["detail"]
    assert f"factoryops retry {rejected} --newest" in refusal.json()["hint"]

    again = retry(world, rejected, newest=True).json()
    world.settle()
    assert (again["head_sha"], again["retry_of"], again["run"]) == (mended, None, "night")
    assert world.outcome(again["id"]) == "landed"


def test_a_mend_links_to_the_attempt_before_it_and_stays_in_its_run(world, plain, rejected):
    mend(plain)

    (second,) = world.land(plain, "work")
    plain.write("more.txt", "")
    plain.push()
    (new_work,) = world.land(plain, "work")

    assert (second["previous_attempt"], world.entry(rejected)["next_attempt"]) == (
        rejected,
        second["id"],
    )
    assert (new_work["previous_attempt"], new_work["run"]) == (None, "")
    assert [report(world, run="night")[state] for state in ("rejected", "landed")] == [1, 1]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_superseded_commit_is_not_landed_by_a_retry(world, plain, is_deleted):
    old = world.submit(plain, plain.file_branch("work", content="first\n"))
    new = world.submit(plain, plain.file_branch("work", content="second\n"))
    world.agent.post(f"entries/{new}/cancel/")
    if is_deleted:
        plain.git("push", "--delete", "origin", "work")

    refusal = retry(world, old)
    world.settle()

    assert code_of(refusal) == (409, "stale_commit")
    assert f"That is Entry {new}" in refusal.json()["detail"]
    assert "work.txt" not in plain.files()


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_commit_that_came_with_another_landing_is_not_counted_again(world, plain, method):
    plain.configure(queue={"verify": ["! grep -s bad work.txt"], "method": method})
    (first,) = world.land(plain, plain.file_branch("work", content="bad\n"))
    plain.file_branch("mend", "work.txt", "good\n", start="work")
    (second,) = world.land(plain, "mend")

    answers = [
        retry(world, first["id"]),
        world.agent.post("entries/", repository="plain", branch="work"),
    ]

    for answer in answers:
        assert code_of(answer) == (422, "nothing_to_land")
        assert f"as part of Entry {second['id']}" in answer.json()["detail"]
    assert report(world)["landed"] == 1


def test_submitting_again_approves_nothing_that_the_administrator_has_not_seen(
    world, plain, rejected, client
):
    mend(plain)
    plain.write(".factoryops.toml", "")
    plain.push()
    client.force_login(staff("admin"))
    page = f"/admin/queues/entry/{rejected}/change/"
    assert "Submit again" in client.get(page).text

    shown = client.post(page, {"button": "submit again"}, follow=True).text

    assert "Previous attempt" in shown
    assert world.outcome(world.entry(rejected)["next_attempt"]) == "waiting: needs_approval"
    assert ("Next attempt" in client.get(page).text, "Submit again" in client.get(page).text) == (
        True,
        False,
    )


def test_the_newest_commit_of_a_work_item_is_held_to_its_contract(world, plain):
    desk = Desk(world, plain)
    item = desk.ready(forbidden_change_scope={"paths": ["secret.txt"]})
    first = desk.land(item, plain.file_branch("work", "secret.txt"))
    plain.file_branch("work")

    again = retry(world, first["id"], newest=True).json()
    world.settle()

    assert (again["work_item"], again["previous_attempt"]) == (item, first["id"])
    assert (world.outcome(again["id"]), desk.state(item)) == ("landed", "landed")


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_conflict_names_what_it_collided_with(world, plain, method):
    plain.configure(queue={"method": method})
    plain.file_branch("first", "notes.txt", "ONE\ntwo\nthree\n")
    plain.file_branch("bystander")
    with plain.branch("late"):
        plain.write("notes.txt", "uno\ntwo\nthree\n")
        plain.write("both.txt", "late\n")
    with plain.on_main():
        plain.write("both.txt", "direct\n")
    direct = plain.tip()

    first, _bystander, late = world.land(plain, "first", "bystander", "late")

    assert world.outcome(late) == "rejected: conflict"
    culprits = f"It collided with entry {first['id']} (first), the commit {direct[:10]}."
    assert late["reason"]["message"].endswith(culprits)
