import pytest

from accounts.models import Event
from tests.support.world import Caller


@pytest.fixture
def shop(plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "-- start\n")
    plain.configure(queue={"verify": ["true"]})
    return plain


def migration(shop, name):
    return shop.file_branch(name, f"migrations/002_{name}.sql", f"-- {name}\n")


def test_an_emergency_goes_ahead_of_what_is_verified_already(world, shop):
    earlier = world.submit(shop, migration(shop, "a"))
    world.step(earlier, "stage", "verify")

    urgent = world.submit(shop, migration(shop, "fix"), world.admin, emergency=True, reason="Down")
    world.settle()

    numbers = [world.entry(one)["allocations"][0]["new"] for one in (urgent, earlier)]
    assert numbers == ["002_fix", "003_a"]


def test_it_passes_pauses_and_holds_and_is_audited_and_reported(world, shop):
    other = world.submit(shop, migration(shop, "a"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    Caller("holder", "agent").post(
        "reservations/", repository="plain", namespace="migrations", type="hold"
    )
    shop.file_branch("fix", "migrations/001_start.sql", "-- mended\r\n")
    asked = {"repository": "plain", "branch": "fix", "emergency": True}
    assert Caller("lead", "dispatcher").post("entries/", **asked, reason="x").status_code == 403
    assert "needs a reason" in world.admin.post("entries/", **asked).json()["detail"]

    (fix,) = world.land(
        shop, "fix", by=world.admin, emergency=True, waive=["history_edited"], reason="Down"
    )

    assert world.outcomes([fix, other]) == ["landed", "waiting: paused"]
    assert shop.show("migrations/001_start.sql") == b"-- mended\r\n"
    told = Event.objects.get(subject=f"entry:{fix['id']}", action="entry.submitted").data
    assert (told["emergency"], told["reason"]) == (True, "Down")
    (shown,) = world.agent.get("repositories/plain/report/").json()["overrides"]
    assert (shown["emergency"], shown["waived"], shown["reason"]) == (
        True,
        ["history_edited"],
        "admin: Down",
    )


def test_a_waiting_entry_becomes_an_emergency_by_being_submitted_again(world, shop):
    entry = world.submit(shop, migration(shop, "fix"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")

    world.land(shop, "fix", by=world.admin, emergency=True, reason="Down")

    assert (world.outcome(entry), "emergency" in world.story(entry)) == ("landed", True)


def test_the_hint_for_a_revert_is_a_forward_migration(world, shop, drizzle):
    with shop.branch("undo"):
        shop.remove("migrations/001_start.sql")
    (entry,) = world.land(shop, "undo")
    assert "going forward" in entry["reason"]["hint"]

    app = drizzle()
    app.table_branch("posts")
    app.git("revert", "--no-edit", "HEAD")
    findings = app.cli_json("check", "--static", "--base=posts~")[1]["findings"]
    assert {one["hint"][:24] for one in findings} == {"Revert it going forward:"}
