"""Ending someone's lease, reopening, and what the trail calls each way back."""

from accounts.models import Event
from queues import tasks
from tests.support.work import code_of, contract
from tests.support.world import Caller


def story(item):
    events = Event.objects.filter(subject=f"work-item:{item}").order_by("pk")
    return [event.action.removeprefix("work_item.") for event in events]


def test_an_ended_lease_writes_nothing_more_and_spares_the_next_holder(world, desk):
    item, other = desk.ready(), Caller("other", "agent")
    fence = desk.claim(item)

    def end(by=world.admin, **body):
        return desk.act(item, "end-lease", by, **body)

    assert (end(desk.lead, reason="Stuck").status_code, end(reason=" ").status_code) == (403, 400)
    ended = end(reason="Stuck", fence=fence).json()

    assert (ended["state"], ended["failed_attempts"], ended["lease"]) == ("ready", 0, None)
    assert ended["reason"]["message"] == "Lease 1 was ended by admin: Stuck"
    assert desk.call_back(item, fence, 1).json()["ending"] == "revoked"
    assert code_of(end(reason="Again")) == (409, "not_leased")
    assert desk.act(item, "claim", other).json()["previous"]["ending"] == "revoked"
    assert code_of(end(reason="Late", fence=fence)) == (409, "lease_lost")
    assert desk.show(item)["lease"]["holder"] == "other"


def test_a_cancelled_item_comes_back_as_a_draft_and_its_work_can_land(world, desk, plain):
    owned = {"canonical_state": ["carts"]}
    item, branch = desk.ready(semantic_owner="shop", **owned), plain.file_branch("work")
    desk.hand_in(item, branch)
    desk.act(item, "cancel", desk.lead)
    rival = desk.add(contract("T-2", semantic_owner="bank", **owned))

    assert code_of(desk.act(item, "reopen", desk.lead)) == (409, "owner_conflict")
    desk.act(rival, "cancel", desk.lead)
    assert desk.act(item, "reopen", desk.lead, reason="A slip").json()["state"] == "draft"
    assert desk.dispatch(item, reason="Wanted after all").status_code == 201
    assert desk.land(item, branch)["state"] == "landed"

    assert code_of(desk.act(item, "reopen", desk.lead)) == (409, "not_blocked")
    reasons = {event.action: event.data.get("reason") for event in Event.objects.order_by("pk")}
    assert reasons["work_item.reopened"] == "A slip"
    assert reasons["work_item.dispatched"] == "Wanted after all"
    world.admin.post("repositories/plain/remove/")
    assert code_of(desk.act(rival, "reopen", desk.lead)) == (409, "already_ended")


def test_each_way_back_is_filed_under_its_cause(world, desk, plain, settings):
    settings.FACTORYOPS_MAX_ATTEMPTS = 2
    item = desk.ready()
    desk.act(item, "release", fence=desk.claim(item))
    world.agent.post(f"entries/{desk.hand_in(item, plain.file_branch('work'))}/cancel/")
    for _ in range(2):
        desk.claim(item)
        desk.expire(item)
        tasks.expire()

    assert story(item)[3:] == [
        *("leased", "released", "leased", "submitted", "withdrawn"),
        *("leased", "expired", "leased", "expired", "blocked"),
    ]
