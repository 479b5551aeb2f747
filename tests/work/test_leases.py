import pytest

from queues import tasks
from tests.support.threads import in_threads
from tests.support.work import code_of, contract
from tests.support.world import Caller


def needing(*tasks):
    return {"contracts": {"consume": [f"{task}: its interface" for task in tasks]}}


def test_an_item_is_ready_once_dispatched_and_its_known_prerequisites_have_landed(desk, plain):
    last = desk.ready("C", **needing("A", "ELSEWHERE-1"))
    assert desk.state(last) == "ready"
    first = desk.ready("A")
    undispatched = desk.add(contract("B", **needing("A")))

    assert desk.show(last)["prerequisites"] == [
        {"task_id": "A", "state": "ready"},
        {"task_id": "ELSEWHERE-1", "state": "unresolved"},
    ]
    assert code_of(desk.act(last, "claim")) == (409, "not_ready")
    desk.land(first, plain.file_branch("a"))
    assert [desk.state(item) for item in (first, last, undispatched)] == [
        "landed",
        "ready",
        "draft",
    ]


def test_a_cycle_is_refused_and_named(desk):
    desk.add(contract("A", **needing("B")))
    desk.add(contract("B", **needing("C")))

    assert "C needs A needs B needs C" in desk.send(contract("C", **needing("A"))).json()["detail"]
    assert code_of(desk.send(contract("D", **needing("D")))) == (409, "prerequisite_cycle")


def test_a_payload_that_holds_a_secret_is_refused_without_being_repeated(desk):
    item = desk.add(contract())
    for payload in (
        {"note": "use ghp_" + "a1" * 18},
        {"env": {"DB_PASSWORD": "hunter2"}},
        {"urls": ["postgres://app:hunter2@db/app"]},
        "-----BEGIN RSA " + "PRIVATE KEY-----",
    ):
        answer = desk.dispatch(item, payload=payload)
        assert code_of(answer) == (422, "secret_in_payload")
        assert "hunter2" not in answer.text

    harmless = {
        "max_tokens": 9,
        "token": "$DEPLOY_TOKEN",
        "branch": "task-0123456789012345678901234567890",
    }
    assert desk.dispatch(item, payload=harmless).status_code == 201
    assert desk.act(item, "claim").json()["payload"] == harmless


def test_racing_claims_of_the_next_item_each_get_their_own(desk, world):
    items = [desk.ready(f"T-{number}") for number in range(5)]
    desk.claim(items[0])
    desk.expire(items[0])

    answers = in_threads(*[lambda: world.agent.post("work-items/claim/", repository="plain")] * 8)

    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [204] * 3
    assert sorted(a.json()["work_item"] for a in answers if a.status_code == 200) == items
    assert code_of(desk.act(items[1], "claim")) == (409, "lease_conflict")


def test_the_next_holder_learns_what_the_last_one_left(desk):
    item = desk.ready()
    first = desk.act(item, "claim").json()
    desk.call_back(item, 1, 1, branch="half-done", commit="abc1234")
    desk.call_back(item, 1, 2, step="tests")
    desk.expire(item)

    other = Caller("other", "agent")
    left = desk.act(item, "claim", other).json()["previous"]

    assert (first["previous"], first["contract"]) == (None, contract())
    assert (left["ending"], left["branch"], left["commit"]) == ("expired", "half-done", "abc1234")
    assert left["last_callback"]["payload"] == {"step": "tests"}
    assert desk.call_back(item, 2, 1, other).status_code == 200


def test_after_too_many_failed_attempts_an_item_waits_for_a_person(desk, settings):
    settings.FACTORYOPS_MAX_ATTEMPTS = 2
    item = desk.ready()
    desk.act(item, "release", fence=desk.claim(item))
    desk.act(item, "release", fence=desk.claim(item), failed=True)
    desk.claim(item)
    desk.expire(item)

    assert code_of(desk.act(item, "claim")) == (409, "not_ready")
    assert desk.show(item)["reason"]["code"] == "too_many_attempts"
    assert desk.act(item, "reopen", desk.lead, reason="Flaky machine").json()["state"] == "ready"
    assert desk.claim(item) == 4


def test_beat_shows_an_expired_item_as_ready(desk):
    item = desk.ready()
    desk.claim(item)
    tasks.expire()
    assert desk.state(item) == "leased"

    desk.expire(item)
    tasks.expire()

    assert desk.state(item) == "ready"


def test_the_renewal_carries_a_cancellation(desk):
    item = desk.ready()
    claimed = desk.act(item, "claim", ttl=10).json()
    renewed = desk.act(item, "renew", fence=1, ttl=100).json()
    assert (renewed["cancelled"], renewed["expires_at"] > claimed["expires_at"]) == (False, True)

    desk.act(item, "cancel", desk.lead, reason="Not needed")

    told = desk.act(item, "renew", fence=1).json()
    assert (told["cancelled"], "Not needed" in told["reason"]["message"]) == (True, True)
    assert code_of(desk.call_back(item, 1, 1)) == (409, "lease_lost")
    assert desk.show(item)["intent"] is None


def test_an_agent_may_give_up_only_in_a_way_that_the_contract_names(desk):
    item = desk.ready(terminal_gap_states=["BLOCKED_BY_SPEC_GAP"])
    fence = desk.claim(item)

    assert code_of(desk.act(item, "block", fence=fence, state="BORED")) == (
        422,
        "unknown_gap_state",
    )
    desk.act(item, "block", fence=fence, state="BLOCKED_BY_SPEC_GAP", detail="Which currency?")

    assert (desk.state(item), desk.show(item)["reason"]["message"]) == (
        "blocked",
        "Which currency?",
    )


@pytest.mark.parametrize("ttl", [0, 0.5, -1, 10**6, "soon"])
def test_a_ttl_is_from_a_second_to_a_day(desk, ttl):
    assert "ttl" in desk.act(desk.ready(), "claim", ttl=ttl).json()["detail"]
