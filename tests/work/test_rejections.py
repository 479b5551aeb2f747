"""A rejected item stays with its author, and a lost race costs no attempt."""

from datetime import datetime, timedelta

import pytest
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.html import strip_tags

from accounts.models import User
from factoryops.cli import display
from tests.support.work import code_of, contract
from tests.support.world import Caller
from workitems.models import WorkItem

CODES = {"kind": "counter", "files": ["codes.txt"], "pattern": r"= (\d+)"}


@pytest.fixture
def other(world):
    return Caller("other", "agent")


@pytest.fixture
def rejected(world, desk, plain):
    item = desk.ready(forbidden_change_scope={"paths": ["secret.txt"]})
    entry = desk.land(item, plain.file_branch("work", "secret.txt"))
    assert world.outcome(entry) == "rejected: out_of_scope"
    return item


def claim_next(caller):
    answer = caller.post("work-items/claim/", repository="plain")
    return answer.json()["work_item"] if answer.status_code == 200 else None


def test_the_author_pushes_and_submits_again_with_the_same_fence(
    world, desk, plain, other, rejected
):
    later = desk.ready("T-2")
    assert [claim_next(other), claim_next(other)] == [later, None]
    refusal = desk.act(rejected, "claim", other)
    assert code_of(refusal) == (409, "lease_conflict")
    assert "stays with agent until" in refusal.json()["detail"]
    assert "Submit with fence 1" in desk.call_back(rejected, 1, 1).json()["hint"]

    plain.file_branch("work")
    for by, fence in ((other, 1), (world.agent, 2)):
        assert code_of(desk.submit("work", by, work_item=rejected, fence=fence))[1] == "lease_lost"
    entry = world.submit(plain, "work", work_item=rejected, fence=1)
    assert (desk.state(rejected), desk.show(rejected)["kept"]) == ("submitted", None)
    world.settle()

    assert (world.outcome(entry), desk.state(rejected)) == ("landed", "landed")


def test_the_next_holder_gets_the_latest_commit_and_the_first_stays_bound(
    world, desk, plain, other, rejected
):
    plain.git("push", "origin", "work:refs/heads/disguise")
    plain.file_branch("work", "secret.txt", "again\n")
    world.land(plain, "work", work_item=rejected, fence=1)

    assert desk.show(rejected)["failed_attempts"] == 2
    assert code_of(desk.submit("disguise", other)) == (422, "work_item_required")
    claim = world.agent.post("work-items/claim/", repository="plain").json()
    assert (claim["fence"], claim["previous"]["commit"]) == (2, plain.tip("work"))
    assert code_of(desk.submit("work", work_item=rejected, fence=1)) == (409, "lease_lost")
    desk.act(rejected, "release", fence=2)
    assert claim_next(other) == rejected


@pytest.mark.parametrize("how", ["time", "reopened", "revised", "retired"])
def test_it_goes_to_others_in_the_end(world, desk, other, rejected, how):
    if how == "time":
        WorkItem.objects.update(kept_until=Now() - timedelta(seconds=1))
    elif how == "reopened":
        desk.act(rejected, "reopen", desk.lead)
    elif how == "revised":
        desk.add(contract(task_revision=2))
    else:
        answer = world.admin.post("maintainers/agent/retire/", reason="Gone", force=True)
        assert answer.status_code == 200, answer.json()

    assert desk.show(rejected)["kept"] is None
    assert desk.submit("work", work_item=rejected, fence=1).status_code in (401, 409)
    assert claim_next(other) == rejected


@pytest.mark.parametrize(
    ("setting", "value", "state"),
    [("KEEP_REJECTED_MINUTES", 0, "ready"), ("MAX_ATTEMPTS", 1, "blocked")],
)
def test_it_is_not_kept_if_switched_off_or_blocked(desk, request, settings, setting, value, state):
    setattr(settings, f"FACTORYOPS_{setting}", value)
    item = request.getfixturevalue("rejected")

    assert (desk.state(item), desk.show(item)["kept"]) == (state, None)
    assert code_of(desk.submit("work", work_item=item, fence=1)) == (409, "lease_lost")


def test_the_api_the_page_and_the_terminal_say_who_and_until_when(desk, rejected, client, capsys):
    shown = desk.show(rejected)
    until = datetime.fromisoformat(shown["kept"]["expires_at"])
    sentence = f"It stays with agent until {until:%Y-%m-%d %H:%M:%S} UTC."
    client.force_login(User.objects.create_superuser("root"))
    display.print_item(shown)

    assert timedelta(minutes=20) < until - timezone.now() <= timedelta(minutes=30)
    assert sentence in capsys.readouterr().out
    assert sentence in strip_tags(client.get(f"/admin/workitems/workitem/{rejected}/change/").text)


@pytest.mark.parametrize(
    ("path", "theirs", "ours", "code", "failures"),
    [
        ("notes.txt", "1\ntwo\nthree\n", "uno\ntwo\nthree\n", "conflict", 0),
        ("codes.txt", "b = 2\na = 1\n\n", "a = 1\n\nc = 2\n", "duplicate_number", 0),
        ("codes.txt", "b = 2\na = 1\n\n", "a = 1\n\nc = 1\n", "duplicate_number", 1),
        ("codes.txt", "b = 2\na = 1\n\n", "a = 1\n\nbug = 3\n", "verify_failed", 1),
    ],
    ids=["conflict", "number taken", "own duplicate", "own bug"],
)
def test_only_the_authors_own_fault_is_a_failed_attempt(
    world, desk, plain, other, path, theirs, ours, code, failures
):
    with plain.on_main():
        plain.write("codes.txt", "a = 1\n\n")
    plain.configure(queue={"verify": ["! grep bug codes.txt"]}, namespaces={"codes": CODES})
    item = desk.ready()
    world.submit(plain, plain.file_branch("rival", path, theirs), other)

    assert world.outcome(desk.land(item, plain.file_branch("work", path, ours))) == (
        f"rejected: {code}"
    )
    assert desk.show(item)["failed_attempts"] == failures
    assert desk.show(item)["kept"]["author"] == "agent"


def test_colliding_again_counts_unless_the_branch_was_restacked(world, desk, plain):
    item, failures = desk.ready(), []
    for attempt, is_restacked in enumerate((True, True, False)):
        if is_restacked:
            plain.pull()
            plain.file_branch("work", "notes.txt", f"ours {attempt}\n")
            with plain.on_main():
                plain.write("notes.txt", f"theirs {attempt}\n")
        assert world.outcome(desk.land(item, "work")) == "rejected: conflict"
        failures.append(desk.show(item)["failed_attempts"])

    assert failures == [0, 0, 1]
