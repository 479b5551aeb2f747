"""Waiting in line for a hold."""

import pytest
from django.db.models.functions import Now

from accounts.models import Event, User
from queues import tasks
from queues.models import Entry, Reservation
from queues.services import reservations
from tests.support.work import code_of
from tests.support.world import Caller


@pytest.fixture
def ask(world, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    world.register(plain)

    def ask(by, **more):
        terms = {"repository": "plain", "namespace": "migrations", "type": "hold", **more}
        return by.post("reservations/", **terms)

    return ask


def line(world):
    rows = world.admin.get("reservations/", type="hold", after=0).json()["results"]
    return [(r["holder"], r["place"]) for r in rows if r["state"] in ("active", "waiting")]


def test_a_hold_is_handed_over_in_order_past_those_who_have_gone(world, ask, monkeypatch):
    callers = {name: Caller(name, "agent") for name in "abcdef"}
    made = {name: ask(by, wait=True, ttl=77).json() for name, by in callers.items()}
    assert line(world) == [("a", None), ("b", 1), ("c", 2), ("d", 3), ("e", 4), ("f", 5)]
    monkeypatch.setattr(reservations, "LONGEST_LINE", 5)
    assert "line is full" in ask(world.admin, wait=True).json()["hint"]

    refused = [ask(world.agent) for _ in range(2)][-1]
    assert code_of(refused) == (409, "lease_conflict")
    assert f"until {made['a']['expires_at'][:10]} " in refused.json()["detail"]
    (noted,) = Event.objects.filter(action="reservation.refused", actor="agent")
    assert noted.subject == f"reservation:{made['a']['id']}"

    callers["a"].post(f"reservations/{made['a']['id']}/release/")
    granted = Event.objects.get(action="reservation.granted")
    held = Reservation.objects.get(state="active")
    assert (held.holder.username, held.fence) == ("b", 2)
    assert round((held.expires_at - granted.at).total_seconds(), -1) == 80

    User.objects.filter(username="d").update(is_active=False)
    world.admin.post("maintainers/e/retire/", reason="Gone", force=True)
    Reservation.objects.filter(holder__username__in="bc").update(expires_at=Now())
    tasks.expire()
    assert line(world) == [("f", None)]


def test_a_push_under_way_delays_the_grant_and_no_other_entry_slips_in(world, plain, ask):
    other, branches = Caller("other", "agent"), {"first": "002_a", "second": "002_b"}
    first, second = (plain.file_branch(b, f"migrations/{n}.sql") for b, n in branches.items())
    pushed = Entry.objects.filter(pk=world.submit(plain, first))
    pushed.update(state="landing")

    waiting = ask(other, wait=True).json()
    tasks.expire()
    assert (waiting["state"], line(world)) == ("waiting", [("other", 1)])

    pushed.update(state="queued")
    assert world.outcomes(world.land(plain, second)) == ["waiting: held"]
    tasks.expire()
    assert line(world) == [("other", None)]
    other.post(f"reservations/{waiting['id']}/release/")
    world.settle()
    assert set(Entry.objects.values_list("state", flat=True)) == {"landed"}
