import pytest


@pytest.mark.parametrize("land", ["pull-request", pytest.param("push", marks=pytest.mark.long)])
def test_a_revert_opens_a_pull_request_where_the_target_needs_one(world, site, bot, land):
    site.configure(queue={"land": land})
    bot.connect()
    number = site.open_pull(site.file_branch("docs"))
    site.label(number)
    bot.run_dry()
    site.protect(bypass=land == "push")

    answer = world.admin.post(f"entries/{bot.entry(number)['id']}/revert/", reason="It broke")
    opened = answer.json()["pull_request"]["number"]
    bot.run_dry()
    assert bot.outcome(opened) == "waiting: needs_approval"
    site.review(opened)
    bot.run_dry()
    world.pass_time()

    assert (bot.outcome(opened), "docs.txt" in site.files()) == ("landed", False)
    assert site.state_of(opened) == "merged"
    assert not site.branches("factoryops")
