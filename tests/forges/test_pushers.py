"""`doctor` judges the rights of whoever git logs in as, who need not be the forge's token."""

import pytest

from registry.connections import forge_of
from registry.models import ForgeLink
from registry.remotes.forges.types import Landing, Pusher
from tests.support.forges.site import CHECK
from tests.support.remotes import ssh_remote

only_github = pytest.mark.parametrize("site", ["github"], indirect=True)
DEPLOY_KEY = Pusher(is_deploy_key=True)


def bypass(pusher=None, **how):
    landing = Landing("main", **{"pushes": True, "squashes": False, "pusher": pusher} | how)
    checks = forge_of(ForgeLink.objects.get()).diagnose(landing)
    return next(check.status for check in checks if check.name == "bypass")


@only_github
def test_over_ssh_it_is_the_keys_rights_that_count(site, bot, tmp_path, monkeypatch):
    greeting = "Hi acme/shop! You've successfully authenticated, but GitHub does not provide shell"
    site.protect()
    with ssh_remote(tmp_path, greeting=greeting) as (port, command):
        monkeypatch.setenv("GIT_SSH_COMMAND", command)
        where = {"api_url": f"{site.server.url}/api/v3", "project": "acme/shop"}
        bot.connect(f"ssh://git@127.0.0.1:{port}{site.remote}", **where)
        assert bot.doctor("bypass").startswith(
            "warning: The forge does not say whether git's deploy"
        )
        site.hub.permissions["administration"] = "write"
        assert bot.doctor("bypass").startswith("error: A push to main by git's deploy key")
        site.hub.bypass_actors = [{"actor_type": "DeployKey", "actor_id": None}]
        assert bot.doctor("bypass").startswith("ok")


@only_github
def test_over_http_it_is_the_urls_own_credential(site, bot):
    site.server.tokens.add("ghp_lead")
    site.protect_classically(CHECK)
    bot.connect(site.url.replace("://", "://x:ghp_lead@"))

    assert bot.doctor("bypass").startswith("ok: No rule keeps lead")


@only_github
def test_who_gets_past_githubs_rules(site, bot):
    hub, everyone = site.hub, [None, Pusher("author"), Pusher("lead"), DEPLOY_KEY, Pusher()]
    bot.connect()
    listed = {"users": [{"login": "Author"}], "teams": [], "apps": [{"slug": "bot"}]}
    checks = {"required_status_checks": {"checks": [{"context": CHECK, "app_id": None}]}}
    for hub.classic, expected in (
        (checks, "error error ok ok warning"),
        (checks | {"enforce_admins": {"enabled": True}}, "error error error error error"),
        ({"required_signatures": {"enabled": True}}, "error error ok ok warning"),
        ({"restrictions": listed}, "ok ok ok ok warning"),
        ({"required_pull_request_reviews": {}}, "error error ok ok warning"),
    ):
        assert " ".join(map(bypass, everyone)) == expected, hub.classic

    hub.classic, hub.may_bypass = None, False
    parameters = {"required_status_checks": [{"context": CHECK}]}
    hub.rules = [{"type": "required_status_checks", "ruleset_id": 1, "parameters": parameters}]
    hub.rules += [{"type": "required_signatures", "ruleset_id": 2}]
    assert [bypass(checks=[CHECK]), bypass(signs=True)] == ["error", "error"]
    assert bypass(checks=[CHECK], signs=True) == "ok"
    hub.permissions["administration"] = "write"
    hub.bypass_actors = [{"actor_type": "User", "actor_id": len("lead")}]
    assert " ".join(map(bypass, everyone)) == "error error ok error warning"


@pytest.mark.parametrize("site", ["gitea"], indirect=True)
def test_giteas_pushers_teams_and_skipped_checks(site, bot, gitea_server):
    site.configure(queue={"land": "pull-request"})
    site.protect()
    bot.connect()
    forge = forge_of(ForgeLink.objects.get())
    greetings = ["Hi there, author! You've successfully", "… with the deploy key named a", "$"]
    pushers = list(map(forge.read_greeting, greetings))
    assert pushers == [Pusher("author"), DEPLOY_KEY, Pusher()]
    assert list(map(bypass, [None, *pushers])) == ["ok", "error", "error", "warning"]

    gitea_server.ask("POST", "/orgs", username="acme")
    team = gitea_server.ask("POST", "/orgs/acme/teams", name="Data", units=["repo.code"])
    assert forge.members_of("@acme/data") is None
    for login in ("bot", "lead"):
        gitea_server.ask("PUT", f"/teams/{team['id']}/members/{login}")
    assert sorted(forge.members_of("@acme/data")) == ["bot", "lead"]

    site.review(number := site.migration_pull("a"))
    site.set_status(site.tip("a"), CHECK, "skipped")
    site.label(number)
    bot.run_dry()
    assert site.state_of(number) == "merged"
