"""The audit trail as a feed, and the outgoing webhooks that follow it."""

import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import transaction
from django.db.models.functions import Now
from standardwebhooks import Webhook

from accounts import audit, feed
from accounts.actors import SERVICE
from accounts.models import Event, Subscription
from queues import tasks
from queues.models import Queue
from tests.support.browser import staff
from tests.support.projects import run_cli
from tests.support.threads import in_threads
from tests.support.work import Desk


def read(world, cursor, **query):
    return [
        event["id"] for event in world.agent.get("events/", after=cursor, **query).json()["results"]
    ]


def test_a_reader_does_not_pass_an_event_that_has_yet_to_commit(world, monkeypatch):
    monkeypatch.setattr(feed, "_PATIENCE_SECONDS", 0.1)
    cursor, has_id, has_read = read(world, 0)[-1], threading.Event(), threading.Event()

    @transaction.atomic
    def slow():
        audit.record(SERVICE, "slow", "test:1")
        has_id.set()
        has_read.wait()

    def overtake():
        try:
            has_id.wait()
            transaction.atomic(audit.record)(SERVICE, "quick", "test:2")
            return read(world, cursor)
        finally:
            has_read.set()

    assert in_threads(slow, overtake) == [None, []]
    assert read(world, cursor) == [cursor + 1, cursor + 2]


def test_a_reader_that_follows_busy_writers_gets_each_event_once(world):
    def write(seed):
        dice = random.Random(seed)
        for _ in range(40):
            with transaction.atomic():
                audit.record(SERVICE, "busy", "test:1")
                time.sleep(dice.random() / 50)

    def follow():
        seen, silences = [0], 0
        while len(seen) <= 160 and silences < 5:
            seen += (new := read(world, seen[-1], action="busy", wait=1))
            silences = 0 if new else silences + 1
        return seen[1:]

    seen, *_ = in_threads(follow, *(lambda seed=seed: write(seed) for seed in range(4)))

    assert seen == sorted(Event.objects.filter(action="busy").values_list("pk", flat=True))


def test_a_long_poll_is_answered_by_an_event_that_comes_later(world):
    cursor = read(world, 0)[-1]

    def later():
        time.sleep(0.5)
        transaction.atomic(audit.record)(SERVICE, "later", "test:1")

    assert in_threads(lambda: read(world, cursor, wait=60), later)[0] == [cursor + 1]
    moment = Event.objects.get(action="later").at.isoformat()
    assert (read(world, 0, since=moment), read(world, cursor, until=moment)) == ([cursor + 1], [])


def test_an_export_is_whole_though_the_feed_holds_back(world, live_server, monkeypatch):
    horizons = [0, 2, 2]
    monkeypatch.setattr(feed, "horizon", lambda: horizons.pop(0) if horizons else 2**62)

    done = run_cli(
        "events", env={"FACTORYOPS_URL": live_server.url, "FACTORYOPS_TOKEN": world.agent.secret}
    )

    assert (horizons, len(done.stdout.splitlines())) == ([], Event.objects.count())


def test_an_odd_time_or_filter_is_read_or_refused(world, plain, client):
    world.submit(plain, plain.file_branch("docs"))
    client.force_login(staff("viewer"))
    report = f"/admin/queues/queue/{Queue.objects.get().pk}/report/"

    for since, status in (("2026-01-01T00:00+23:59", 200), ("0001-01-01T00:00+05:00", 400)):
        assert world.agent.get("events/", since=since).status_code == status
        assert client.get(report, {"since": since}).status_code == status
    for query, status in (("repository=%00", 400), ("at__year=9999&at__month=12", 200)):
        assert client.get(f"/admin/accounts/event/?{query}").status_code == status


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.heard.append((body, dict(self.headers)))
            self.send_response(server.status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 500
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_signed_retried_in_order_and_hears_only_of_trouble(world, plain, listener):
    url = f"http://127.0.0.1:{listener.server_port}/private-path"
    for unfit in ("ftp://example.invalid/", "http://", "http://example.invalid:99999/"):
        assert world.admin.post("subscriptions/", url=unfit).json()["code"] == "invalid_url"
    made = world.admin.post("subscriptions/", url=url).json()
    plain.configure(queue={"verify": ["false"]})
    world.land(plain, plain.file_branch("docs"), plain.file_branch("more"))
    desk = Desk(world, plain)
    item = desk.ready(terminal_gap_states=["UNCLEAR"])
    desk.act(item, "block", fence=desk.claim(item), state="UNCLEAR")

    tasks.notify()
    tasks.notify()
    listed = world.admin.get("subscriptions/")
    assert (len(listener.heard), listed.json()["results"][0]["problem"]) == (1, "It answered 500.")
    assert ("private-path" in listed.text, made["secret"] in listed.text) == (False, False)

    listener.status = 204
    for _ in range(2):
        Subscription.objects.update(due_at=Now())
        tasks.notify()
    told = [Webhook(made["secret"]).verify(*message) for message in listener.heard]
    assert [one["type"] for one in told] == ["target_broken", "target_broken", "blocked"]
    assert listener.heard[0][1]["webhook-id"] == listener.heard[1][1]["webhook-id"]

    world.admin.post(f"subscriptions/{made['id']}/remove/")
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    tasks.notify()
    assert len(listener.heard) == 3
