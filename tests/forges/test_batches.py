"""Batches in the forge's CI."""

import pytest

from queues.models import Verification
from tests.support.forges.site import CHECK

pytestmark = pytest.mark.parametrize("site", ["github"], indirect=True)


def label_all(site, bot, numbers):
    for number in numbers:
        site.label(number)
    bot.poll()


def test_lanes_share_a_run_of_ci_and_the_commit_that_passed_lands(site, bot):
    site.configure(queue={"checks": [CHECK], "check_slots": 1})
    bot.connect()
    numbers = [site.migration_pull("a"), site.migration_pull("b")]
    numbers += [site.open_pull(site.file_branch(name)) for name in "cd"]
    label_all(site, bot, numbers[:1])
    label_all(site, bot, numbers[1:])
    site.run_ci()
    bot.poll(2)

    (commit,) = (sha for sha in site.staged().values() if sha != site.tip())
    entries = [bot.entry(number) for number in numbers[1:]]
    assert [entry["lanes"] for entry in entries] == [["migrations"], ["general"], ["general"]]
    assert {entry["checks"][0]["name"] for entry in entries} == {CHECK}
    bot.run_dry()
    bot.world.pass_time()

    assert [bot.outcome(number) for number in numbers] == ["landed"] * 4
    assert (site.tip(), Verification.objects.count(), site.staged()) == (commit, 2, {})
    assert "Its batch, entries" in site.told(numbers[2])


def test_a_batch_that_fails_in_ci_is_bisected_there(site, bot):
    site.configure(queue={"checks": [CHECK], "check_slots": 1})
    bot.connect()
    numbers = [site.migration_pull(name, "clash" * (name == "c")) for name in "abcd"]
    label_all(site, bot, numbers)

    bot.run_dry()

    outcomes = [bot.outcome(number) for number in numbers]
    assert outcomes == ["landed", "landed", "rejected: verify_failed", "landed"]
    assert site.migrations() == ["0012_start", "0013_a", "0014_b", "0015_d"]
    assert Verification.objects.exclude(bisects=None).exists()
    assert f"entry {bot.entry(numbers[1])['id']} (b)" in site.told(numbers[2])
