"""A candidate in the forge's CI."""

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from queues.models import Candidate, Entry, EntryForgeState, PullRequest, Verification
from queues.pulls import polling
from registry.models import ForgeLink
from tests.support.forges.site import CHECK

pytestmark = pytest.mark.parametrize("site", ["github"], indirect=True)


@pytest.fixture
def staged(site, bot):
    """The commit of pull request 1's candidate."""
    site.configure(queue={"checks": [CHECK, "lint"], "skippable_checks": ["lint"]})
    bot.connect()
    site.label(site.migration_pull("a"))
    bot.poll()
    (commit,) = site.staged().values()
    site.set_check_run(commit, "lint", "skipped")
    return commit


def long_ago():
    Verification.objects.update(sent_at="2000-01-01T00:00Z")


def test_only_a_pass_on_that_very_commit_is_a_pass(site, bot, staged):
    site.set_status(site.tip("a"), CHECK, "success")
    for conclusion in (None, "cancelled", "action_required"):
        site.set_check_run(staged, CHECK, conclusion)
        bot.poll()
        assert bot.outcome(1) == "verifying"
    site.set_status(staged, CHECK.upper(), "success")
    bot.poll()
    assert (bot.outcome(1), Entry.objects.get().claim.expires_at) == ("verifying", None)

    site.set_check_run(staged, CHECK, "success")
    bot.poll()

    assert (bot.outcome(1), site.tip()) == ("landed", staged)


def test_an_entry_that_is_at_the_forge_goes_through_the_split_of_its_row(site, bot, staged):
    def rows():
        models = (Entry, EntryForgeState, PullRequest, Candidate)
        verification = Verification.objects.values("sha", "sent_at", "forge_policy", "checks").get()
        return [verification, *(model.objects.values().get() for model in models)]

    before = rows()
    MigrationExecutor(connection).migrate([("queues", "0008_runs_and_notices")])
    with connection.cursor() as cursor:
        cursor.execute("SELECT asked, told FROM queues_pullrequest")
        assert cursor.fetchone() == (before[3]["request_count"], 0)
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())

    before[4]["verification_id"] = before[4]["id"]
    # That version knew no train.
    before[1] |= {"last_verification_id": None, "is_from_forge": False}
    before[4] |= {"is_proven": False, "train_place": None}
    assert rows() == before
    site.set_check_run(staged, CHECK, "success")
    bot.poll()
    assert (bot.outcome(1), site.tip()) == ("landed", staged)


def test_a_check_that_is_run_again_just_before_landing_stops_it(site, bot, staged):
    site.set_check_run(staged, CHECK, "success")
    polling.poll(ForgeLink.objects.get().pk)
    site.set_check_run(staged, CHECK, None)

    bot.world.settle()
    assert bot.world.story(bot.entry(1)["id"])[-2:] == ["verified", "unverified"]

    site.set_check_run(staged, CHECK, "success")
    bot.poll()
    assert (bot.outcome(1), site.tip()) == ("landed", staged)


@pytest.mark.parametrize(
    ("conclusion", "hint"), [("missing", "factoryops/staging/**"), ("cancelled", "checks_timeout")]
)
def test_a_check_that_never_comes_times_out_and_blames_nobody(site, bot, staged, conclusion, hint):
    if conclusion != "missing":
        site.set_check_run(staged, CHECK, conclusion)
    long_ago()

    bot.poll()

    assert bot.outcome(1) == "waiting: unavailable"
    assert hint in site.told(1)


def test_a_misspelt_check_can_be_mended_through_the_queue(site, bot):
    site.configure(queue={"checks": ["misspelt"]})
    bot.connect()
    site.file_branch("mend", ".factoryops.toml", f"queue.checks = ['{CHECK}']")
    entry = bot.world.submit(site, "mend", bot.world.admin)
    bot.poll(2)
    long_ago()
    bot.poll()
    bot.world.pass_time()

    bot.run_dry()

    assert bot.world.outcome(entry) == "landed"


@pytest.mark.parametrize(
    ("on_base", "outcome"),
    [("success", "rejected: verify_failed"), ("failure", "waiting: target_broken")],
)
def test_a_failure_counts_only_if_the_target_passes(site, bot, staged, on_base, outcome):
    site.set_check_run(staged, CHECK, "failure")
    bot.poll()
    assert (bot.outcome(1), {*site.staged().values()}) == ("verifying", {staged, site.tip()})

    site.set_check_run(site.tip(), CHECK, on_base)
    bot.poll()

    assert bot.outcome(1) == outcome
    assert "https://ci.invalid/jobs/" in bot.entry(1)["reason"]["message"]


def test_an_outdated_candidate_loses_its_runs_and_its_branch_and_nothing_else(site, bot, staged):
    (old,) = site.staged()
    run = {"head_sha": staged, "status": "in_progress"}
    site.hub.runs = [{"id": at, "head_branch": name, **run} for at, name in enumerate([old, "a"])]
    site.file_branch("factoryops/staging/theirs")
    with site.on_main():
        site.write("other", "")

    bot.world.pass_time()

    assert [run["status"] for run in site.hub.runs] == ["completed", "in_progress"]
    assert (old in site.staged(), len(site.staged())) == (False, 2)
    assert "factoryops/staging/theirs" in site.staged()


def test_classic_protection_and_a_pinned_app_are_enforced(site, bot):
    checks = {
        "checks": [{"context": CHECK, "app_id": 15}, {"context": "factoryops", "app_id": None}]
    }
    reviews = {"required_approving_review_count": 1}
    site.hub.classic = {"required_status_checks": checks, "required_pull_request_reviews": reviews}
    bot.connect()
    site.label(number := site.migration_pull("a"))
    site.set_status(site.tip("a"), CHECK, "success")
    site.set_check_run(site.tip("a"), CHECK, "success", app=99)
    bot.poll()
    assert bot.outcome(number) == "waiting: needs_approval"
    site.review(number)
    bot.poll()
    assert bot.outcome(number) == "waiting: needs_checks"

    site.set_check_run(site.tip("a"), CHECK, "success")
    bot.poll()

    assert bot.outcome(number) == "landed"


def test_a_workflows_later_run_replaces_its_earlier_one_but_not_anothers(site, bot, staged):
    suites = {1: 10, 2: 10, 3: 20}
    site.hub.runs = [
        {"head_sha": staged, "check_suite_id": suite, "workflow_id": workflow}
        for suite, workflow in suites.items()
    ]
    for suite, conclusion in ((3, None), (1, "failure"), (2, "success")):
        site.set_check_run(staged, CHECK, conclusion, suite=suite)
    bot.poll()
    assert bot.entry(1)["checks"][0]["outcome"] == "running"

    site.set_check_run(staged, CHECK, "success", suite=3)
    bot.poll()

    assert bot.outcome(1) == "landed"
