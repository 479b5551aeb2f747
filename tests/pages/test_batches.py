"""A bisection, as the queue's page, an entry's page and the report show it."""

from django.urls import reverse
from django.utils.html import strip_tags

from queues.landing import claims
from queues.models import Queue
from queues.states import Step
from tests.support.browser import staff


def test_the_pages_follow_a_failed_batch_to_its_culprit(world, plain, settings, client):
    settings.FACTORYOPS_MOST_VERIFICATIONS = 1
    plain.configure(queue={"verify": ["test ! -e c.txt"]})
    entries = world.line_up(plain, *map(plain.file_branch, "abcd"))
    world.step(entries[0], "verify")
    assert claims.claim(entries[0], Step.VERIFY)
    client.force_login(staff("admin"))
    queue = Queue.objects.get().pk
    routes = [
        reverse("admin:queues_queue_change", args=[queue]),
        reverse("admin:queues_entry_change", args=[entries[3]]),
        reverse("admin:queues_queue_report", args=[queue]),
    ]

    def read():
        return [" ".join(strip_tags(client.get(route).text).split()) for route in routes]

    lanes, entry, _report = read()
    first, second, third, fourth = entries
    assert f"A part of a failed batch, entries {first}, {second}, is being verified." in lanes
    assert (
        f"entries {first}, {second}, {third}, {fourth}, has failed and is being bisected." in entry
    )

    world.pass_time()

    lanes, _entry, report = read()
    assert f"{first}, {second} passed" in lanes
    assert f"{third} failed" in lanes
    assert "1, of up to 4 entries. 1 failed, and bisecting took 2 verifications" in report
