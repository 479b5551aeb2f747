import pytest

from registry.models import OwnerRow
from tests.support.routes import POSTS
from tests.support.work import Desk


@pytest.fixture
def filled(world, plain, monkeypatch):
    """Fills a route in with a row that exists, and is `agent`'s or is owned by `lead`."""
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
        plain.write("CODEOWNERS", "/dead/ @lead\n")
    entry, desk = world.submit(plain, plain.file_branch("docs")), Desk(world, plain)
    desk.claim(item := desk.ready())
    reservation = world.agent.post("reservations/", **POSTS["reservations/"][1]).json()["id"]
    sweep = world.admin.post("sweeps/", kind="rot").json()["id"]
    row = OwnerRow.objects.get()
    monkeypatch.setitem(POSTS["owner-rows/"][1], "area", row.area_id)
    ids = {
        "areas": row.area_id,
        "owner-rows": row.pk,
        "findings": row.findings.get(kind="dead_pattern").pk,
        "sweeps": sweep,
        "subscriptions": 1,
        "entries": entry,
        "work-items": item,
        "reservations": reservation,
        "tokens": world.agent.token.pk,
    }
    return lambda route: route.format(
        id=ids.get(route.partition("/")[0]), name="plain", handle="lead"
    )
