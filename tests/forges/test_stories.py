"""On a protected branch, three pull requests take one number and are merged. A fourth fails."""

import pytest

from queues import tasks
from registry.models import Delivery, ForgeLink
from tests.support.forges.site import CHECK
from tests.support.stack import RunningStack, eventually


def four_pulls(site, *, bypass=True, **queue):
    site.configure(queue={"checks": [CHECK], **queue})
    site.protect(bypass=bypass)
    names = {"a": None, "b": None, "broken": "clash", "c": None}
    numbers = [site.migration_pull(name, content) for name, content in names.items()]
    site.run_ci()
    for number in numbers:
        site.review(number)
    return numbers


def assert_story_ended_well(site, numbers):
    a, b, broken, c = numbers
    assert [site.state_of(number) for number in numbers] == ["merged", "merged", "open", "merged"]
    assert site.migrations() == ["0012_start", "0013_a", "0014_b", "0015_c"]
    assert "`0013_c` became `0015_c`" in site.told(c)
    assert "**Rejected**" in site.told(broken)
    assert "https://ci.invalid/jobs/" in site.told(broken)
    if site.kind != "gitlab":
        assert [site.own_status(number) for number in (a, broken)] == ["success", "failure"]
    subjects = site.git("log", "--first-parent", "--format=%s", "-3", "main", cwd=site.remote)
    assert subjects.splitlines() == [f"Add c (#{c})", f"Add b (#{b})", f"Add a (#{a})"]
    assert set(site.branches()) == {"main", "a", "b", "broken", "c"}


@pytest.mark.parametrize(
    "site", ["github", "gitlab", pytest.param("gitea", marks=pytest.mark.long)], indirect=True
)
def test_by_polling_alone(site, bot):
    numbers = four_pulls(site)
    bot.connect()
    for number in numbers:
        site.label(number)

    bot.run_dry()
    bot.world.pass_time()

    assert_story_ended_well(site, numbers)
    assert (site.is_labelled(numbers[2]), bot.problem) == (False, "")
    last = bot.entry(numbers[3])
    assert last["landed_sha"] == last["tested_sha"] == site.tip()


def test_squashed_through_the_api_with_no_bypass(site, bot):
    numbers = four_pulls(site, bypass=False, method="squash", land="pull-request")
    first_head = site.tip("a")
    bot.connect()
    for number in numbers:
        site.label(number)

    bot.run_dry()
    bot.world.pass_time()

    assert_story_ended_well(site, numbers)
    # GitLab puts a merge commit on each squash, unless the project only fast-forwards.
    merges = site.git("rev-list", "--merges", "main", cwd=site.remote).split()
    assert len(merges) == (3 if site.kind == "gitlab" else 0)
    assert first_head not in site.git("rev-list", "main", cwd=site.remote)
    last = bot.entry(numbers[3])
    assert (last["landed_sha"], last["tested_sha"]) == (site.tip(), site.tip("c"))
    assert site.git("diff", "main", "c", cwd=site.remote) == ""
    assert site.tip("a") == first_head, "what needs no settling needs no push"


@pytest.mark.parametrize("site", ["github"], indirect=True)
@pytest.mark.long
def test_with_webhooks(site, bot, live_server):
    numbers = four_pulls(site)
    added = bot.connect(poll_seconds=3600)
    bot.poll()
    site.add_webhook(live_server.url + added["forge"]["webhook_path"], added["webhook_secret"])
    for number in numbers:
        site.label(number)

    for _ in range(12):
        ForgeLink.objects.update(rests_until="2000-01-01T00:00Z")
        tasks.tick()
        bot.world.settle()
        site.run_ci()
    bot.world.pass_time()

    assert_story_ended_well(site, numbers)
    assert Delivery.objects.count() > len(numbers)


def test_gitea_with_webhooks_and_the_whole_stack(gitea, tmp_path, prepared_home):
    numbers = four_pulls(gitea)
    with RunningStack(tmp_path).from_home(prepared_home) as stack:
        secret = {"FACTORYOPS_FORGE_SECRET": gitea.access["secret"]}
        added = stack.json("repo", "add", "shop", gitea.url, "--forge=gitea", **secret)
        stack.json("forge", "connect", "shop", "gitea", "--poll-seconds=3600", **secret)
        stack.json("repo", "identity", "shop", "Lander <bot@example.com>")
        gitea.add_webhook(stack.url + added["forge"]["webhook_path"], added["webhook_secret"])
        for number in numbers:
            gitea.label(number)

        def has_ended():
            gitea.run_ci()
            is_told = any("**Landed**" in text for text in gitea.comments(numbers[3]))
            return is_told and gitea.state_of(numbers[3]) == "merged" and not gitea.staged()

        eventually(has_ended, seconds=240)
        checks = stack.json("doctor", "--repo=shop")["checks"]

    assert_story_ended_well(gitea, numbers)
    statuses = {check["name"]: check["status"] for check in checks}
    assert statuses.pop("trigger") == statuses.pop("migrations") == "not checked"
    # That one depends on the size of this machine.
    del statuses["limits"]
    assert {"permissions", "bypass", "rules", "webhook"} < statuses.keys()
    assert set(statuses.values()) == {"ok"}
