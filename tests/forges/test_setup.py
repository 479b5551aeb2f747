"""Connecting a forge, its webhooks, and `doctor --repo`."""

import pytest
from django.core import serializers
from django.test import Client

from accounts.models import Event, User
from queues.pulls import triggers
from registry.models import Delivery, ForgeLink
from registry.remotes.credentials import InvalidRemote
from registry.remotes.forges.addresses import access_to, serves
from registry.remotes.forges.gitea import Gitea
from registry.remotes.forges.github import GitHub
from registry.remotes.git import Git
from registry.remotes.tree import Tree
from tests.support.forges.github import signed
from tests.support.forges.site import CHECK

only_github = pytest.mark.parametrize("site", ["github"], indirect=True)


@only_github
def test_secrets_are_stored_encrypted_and_shown_nowhere(site, bot, client, settings):
    client.force_login(User.objects.create_superuser("root"))
    webhook_secret = bot.connect(secret="ghp_personal", app_id=None)["webhook_secret"]
    site.label(site.migration_pull("a"))
    bot.run_dry()

    shown = [
        serializers.serialize("json", [*ForgeLink.objects.all(), *Event.objects.all()]),
        bot.world.admin.get("repositories/").text,
        client.get(
            f"/admin/registry/repository/{ForgeLink.objects.get().repository_id}/change/"
        ).text,
        *(file.read_text() for file in settings.FACTORYOPS_HOME.glob("mirrors/*/config")),
    ]
    assert all("acme/shop" in text for text in shown[:3])
    assert not any(secret in text for text in shown for secret in ("ghp_personal", webhook_secret))


@only_github
@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"secret": "wrong", "app_id": None}, "does not accept the secret"),
        ({"secret": "no key"}, "no RSA private key"),
        ({"app_id": None}, "A token is one word"),
        ({"project": "../.."}, "OWNER/NAME"),
        ({"api_url": "file:///etc"}, "HTTP or HTTPS"),
    ],
)
def test_a_wrong_connection_is_refused_with_its_cause(site, bot, given, said):
    answer = bot.world.admin.post(
        "repositories/", name="shop", url=site.url, forge=site.access | given
    )

    assert said in answer.json()["detail"]
    assert not ForgeLink.objects.exists()


@pytest.mark.parametrize(
    ("kind", "url", "api", "is_served"),
    [
        ("github", "https://github.com/acme/shop.git", "https://api.github.com", True),
        ("github", "git@github.com:acme/shop.git", "https://api.github.com", False),
        ("github", "https://git.example.com/acme/shop", "https://git.example.com/api/v3", True),
        ("gitea", "ssh://git@example.com:22/acme/shop.git", "https://example.com/api/v1", False),
        ("gitea", "git@[2001:db8::1]:acme/shop.git", "https://[2001:db8::1]/api/v1", False),
        ("gitea", "http://example.com:30/git/acme/shop/", "http://example.com:30/git/api/v1", True),
    ],
)
def test_the_api_is_found_from_the_remote(kind, url, api, is_served):
    access = access_to(kind, url)

    assert (access.api_url, access.project, serves(access, url)) == (api, "acme/shop", is_served)
    assert not serves(access, "https://elsewhere.invalid/acme/shop.git")


def test_a_gitlab_project_may_lie_in_subgroups_or_beneath_a_path():
    def found(url, **given):
        access = access_to("gitlab", url, **given)
        return access.api_url, access.project

    assert found("git@gitlab.com:a/b/c.git") == ("https://gitlab.com/api/v4", "a/b/c")
    assert found("https://h/git/a/b/c", project="a/b/c") == ("https://h/git/api/v4", "a/b/c")
    for kind, project in (("gitlab", "a/../c"), ("gitlab", "a"), ("github", "a/b/c")):
        with pytest.raises(InvalidRemote):
            access_to(kind, "https://h/a/b", project=project)


@only_github
def test_a_forged_replayed_late_or_oversized_webhook_changes_nothing(site, bot):
    secret = bot.connect()["webhook_secret"]
    number = site.migration_pull("a")
    # It tells of a label that is no longer there.
    body = b'{"action": "labeled", "number": %d, "label": {"name": "land"}}' % number

    def send(body, headers, name="shop"):
        return (
            Client().post(f"/hooks/{name}/", body, "application/json", headers=headers).status_code
        )

    assert send(body, signed(body, secret)) == 202
    bot.poll()
    before = (list(ForgeLink.objects.values()), Event.objects.count())
    huge = b" " * (1024 * 1024 + 1)

    assert [
        send(body, signed(body, secret)),
        send(body, signed(body, secret, delivery="another")),
        send(body + b" ", signed(body, secret)),
        send(body + b" ", signed(body + b" ", "guess")),
        send(body + b" ", {"X-Hub-Signature-256": "sha256=\xe9"}),
        send(body + b" ", {}),
        send(body, signed(body, secret), name="other"),
        send(huge, signed(huge, secret)),
    ] == [200, 200, 403, 403, 403, 403, 403, 413]
    assert (list(ForgeLink.objects.values()), Event.objects.count()) == before
    assert (Delivery.objects.count(), bot.world.admin.get("entries/").json()["results"]) == (1, [])


def test_doctor_names_what_is_wrong_and_how_to_mend_it(site, bot):
    with site.on_main():
        site.write(".gitlab-ci.yml", "test: {rules: [if: $CI_MERGE_REQUEST_IID]}")
        site.write(".github/workflows/ci.yml", "on: [pull_request]")
    site.configure(queue={"checks": [CHECK]})
    site.protect(bypass=False)
    bot.connect()

    checks = bot.world.admin.post("repositories/shop/doctor/").json()["checks"]

    faults = {check["name"]: check for check in checks if check["status"] != "ok"}
    # That one depends on the size of this machine.
    faults.pop("limits", None)
    assert (faults.pop("commits", None) is None) == (site.kind != "gitea")
    assert {name: check["status"] for name, check in faults.items()} == {
        "bypass": "error",
        "migrations": "not checked",
        "trigger": "error",
        "webhook": "warning",
    }
    assert 'land = "pull-request"' in faults["bypass"]["hint"]
    assert "factoryops/staging/" in faults["trigger"]["hint"].replace("\\", "")
    assert "/hooks/shop/" in faults["webhook"]["hint"]


@only_github
def test_missing_permissions_and_a_rival_queue_are_found(site, bot):
    del site.hub.permissions["workflows"]
    site.hub.rules = [{"type": "merge_queue", "ruleset_id": 1}]
    bot.connect()
    site.label(number := site.migration_pull("a"))
    bot.poll()

    checks = bot.world.admin.post("repositories/shop/doctor/").json()["checks"]

    assert [check["detail"] for check in checks if check["status"] == "error"] == [
        "The App lacks workflows: write.",
        "GitHub's own merge queue manages the branch.",
    ]
    assert bot.outcome(number) == "waiting: unavailable"


def test_which_workflows_a_staging_branch_starts(plain):
    git = Git(plain.path)
    cases = {
        "on: push": "ok",
        "\ufeffon:\r\n  push:\r\n": "ok",
        "on: {push: {branches: [main, 'factoryops/staging/**']}}": "ok",
        "on: {push: {branches-ignore: 'docs/**'}}": "ok",
        "on: {push: {branches: ['**'], paths: ['src/**']}}": "warning",
        "on: {push: {branches: ['factoryops/*']}}": "error",
        "on: {push: {branches: ['**', '!factoryops/**']}}": "error",
        "on: {push: {tags: ['v*']}}": "error",
        "on: [": "error",
        "- push": "error",
    }
    job = (
        "{{on: push, jobs: {{a: {{name: test, if: \"{}\"}}, b: {{if: github.ref == 'x'}}}}}}".format
    )
    cases |= {
        job("${{ always() && github.event_name == 'pull_request' }}"): "error",
        job("github.ref == 'refs/heads/main'"): "error",
        job("github.event_name == 'push'"): "ok",
        job("github.event_name == 'pull_request' || true"): "ok",
    }
    base, staging = Tree(git, plain.tip()), "factoryops/staging/abc/1-1"
    for text, status in cases.items():
        tree = base.edit({".gitea/workflows/ci.yaml": base.store(text.encode())})
        assert triggers.check(tree, staging, Gitea.workflow_folders, ["test"]).status == status, (
            text
        )
        assert triggers.check(tree, staging, GitHub.workflow_folders).status == "not checked"
