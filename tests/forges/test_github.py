"""Where GitHub's documented behaviour decides whether something lands."""

import pytest

from accounts.models import Event
from queues.models import Entry
from tests.support.forges.site import CHECK

pytestmark = pytest.mark.parametrize("site", ["github"], indirect=True)


def test_classic_checks_refuse_a_push_unless_the_candidate_has_passed_them(site, bot):
    site.protect_classically(CHECK)
    bot.connect()
    assert bot.doctor("bypass").startswith("error")
    assert CHECK in bot.doctor("bypass")
    site.label(number := site.migration_pull("a"))
    site.run_ci()
    bot.poll()
    assert "Protected branch" in bot.entry(number)["reason"]["message"]

    site.configure(queue={"checks": [CHECK]})
    assert bot.doctor("bypass").startswith("ok")
    bot.world.pass_time()
    bot.run_dry()

    assert bot.outcome(number) == "landed"


def test_an_app_that_an_administrator_allows_can_queue_and_cancel(site, bot):
    def change(verb, name):
        return bot.world.admin.post(f"repositories/shop/forge-{verb}/", bot=name)

    bot.connect()
    site.label(number := site.migration_pull("a", draft=True), by="coder[bot]")
    bot.poll(2)
    assert "factoryops forge allow shop 'coder[bot]'" in site.told(number)

    assert change("allow", "@Coder").json()["forge"]["allowed_bots"] == ["coder"]
    for stranger in ("coder", "other[bot]"):
        site.comment(number, "/factoryops land", by=stranger)
    bot.poll()
    assert not Entry.objects.exists()
    site.label(number, by="coder[bot]")
    bot.poll()
    assert (bot.outcome(number), bot.entry(number)["submitter"]) == (
        "waiting: draft",
        "coder_bot_@github",
    )
    site.comment(number, "/factoryops cancel", by="coder[bot]")
    bot.poll(2)
    assert bot.outcome(number) == "cancelled: withdrawn"

    assert change("disallow", "coder[bot]").json()["forge"]["allowed_bots"] == []
    site.comment(number, "/factoryops land", by="coder[bot]")
    bot.poll()
    assert Entry.objects.count() == 1
    assert [change("disallow", "coder").status_code, change("allow", "a b").status_code] == [
        404,
        400,
    ]
    assert Event.objects.filter(action__startswith="forge.bot_").count() == 2


@pytest.mark.parametrize(("app", "poster"), [(15, "public[bot]"), (16, "private[bot]")])
def test_a_status_answers_for_the_app_that_posted_it(site, bot, app, poster):
    checks = {"required_status_checks": [{"context": CHECK, "integration_id": app}]}
    site.hub.rules = [{"type": "required_status_checks", "ruleset_id": 1, "parameters": checks}]
    bot.connect()
    site.label(number := site.migration_pull("a"))
    for stranger in (poster.removesuffix("[bot]"), "nameless[bot]"):
        site.set_status(site.tip("a"), CHECK, "success", by=stranger)
        bot.poll()
        assert bot.outcome(number) == "waiting: needs_checks"
    assert f"the App {app}" in site.told(number)
    site.set_status(site.tip(), CHECK, "success", by="nameless[bot]")
    assert f"the App {app}" in bot.doctor("checks")

    site.set_status(site.tip("a"), CHECK, "pending", by=poster)
    site.set_status(site.tip("a"), CHECK, "success", by=poster)
    bot.poll()

    assert bot.outcome(number) == "landed"


def runs_of_one_workflow(site, commit, **conclusions):
    for suite, (event, conclusion) in enumerate(conclusions.items(), len(site.hub.runs)):
        site.hub.runs += [
            {"head_sha": commit, "check_suite_id": suite, "workflow_id": 1, "event": event}
        ]
        site.set_check_run(commit, CHECK, conclusion, suite=suite)


def test_a_later_run_for_another_event_hides_no_failure(site, bot):
    site.protect()
    bot.connect()
    site.label(number := site.migration_pull("a"))
    runs_of_one_workflow(site, site.tip("a"), pull_request="failure", push="success")

    bot.poll(2)

    assert bot.outcome(number) == "rejected: verify_failed"


def test_a_job_that_runs_for_only_one_event_passes_a_candidate(site, bot):
    site.configure(queue={"checks": [CHECK]})
    bot.connect()
    site.label(number := site.migration_pull("a"))
    bot.poll()
    runs_of_one_workflow(site, *site.staged().values(), push="success", pull_request="skipped")

    bot.poll()

    assert bot.outcome(number) == "landed"


def test_a_token_that_cannot_do_the_work_is_found(site, bot):
    site.server.tokens.add("github_pat_fine")
    bot.connect(secret="github_pat_fine", app_id=None)
    assert bot.doctor("permissions").startswith("warning")
    site.protect()
    assert bot.doctor("permissions").startswith("error: A fine-grained token cannot read check")
    site.label(site.migration_pull("a"))
    bot.poll()
    assert "fine-grained" in bot.problem

    bot.world.admin.post("repositories/shop/forge/", kind="github", secret="ghp_personal")
    assert bot.doctor("permissions").startswith("ok")
    site.hub.scopes = ["repo"]
    assert bot.doctor("permissions").startswith("error: The token lacks the scope workflow")


@pytest.mark.parametrize("land", ["push", "pull-request"])
def test_a_merge_method_that_a_ruleset_forbids_is_not_used(site, bot, land):
    site.configure(queue={"land": land})
    rule, none = {"type": "pull_request", "ruleset_id": 1}, {"required_approving_review_count": 0}
    site.hub.rules = [
        rule | {"parameters": none | {"allowed_merge_methods": methods}}
        for methods in (["squash", "rebase"], ["merge", "squash"])
    ]
    bot.connect()
    site.label(number := site.migration_pull("a"))
    bot.poll()
    assert bot.outcome(number) == "waiting: unavailable"
    assert 'Set `method = "squash"`' in bot.doctor("rules")

    site.configure(queue={"land": land, "method": "squash"})
    bot.world.pass_time()
    bot.run_dry()

    assert bot.outcome(number) == "landed"


@pytest.mark.parametrize("conclusion", ["skipped", "neutral"])
def test_a_pull_requests_skipped_check_passes_as_on_github(site, bot, conclusion):
    site.configure(queue={"land": "pull-request"})
    site.protect(bypass=False)
    bot.connect()
    site.review(number := site.migration_pull("a"))
    site.set_check_run(site.tip("a"), CHECK, conclusion)
    site.label(number)

    bot.poll(3)

    assert bot.outcome(number) == "landed"
    assert site.server.versions == {"2022-11-28"}


def test_a_candidates_skipped_check_is_told_at_once_and_can_be_allowed(site, bot):
    def skip_all():
        for commit in site.staged().values():
            site.set_check_run(commit, CHECK, "skipped")
        bot.poll()

    site.configure(queue={"checks": [CHECK]})
    bot.connect()
    config = f"[queue]\nchecks = ['{CHECK}']\nskippable_checks = ['{CHECK}']"
    site.file_branch("mend", ".factoryops.toml", config)
    entry = bot.world.submit(site, "mend", bot.world.admin)
    bot.poll()
    skip_all()
    assert bot.world.outcome(entry) == "waiting: unavailable"
    assert "skippable_checks" in bot.world.entry(entry)["reason"]["hint"]
    site.set_check_run(site.tip(), CHECK, "skipped")
    assert "skippable_checks" in bot.doctor("checks")

    bot.world.pass_time()
    skip_all()

    assert bot.world.outcome(entry) == "landed"


def owned_by(site, bot, owner):
    with site.on_main():
        site.write("CODEOWNERS", f"/migrations/ {owner}\n")
    site.protect(owners=True)
    bot.connect()
    number = site.migration_pull("a")
    site.run_ci()
    site.review(number)
    return number


def test_an_owner_who_adds_the_label_is_not_the_author(site, bot):
    bot.world.admin.post("maintainers/", handle="lead", kind="person")
    bot.world.admin.post("tokens/", name="lead", role="agent", email="lead@example.invalid")
    site.label(number := owned_by(site, bot, "@lead"), by="lead")

    bot.poll(2)

    entry = bot.entry(number)
    assert (entry["state"], entry["submitter"]) == ("landed", "lead")
    assert entry["approvals"][0]["approved_by"] == ["lead"]


def test_a_teams_members_are_read_from_the_forge(site, bot):
    site.hub.teams = {"acme/data": ["one", "two", "Lead"]}
    site.label(number := owned_by(site, bot, "@Acme/data"))
    bot.poll(2)
    assert bot.outcome(number) == "waiting: needs_approval"
    assert "@Acme/data" in bot.doctor("teams")
    assert bot.doctor("teams").startswith("warning")

    site.hub.permissions["members"] = "read"
    site.hub.teams["acme/data"][-1] = "author"
    bot.poll()
    assert (bot.outcome(number), bot.doctor("teams")[:2]) == ("waiting: needs_approval", "ok")
    site.hub.teams["acme/data"].append("Lead")
    bot.poll()

    assert bot.outcome(number) == "landed"
    assert bot.entry(number)["approvals"][0]["approved_by"] == ["@lead"]
