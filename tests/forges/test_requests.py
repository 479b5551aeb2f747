"""How a pull request comes in, waits, and is withdrawn."""

import pytest

from accounts.models import Event
from queues.models import Entry
from queues.pulls import reporting
from tests.support.forges.site import CHECK

only_github = pytest.mark.parametrize("site", ["github"], indirect=True)


def test_a_command_counts_once_and_only_from_someone_who_may_write(site, bot):
    site.protect()
    bot.connect()
    number = site.migration_pull("a")
    site.comment(number, "/factoryops land", by="reader")
    site.comment(number, "Shall I say\n/factoryops land")
    bot.poll()
    assert (Entry.objects.count(), len(site.comments(number))) == (0, 2)

    site.comment(number, " /FactoryOps land \r\nThanks")
    bot.poll()
    assert bot.outcome(number) == "waiting: needs_approval"
    assert bot.entry(number)["submitter"] == f"author@{site.kind}"
    assert site.kind == "gitlab" or site.own_status(number) == "pending"

    site.comment(number, "/factoryops cancel")
    bot.poll(3)
    assert (bot.outcome(number), Entry.objects.count()) == ("cancelled: withdrawn", 1)
    assert "**Withdrawn**" in site.told(number)


@only_github
def test_a_label_from_someone_who_may_not_write_is_refused_and_taken_off(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a"), by="reader")

    bot.poll(2)

    assert "reader may not write" in site.told(number)
    assert (Entry.objects.count(), site.is_labelled(number)) == (0, False)
    assert Event.objects.filter(action="pull_request.refused").count() == 1


@pytest.mark.parametrize("act", ["unlabel", "close", "push"])
def test_it_is_withdrawn_even_just_before_it_would_land(site, bot, act):
    bot.connect()
    number, tip = site.migration_pull("a"), site.tip()
    entry = bot.world.submit(site, "a")
    site.label(number)
    bot.world.step(entry, "stage", "verify")
    bot.world.pending_tasks.clear()
    bot.poll()
    assert bot.world.story(entry)[-1] == "verified"

    if act == "push":
        site.file_branch("a", "more", start="a")
    else:
        getattr(site, act)(number)
    bot.world.step(entry, "land")
    bot.poll(2)

    assert (bot.outcome(number), site.tip()) == ("cancelled: withdrawn", tip)
    assert site.is_labelled(number) == (act == "close")
    if act == "push":
        site.label(number)
        bot.run_dry()
        assert "more" in site.files()


def test_it_waits_for_each_rule_that_the_bot_could_bypass(site, bot):
    site.protect()
    bot.connect()
    site.label(number := site.migration_pull("a", draft=True))
    steps = [
        (lambda: None, "waiting: draft"),
        (lambda: site.make_ready(number), "waiting: needs_approval"),
        (lambda: site.review(number, by="reader"), "waiting: needs_approval"),
        (lambda: site.review(number, approves=False), "waiting: changes_requested"),
        (lambda: site.review(number), "waiting: needs_checks"),
        (lambda: site.set_status(site.tip("a"), CHECK, "pending"), "waiting: needs_checks"),
        (lambda: site.set_status(site.tip("a"), CHECK, "success"), "landed"),
    ]
    for act, outcome in steps:
        act()
        bot.poll()
        assert bot.outcome(number) == outcome
        assert outcome == "landed" or f"`{outcome.split()[1]}`" in site.told(number)


def test_a_required_check_that_fails_on_its_own_commit_rejects_it(site, bot):
    site.protect()
    bot.connect()
    site.label(number := site.migration_pull("a", "bad"))

    bot.poll()
    bot.run_dry()

    assert bot.outcome(number) == "rejected: verify_failed"
    assert f"https://ci.invalid/jobs/{site.tip('a')[:8]}" in site.told(number)


def test_nothing_of_a_fork_is_staged_until_that_commit_is_approved(site, bot):
    site.configure(queue={"checks": [CHECK]})
    bot.connect()
    number = site.migration_pull("a", fork=True)
    entry = bot.world.admin.post("entries/", repository="shop", pull_request=number).json()
    bot.run_dry()
    assert (bot.outcome(number), entry["approved_by"]) == ("waiting: needs_approval", "")
    assert "staging" not in bot.world.story(entry["id"])

    site.review(number)
    bot.run_dry()

    assert (bot.outcome(number), site.state_of(number)) == ("landed", "merged")


@only_github
def test_an_approval_of_a_forks_earlier_commit_does_not_count(site, bot):
    bot.connect()
    site.review(number := site.migration_pull("a", fork=True))
    site.file_branch("a", "more", start="a")
    site.hub.pulls[number]["head"]["sha"] = site.tip("a")
    site.label(number)

    bot.run_dry()

    assert bot.outcome(number) == "waiting: needs_approval"


def test_a_branch_cannot_go_round_the_rules_by_its_name(site, bot):
    site.protect()
    bot.connect()
    refused = bot.world.agent.post("entries/", repository="shop", branch=site.file_branch("a"))
    assert refused.json()["code"] == "pull_request_required"

    number = site.open_pull("a")
    (entry,) = bot.world.land(site, "a")

    assert bot.world.outcome(entry) == "waiting: needs_approval"
    assert entry["pull_request"]["number"] == number


@only_github
@pytest.mark.parametrize("asked_by", ["the config", "the forge"])
def test_an_owners_review_is_their_approval(site, bot, asked_by):
    with site.on_main():
        site.write("CODEOWNERS", "/migrations/ @lead\n")
    if asked_by == "the config":
        site.configure(approvals={"areas": ["*"]})
    site.protect(owners=asked_by == "the forge")
    site.hub.rule("pull_request")["required_approving_review_count"] = 0
    bot.connect()
    site.label(number := site.migration_pull("a"))
    site.review(number, by="author")
    bot.run_dry()
    assert "/migrations/" in bot.entry(number)["reason"]["message"]

    site.review(number)
    bot.run_dry()

    assert bot.outcome(number) == "landed"
    assert bot.entry(number)["approvals"][0]["approved_by"] == ["@lead"]


def test_a_squash_that_is_pushed_starts_ci_and_ends_the_pull_request(site, bot, monkeypatch):
    monkeypatch.setattr(reporting, "PATIENCE", reporting.PATIENCE * 0)
    site.configure(queue={"method": "squash"})
    bot.connect()
    site.file_branch("a")
    site.push("More [CI Skip]\n\nskip-checks: true")
    site.label(number := site.open_pull("a", "Quick [skip ci]"))

    bot.run_dry()

    message = site.git("log", "-1", "--format=%B", "main", cwd=site.remote)
    assert message.startswith(f"Quick (skip ci) (#{number})\n")
    assert "More (CI Skip)\n\n> skip-checks: true" in message
    assert site.state_of(number) == ("merged" if site.kind == "gitea" else "closed")


@only_github
def test_users_text_stays_text_in_a_comment_that_is_kept_up_to_date(site, bot):
    bot.connect()
    path = "```\n@everyone <img src=x> [a](b)"
    site.file_branch("a", path, "theirs")
    with site.on_main():
        site.write(path, "ours")
    site.label(number := site.open_pull("a"))
    bot.poll()
    site.hub.comments.clear()

    bot.poll(2)

    outside = site.told(number).split("````")[::2]
    assert "@everyone <img src=x>" in site.told(number)
    assert not any("@everyone" in part for part in outside)
    writes = len(
        [name for name, _status in site.server.log if "create" in name or "update" in name]
    )
    bot.poll(2)
    assert writes == len(
        [name for name, _ in site.server.log if "create" in name or "update" in name]
    )


@only_github
def test_disconnecting_cancels_what_needs_the_forge_and_forgets_its_secrets(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a", draft=True))
    bot.poll()

    answer = bot.world.admin.post("repositories/shop/forge-disconnect/").json()

    assert (answer["forge"], bot.outcome(number)) == (None, "cancelled: cancelled")
    refused = bot.world.agent.post("entries/", repository="shop", pull_request=number)
    assert refused.json()["code"] == "no_forge"


@only_github
def test_a_cancel_that_comes_before_the_label_was_seen_holds(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a"))
    site.comment(number, "/factoryops cancel")

    bot.poll(2)

    assert (Entry.objects.count(), site.is_labelled(number)) == (0, False)


@only_github
def test_an_objection_on_another_pull_request_of_that_commit_holds_it(site, bot):
    bot.connect()
    site.review(site.migration_pull("a"), approves=False)
    site.git("push", "origin", "a:twin")
    site.label(twin := site.open_pull("twin"))

    bot.poll()

    assert bot.outcome(twin) == "waiting: changes_requested"


@only_github
def test_one_that_is_merged_into_another_branch_is_withdrawn(site, bot):
    bot.connect()
    site.label(number := site.migration_pull("a", draft=True))
    bot.poll()
    site.hub.pulls[number]["base"]["ref"] = "other"
    site.hub.pulls[number] |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}

    bot.poll()

    assert bot.outcome(number) == "cancelled: withdrawn"
