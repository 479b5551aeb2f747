"""Limits, expiry and failures of the forge. None of them rejects an entry."""

import random
import time

import pytest
from django.db.models.functions import Now

from accounts import clock
from queues import tasks
from registry.models import ForgeLink
from tests.support.forges.site import CHECK

pytestmark = pytest.mark.parametrize("site", ["github"], indirect=True)


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, "Limit", {"x_ratelimit_remaining": 0, "x_ratelimit_reset": 900}, 900),
        (429, "Slow down", {"retry_after": 120, "x_ratelimit_remaining": 0}, 120),
        (403, "You have exceeded a secondary rate limit", {}, 60),
    ],
)
def test_no_request_is_made_until_a_limit_has_passed(site, bot, status, message, headers, seconds):
    bot.connect()
    site.label(number := site.migration_pull("a"))
    reset = {key: int(time.time()) + headers[key] for key in headers if key.endswith("reset")}
    site.server.fail(status, message, **headers | reset)
    bot.poll()
    asked = len(site.server.log)

    bot.poll()
    ForgeLink.objects.update(rests_until=Now())
    tasks.tick()
    refused = bot.world.agent.post("entries/", repository="shop", pull_request=number)

    assert (len(site.server.log), list(bot.world.pending_tasks), refused.status_code) == (
        asked,
        [],
        503,
    )
    left = ForgeLink.objects.get().limited_until - clock.now()
    assert seconds / 2 < left.total_seconds() <= seconds + 1
    ForgeLink.objects.update(limited_until=Now())
    bot.run_dry()
    assert (bot.outcome(number), bot.problem) == ("landed", "")


def test_an_apps_token_is_replaced_when_it_expires(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a"))
    site.server.tokens.clear()

    bot.run_dry()

    assert (bot.outcome(number), len(site.server.tokens)) == ("landed", 1)


def test_a_personal_token_that_expires_is_shown_and_can_be_replaced(site, bot):
    bot.connect(secret="\ufeffghp_personal\r\n", app_id=None)
    site.label(number := site.migration_pull("a", draft=True))
    bot.poll()
    site.server.tokens = {"ghp_new"}
    site.make_ready(number)
    bot.poll(2)
    assert (
        "may have expired" in bot.world.admin.get("repositories/shop/").json()["forge"]["problem"]
    )

    answer = bot.world.admin.post("repositories/shop/forge/", kind="github", secret="ghp_new")
    bot.run_dry()

    assert ("webhook_secret" in answer.json(), bot.outcome(number)) == (False, "landed")


def test_an_idle_poll_costs_no_quota(site, bot):
    bot.connect()
    for name in "abcde":
        site.migration_pull(name)
    bot.poll()
    site.server.log.clear()

    bot.poll()

    assert [status for name, status in site.server.log if name == "pulls/list"] == [304] * 3
    assert {status for _name, status in site.server.log} == {304}


def test_seeded_failures_of_any_request_lose_nothing_and_repeat_no_comment(site, bot):
    site.configure(queue={"checks": [CHECK]})
    bot.connect()
    numbers, chance = [site.migration_pull(name) for name in "ab"], random.Random(7)
    operations = ["issues/create-comment", "pulls/get", "issues/list-events", "pulls/list-reviews"]
    operations += ["repos/list-commit-statuses-for-ref", "repos/create-commit-status", "pulls/list"]
    for number in numbers:
        site.label(number)

    for operation in [operations[0], *chance.choices(operations, k=10)]:
        site.server.failures.clear()
        site.server.fail(chance.choice([500, 502, 503]), at=operation, times=2, after_acting=True)
        site.run_ci()
        bot.poll()
        bot.world.pass_time()
    site.server.failures.clear()
    bot.run_dry()

    assert site.migrations() == ["0012_start", "0013_a", "0014_b"]
    assert all("**Landed**" in site.told(number) for number in numbers)
