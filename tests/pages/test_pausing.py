from queues.models import Pause, Queue
from tests.support.browser import MARKUP, staff


def test_a_pause_is_set_and_removed_and_an_entry_is_reverted(world, plain, client):
    (landed,) = world.land(plain, plain.file_branch("docs"))
    client.force_login(staff("admin"))
    queue, page = Queue.objects.get(), f"/admin/queues/entry/{landed['id']}/change/"
    form = {"target": queue.target_id, "reason": MARKUP, "until": "1h", "starts_at": "soon"}

    assert "cannot be read as a time" in client.post("/admin/queues/pause/add/", form).text
    shown = client.post("/admin/queues/pause/add/", form | {"starts_at": "2h"}, follow=True).text
    assert ("will be paused by" in shown, MARKUP in shown) == (True, False)
    pressed = {"button": "remove", "pause": Pause.objects.get().pk}
    client.post(f"/admin/queues/queue/{queue.pk}/change/", pressed)
    assert not Pause.objects.exists()

    assert 'value="revert"' in client.get(page).text
    assert "needs a reason" in client.post(page, {"button": "revert"}, follow=True).text
    shown = client.post(page, {"button": "revert", "reason": MARKUP}, follow=True).text
    assert ("Reverts" in shown, MARKUP in shown) == (True, False)
    assert 'value="revert"' not in client.get(page).text


def test_a_paused_entrys_page_names_no_flag_and_the_api_keeps_its_hint(world, plain, client):
    entry = world.submit(plain, plain.file_branch("docs"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    client.force_login(staff("viewer"))

    page = client.get(f"/admin/queues/entry/{entry}/change/").text

    assert ("Freeze" in page, "--repo" in page) == (True, False)
    assert "resume --repo plain" in world.entry(entry)["reason"]["hint"]
