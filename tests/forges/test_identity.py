import pytest

pytestmark = pytest.mark.parametrize("site", ["github"], indirect=True)


def test_landed_commits_are_by_the_apps_own_account(site, bot):
    bot.connect()
    site.label(site.open_pull(site.file_branch("docs")))
    bot.run_dry()

    people = site.git("log", "-1", "--format=%an <%ae>%n%cn <%ce>", "main", cwd=site.remote)
    assert people.split("\n") == ["bot[bot] <41+bot[bot]@users.noreply.127.0.0.1>"] * 2
