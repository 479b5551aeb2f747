"""Trying FactoryOps with read access alone, and leaving it."""

import shutil

import pytest

from accounts.models import Event
from factoryops.cli import display
from queues.models import Candidate
from registry.models import Repository
from tests.support.work import Desk


def every_byte(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.fixture
def shop(plain):
    with plain.on_main():
        plain.write("migrations/0019_start.sql", "")
    plain.configure(queue={"verify": ["! grep -rqx bad ."]})
    plain.file_branch("a", "migrations/0020_a.sql")
    plain.file_branch("broken", "migrations/0020_broken.sql", "bad\n")
    with plain.on_main():
        plain.write("migrations/0020_first.sql", "")
    return plain


def test_shadow_mode_says_what_would_happen_and_leaves_the_remote_as_it_was(
    world, shop, settings, capsys
):
    before = every_byte(shop.remote)
    world.admin.post("repositories/", name=shop.name, url=str(shop.remote), shadow=True)
    world.projects[shop.name] = shop
    first, second = (world.submit(shop, name) for name in ("a", "broken"))

    world.step(first, "stage")
    # Another machine verifies it.
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")
    world.pass_time()
    checks = world.admin.post("repositories/plain/doctor/").json()["checks"]
    world.pass_time()

    assert world.outcomes([first, second]) == ["would_land", "rejected: verify_failed"]
    assert world.story(first).count("staging") == 1
    for entry in (first, second):
        display.print_entry(world.entry(entry))
    said = capsys.readouterr().out
    assert ("0020_a would land as 0021_a" in said, "would be rejected" in said) == (True, True)
    assert "error" not in {check["status"] for check in checks}
    assert not Candidate.objects.exclude(pack=None)
    assert every_byte(shop.remote) == before

    world.admin.post("repositories/plain/shadow/", shadow=False)
    again = world.agent.post(f"entries/{first}/retry/").json()["id"]
    assert world.admin.post("repositories/plain/shadow/", shadow=True).json()["code"] == "not_ended"
    world.settle()
    assert world.outcome(again) == "landed"


def test_removing_ends_everything_deletes_only_our_refs_and_keeps_the_trail(world, shop):
    entry, desk = world.submit(shop, "a"), Desk(world, shop)
    world.step(entry, "stage")
    item = desk.ready()
    hold = world.agent.post(
        "reservations/", repository="plain", namespace="migrations", type="hold"
    )
    world.admin.post("repositories/plain/secrets/", name="NPM_TOKEN", value="x" * 8)
    shop.git("push", "origin", "main:refs/factoryops/another/1-1")
    events = list(Event.objects.values_list("pk", flat=True))
    away = shop.remote.rename(shop.remote.with_suffix(".away"))
    assert world.admin.post("repositories/plain/remove/").status_code == 503
    away.rename(shop.remote)

    removal = world.admin.post("repositories/plain/remove/", reason="Moving on").json()
    world.pass_time()

    refs = shop.git("for-each-ref", "--format=%(refname)", "refs/factoryops", cwd=shop.remote)
    assert (refs, len(removal["deleted_refs"])) == ("refs/factoryops/another/1-1", 1)
    assert "Revoke the tokens that were stored as NPM_TOKEN." in removal["to_undo"]
    assert world.outcome(entry) == "cancelled: cancelled"
    assert world.admin.get(f"work-items/{item}/").json()["state"] == "cancelled"
    assert world.admin.get(f"reservations/{hold.json()['id']}/").json()["state"] == "released"
    assert Event.objects.filter(pk__in=events).count() == len(events)
    assert world.admin.get("repositories/").json()["results"] == []
    assert not Repository.objects.get().secrets.exists()
    assert world.agent.post("entries/", repository="plain", branch="a").status_code == 404
    assert world.agent.post(f"entries/{entry}/retry/").status_code == 404

    shop.git("push", "origin", ":refs/factoryops/another/1-1")
    del world.projects["plain"]
    assert world.outcomes(world.land(shop, "a")) == ["landed"]


def test_work_that_would_land_is_not_handed_out_again(world, plain):
    desk = Desk(world, plain)
    world.admin.post("repositories/plain/shadow/", shadow=True)

    desk.land(item := desk.ready(), plain.file_branch("docs"))

    shown = world.admin.get(f"work-items/{item}/").json()
    assert (shown["state"], shown["reason"]["code"]) == ("blocked", "would_land")
