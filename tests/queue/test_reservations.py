from datetime import timedelta

import pytest
from django.db.models.functions import Now

from queues import tasks
from queues.models import Reservation
from tests.support.work import code_of
from tests.support.world import Caller


@pytest.fixture
def reserve(world, plain):
    with plain.on_main():
        plain.write("migrations/028_start.sql", "")
    world.register(plain)

    def reserve(type, by=world.agent, namespace="migrations"):
        return by.post("reservations/", repository="plain", namespace=namespace, type=type)

    return reserve


def let_expire():
    Reservation.objects.update(expires_at=Now() - timedelta(seconds=1))


def test_numbers_rise_above_the_target_and_the_ledger_and_settling_ignores_them(
    world, plain, reserve
):
    first, second = (reserve("number").json() for _ in range(2))
    assert (first["value"], second["value"], second["final"]) == ("029", "030", False)
    world.agent.post(f"reservations/{second['id']}/release/")
    assert reserve("number").json()["value"] == "031"

    (entry,) = world.land(plain, plain.file_branch("work", "migrations/031_work.sql"))

    (given,) = world.agent.get("reservations/", state="landed").json()["results"]
    assert (given["value"], given["final"], given["entry"]) == ("029", True, entry["id"])
    with plain.on_main():
        plain.write("migrations/099_direct.sql", "")
    assert reserve("number").json()["value"] == "100"
    assert code_of(reserve("number", namespace="general")) == (422, "unknown_namespace")


@pytest.mark.parametrize("isolation", ["namespace", "strict"])
def test_while_a_hold_lasts_only_its_holders_entries_land_there(world, plain, reserve, isolation):
    plain.configure(queue={"isolation": isolation})
    other = Caller("other", "agent")
    theirs = world.submit(plain, plain.file_branch("theirs", "migrations/029_theirs.sql"), by=other)
    world.step(theirs, "stage", "verify")

    hold = reserve("hold").json()
    (mine,) = world.land(plain, plain.file_branch("mine", "migrations/029_mine.sql"))
    (docs,) = world.land(plain, plain.file_branch("docs"), by=other)

    assert world.outcomes([theirs, mine, docs]) == ["waiting: held", "landed", "landed"]
    assert code_of(reserve("hold", other)) == (409, "lease_conflict")
    assert other.post(f"reservations/{hold['id']}/release/").status_code == 403
    world.agent.post(f"reservations/{hold['id']}/release/", fence=hold["fence"])
    world.settle()
    assert world.entry(theirs)["allocations"][0]["new"] == "030_theirs"


def test_an_expired_hold_is_gone_for_its_holder_and_free_for_the_next(world, reserve):
    old = reserve("hold").json()
    route = f"reservations/{old['id']}/renew/"
    assert (
        world.agent.post(route, fence=old["fence"], ttl=9000).json()["expires_at"]
        > old["expires_at"]
    )
    assert code_of(world.agent.post(route, fence=old["fence"] + 1)) == (409, "lease_lost")

    let_expire()

    assert code_of(world.agent.post(route, fence=old["fence"])) == (409, "lease_lost")
    assert reserve("hold", Caller("other", "agent")).json()["fence"] == old["fence"] + 1


def test_beat_frees_what_has_expired_and_the_queue_goes_on(world, plain, reserve):
    reserve("hold", Caller("other", "agent"))
    (entry,) = world.land(plain, plain.file_branch("work", "migrations/029_work.sql"))
    let_expire()

    tasks.expire()
    world.settle()

    assert world.outcome(entry["id"]) == "landed"
    assert Reservation.objects.get(type="hold").state == "expired"
