"""`land = "pull-request"`, where the forge makes the commit."""

import pytest

from queues.models import Pause, Verification
from tests.support.forges.site import CHECK

only_github = pytest.mark.parametrize("site", ["github"], indirect=True)


@pytest.fixture
def colliding(site, bot):
    """Opens pull request 1, whose number the target has taken since."""

    def make(method="merge", **options):
        site.configure(queue={"land": "pull-request", "method": method})
        bot.connect()
        number = site.migration_pull("a", **options)
        with site.on_main():
            site.write("migrations/0013_first.sql", "")
        site.label(number)
        return number

    return make


def test_approvals_that_its_push_dismisses_are_waited_for_in_place(site, bot, colliding):
    number, head = colliding(), site.tip("a")
    site.protect(bypass=False, fresh=True)
    site.review(number)
    for _ in range(4):
        if site.tip("a") != head:
            site.await_dismissal(number)
        site.run_ci()
        bot.poll()
    assert (bot.outcome(number), site.tip("a") != head) == ("verifying: needs_approval", True)

    site.review(number)
    bot.run_dry()

    entry = bot.entry(number)
    assert (entry["state"], entry["landed_sha"]) == ("landed", site.tip())
    assert site.migrations()[-1] == entry["allocations"][0]["new"] == "0014_a"


@only_github
def test_a_fork_that_needs_settling_is_told_to_restack(site, bot, colliding):
    site.review(number := colliding(fork=True))

    bot.run_dry()

    assert bot.outcome(number) == "rejected: needs_restack"
    assert "factoryops restack --onto" in site.told(number)


@only_github
@pytest.mark.parametrize(("status", "after_acting"), [(405, False), (502, False), (502, True)])
def test_a_merge_that_is_refused_or_unanswered_lands_once(
    site, bot, colliding, status, after_acting
):
    number = colliding("squash")
    site.server.fail(status, at="pulls/merge", after_acting=after_acting)

    bot.run_dry()

    assert (bot.outcome(number), site.state_of(number)) == ("landed", "merged")
    assert site.migrations() == ["0012_start", "0013_first", "0014_a"]
    assert not Pause.objects.exists()


@only_github
def test_a_forge_that_never_merges_frees_the_queue(site, bot, colliding):
    number = colliding()
    site.server.fail(405, "Not here", at="pulls/merge", times=7)

    for _ in range(12):
        bot.poll()
        if bot.outcome(number) == "waiting: unavailable":
            break
        bot.world.pass_time()

    assert "Not here" in bot.entry(number)["reason"]["message"]
    assert bot.outcome(number) == "waiting: unavailable"


@only_github
def test_a_tree_that_was_not_tested_is_reported_and_pauses_the_queue(site, bot, colliding):
    number = colliding("squash")

    def push_first():
        with site.on_main():
            site.write("slipped in", "")

    site.hub.before_merging = push_first
    bot.run_dry()

    assert bot.outcome(number) == "landed"
    assert "not the one that was tested" in site.told(number)
    assert "not the one that was tested" in Pause.objects.get().reason


@only_github
def test_one_that_someone_else_squashes_on_the_forge_has_landed(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a", draft=True))
    bot.poll()
    asked = {"merge_method": "squash", "commit_title": "By hand", "commit_message": "x"}
    site.hub.act("pulls/merge", {"pull_number": number, "sha": site.tip("a"), **asked})

    bot.poll()

    assert (bot.outcome(number), bot.entry(number)["landed_sha"]) == ("landed", site.tip())


@only_github
def test_a_cancel_while_the_forge_refuses_is_heeded(site, bot, colliding):
    number = colliding()
    site.server.fail(405, at="pulls/merge")
    bot.poll(3)
    assert bot.outcome(number) == "landing: unavailable"

    site.comment(number, "/factoryops cancel")
    bot.run_dry()

    assert (bot.outcome(number), site.state_of(number)) == ("cancelled: withdrawn", "open")


@only_github
def test_a_broken_target_that_fails_our_commit_blames_nobody(site, bot, colliding):
    number = colliding()
    site.protect()
    site.review(number)
    site.run_ci()
    bot.poll(3)
    for commit in (site.tip(), site.tip("a")):
        site.set_status(commit, CHECK, "failure")
    bot.poll(2)
    assert bot.outcome(number) == "waiting: target_broken"

    with site.on_main():
        site.write("mended", "")
    bot.world.pass_time()
    bot.poll(2)
    bot.run_dry()

    assert bot.outcome(number) == "landed"


@only_github
def test_an_approval_that_comes_late_is_not_dismissed_again(site, bot, colliding):
    number = colliding()
    site.protect(fresh=True)
    site.review(number)
    site.run_ci()
    bot.poll(3)
    Verification.objects.update(sent_at="2000-01-01T00:00Z")
    bot.poll(2)
    pushed = site.tip("a")
    assert bot.outcome(number) == "waiting: needs_approval"

    site.review(number)
    bot.world.pass_time()
    bot.run_dry()

    assert (bot.outcome(number), site.tip("a")) == ("landed", pushed)
