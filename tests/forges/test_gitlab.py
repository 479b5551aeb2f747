"""GitLab, on its stand-in. With `--long`, the tests of every forge run on it too."""

from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client

from queues.models import Entry
from queues.pulls import gitlab_triggers
from registry.connections import forge_of
from registry.models import ForgeLink
from registry.remotes.forges.types import Landing, Pusher, Refused
from registry.remotes.git import Git, Person
from registry.remotes.tree import Tree
from tests.support.forges.gitlab_description import VARIABLE
from tests.support.forges.gitlab_hub import ROUTES, protection, user
from tests.support.forges.site import CHECK

on_gitlab = pytest.mark.parametrize("site", ["gitlab"], indirect=True)


def client():
    return forge_of(ForgeLink.objects.get())


@on_gitlab
def test_it_waits_for_each_rule_that_a_push_would_skip(site, bot):
    site.protect()
    bot.connect()
    number = site.migration_pull("a", draft=True)
    request, head = site.request(number), site.tip("a")
    request.own_rules = [
        {"name": "db", "approvals_required": 1, "eligible_approvers": [user("bot")]}
    ]
    request.row |= {"blocking_discussions_resolved": False, "merge_after": "2999-01-01T00:00:00Z"}
    request.blocks, request.status_checks = ["opened"], [{"name": "audit", "status": "pending"}]
    site.hub.settings["only_allow_merge_if_all_status_checks_passed"] = True
    for stranger in ("reader", "outsider"):
        site.comment(number, "/factoryops land", by=stranger)
    bot.poll()
    assert not Entry.objects.exists()
    steps = [
        (lambda: site.comment(number, "/factoryops land"), "draft", ""),
        (lambda: site.make_ready(number), "needs_approval", "0 of the 1"),
        (lambda: site.review(number, approves=False), "changes_requested", "lead"),
        (lambda: site.review(number), "needs_approval", "approval for db"),
        (request.own_rules.clear, "blocked", "threads"),
        (lambda: request.row.update(blocking_discussions_resolved=True), "blocked", "depends"),
        (request.blocks.clear, "blocked", "2999"),
        (lambda: request.row.pop("merge_after"), "needs_checks", "audit"),
        (request.status_checks.clear, "needs_checks", "pipeline (missing)"),
        (lambda: site.run_pipeline(head, {CHECK: "skipped"}), "needs_checks", "pipeline (skipped)"),
    ]
    for act, code, said in steps:
        act()
        bot.poll()
        assert (bot.outcome(number), said in site.told(number)) == (f"waiting: {code}", True), said

    site.hub.settings["allow_merge_on_skipped_pipeline"] = True
    bot.poll()

    assert (bot.outcome(number), site.state_of(number)) == ("landed", "merged")
    assert bot.entry(number)["submitter"] == "author@gitlab"


@on_gitlab
def test_on_the_free_edition_a_forks_approval_is_of_the_commit_that_was_newest(site, bot):
    site.hub.is_paid = False
    site.review(number := site.migration_pull("a", fork=True))
    site.file_branch("a", "more", start="a")
    bot.connect()
    site.label(number)
    bot.poll(2)
    assert bot.outcome(number) == "waiting: needs_approval"

    site.review(number)
    bot.poll(2)

    assert (bot.outcome(number), "more" in site.files(), bot.problem) == ("landed", True, "")


@on_gitlab
def test_which_pipelines_and_jobs_count(site, bot):
    def outcomes(name):
        forge = client()
        found = forge.results(head, forge.pull(number))
        return sorted(result.outcome for result in found if result.name == name)

    bot.connect()
    number, earlier = site.migration_pull("a"), site.tip("a")
    site.run_pipeline(earlier, {CHECK: "success"})
    head = site.tip(site.file_branch("a", "more", start="a"))
    site.run_pipeline(head, {CHECK: "success"}, ref="another")
    assert outcomes("pipeline") == []
    for parent, expected in ((earlier, []), (head, ["failed", "passed"])):
        merge = site.hub.git("commit-tree", "main^{tree}", "-p", "main", "-p", parent, "-m", "m")
        ref = f"refs/merge-requests/{number}/merge"
        site.run_pipeline(merge, {CHECK: "failed"}, "merge_request_event", ref)
        assert outcomes("pipeline") == expected

    site.run_pipeline(head, {"jenkins": "success"}, "external")
    site.run_pipeline(head, {"build": "failed", CHECK: "skipped"}, "merge_request_event")
    site.run_pipeline(head, {CHECK: "failed"})
    site.run_pipeline(head, {CHECK: "failed"}, "schedule")
    site.run_pipeline(head, {CHECK: "success", "deploy": "manual"}, "web")

    assert outcomes("pipeline") == outcomes(CHECK) == ["failed", "passed"]
    assert (outcomes("jenkins"), outcomes("deploy")) == (["passed"], ["skipped"])


@on_gitlab
def test_an_outdated_candidates_pipeline_is_cancelled_and_the_next_lands_it(site, bot):
    site.configure(queue={"checks": ["pipeline"]})
    bot.connect()
    site.label(number := site.migration_pull("a"))
    bot.poll()
    (old,) = site.staged().values()
    pipelines = [site.run_pipeline(commit, {CHECK: "running"}) for commit in (old, site.tip("a"))]
    with site.on_main():
        site.write("other", "")
    bot.world.pass_time()
    assert [row["status"] for row in pipelines] == ["canceled", "running"]

    (new,) = site.staged().values()
    site.run_pipeline(new, {"preview": "success"}, "external")
    bot.poll()
    assert bot.outcome(number) == "verifying"
    site.run_pipeline(new, {CHECK: "success"})
    bot.poll()

    assert (bot.outcome(number), site.tip()) == ("landed", new)


@on_gitlab
def test_a_fast_forward_project_takes_a_squash_of_an_updated_branch(site, bot):
    site.configure(queue={"land": "pull-request", "method": "squash"})
    site.hub.settings["merge_method"] = "ff"
    number = site.open_pull(site.file_branch("a"))
    with site.on_main():
        site.write("other", "")
    bot.connect()
    site.label(number)

    bot.poll(4)

    assert (bot.outcome(number), bot.entry(number)["landed_sha"]) == ("landed", site.tip())
    assert site.git("rev-list", "--merges", "main", cwd=site.remote) == ""


@on_gitlab
def test_a_files_name_runs_no_quick_action(site, bot):
    bot.connect()
    path = "a\n```\n/approve\nb"
    site.file_branch("a", path, "theirs")
    with site.on_main():
        site.write(path, "ours")
    site.label(number := site.open_pull("a"))

    bot.poll(2)

    assert ("/approve" in site.told(number), site.hub.quick_actions) == (True, [])
    assert not site.is_labelled(number)


@on_gitlab
def test_a_webhook_must_bear_the_secret(site, bot):
    def send(token):
        headers = {"X-Gitlab-Token": token, "X-Gitlab-Event": "Note Hook"}
        return Client().post("/hooks/shop/", b"{}", "application/json", headers=headers).status_code

    secret = bot.connect()["webhook_secret"]
    site.hub.hooks = [("https://queue.invalid/hooks/shop/", secret)]
    assert [send(""), send("guess"), send("\xe9")] == [403] * 3
    assert "nothing with the secret" in bot.doctor("webhook")
    assert [send(secret), send(secret), bot.doctor("webhook")[:2]] == [202, 200, "ok"]


@on_gitlab
def test_doctor_finds_each_set_up_that_cannot_land(site, bot):
    def found(name, **how):
        checks = client().diagnose(Landing("main", **{"pushes": True, "squashes": False} | how))
        return next((check.status for check in checks if check.name == name), None)

    hub, soon = site.hub, str(datetime.now(UTC).date() + timedelta(days=3))
    bot.connect()
    hub.protections = [protection("main", push=0, merge=0), protection("release/*", push=30)]
    assert (found("bypass"), found("merging", pushes=False)) == ("error", "error")
    hub.protections[0] = protection("main", push=40, merge=40)
    assert (found("bypass"), found("merging", pushes=False)) == ("ok", None)
    pushers = [Pusher("author"), Pusher("lead"), Pusher()]
    assert [found("bypass", pusher=one) for one in pushers] == ["error", "ok", "warning"]
    hub.deploy_keys = [{"can_push": True}]
    assert found("bypass", pusher=Pusher("lead")) == "warning"
    hub.push_rule = {"reject_unsigned_commits": True, "member_check": True}
    assert (found("push rules"), found("push rules", signs=True)) == ("error", "warning")
    for token, status in (({"expires_at": soon}, "warning"), ({"scopes": ["read_api"]}, "error")):
        hub.token |= token
        assert found("permissions") == status

    assert "Only some may merge" in bot.doctor("rules")
    for setting, said in (
        ({"squash_option": "always"}, 'Set `method = "squash"`'),
        ({"squash_option": "never", "merge_method": "ff"}, "does not rebase"),
        ({"merge_trains_enabled": True}, "merge trains"),
    ):
        hub.settings |= setting
        assert said in bot.doctor("rules")
    with site.on_main():
        site.write(".gitlab-ci.yml", "test: {rules: [if: $CI_MERGE_REQUEST_IID]}")
    site.configure(queue={"checks": ["pipeline"]})
    hub.protections.append(protection("*", push=0))
    assert (bot.doctor("trigger")[:5], bot.doctor("staging")[:7]) == ("error", "warning")
    hub.roles["bot"] = 30
    assert "role Maintainer" in bot.doctor("rules")


def test_which_pipeline_files_a_staging_branch_starts(plain):
    def flow(*rules):
        return f"workflow: {{rules: [{', '.join(rules)}]}}\ntest: {{script: x}}"

    request = """{if: '$CI_PIPELINE_SOURCE == "merge_request_event"'}"""
    cases = {
        "test: {script: x}": "ok",
        "\ufeffspec: {}\r\n---\r\ntest:\r\n  script: !reference [.a, b]\r\n": "ok",
        flow(request, "{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}"): "error",
        flow(request, r"{if: '$CI_COMMIT_BRANCH =~ /^factoryops\/staging\//'}"): "ok",
        flow("{if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS, when: never}", "{}"): "ok",
        flow("{if: '$CI_COMMIT_REF_NAME !~ /^MAIN$/i', when: never}", "{}"): "error",
        flow("{if: '$CI_COMMIT_BRANCH || $CI_COMMIT_TAG && $OURS'}"): "ok",
        flow("{if: '($CI_COMMIT_BRANCH || $OURS) && $CI_COMMIT_TAG != null'}"): "error",
        flow("{if: $OURS}"): "not checked",
        flow("{if: '(((', changes: [a]}"): "not checked",
        f"lint: {{script: x}}\ntest: {{rules: [{request}]}}": "error",
        "include: [a.yml]\ntest: {script: x}": "not checked",
        "test: {extends: .a}": "not checked",
        "test: [": "not checked",
    }
    base = Tree(Git(plain.path), plain.tip())
    for text, status in cases.items():
        tree = base.edit({".gitlab-ci.yml": base.store(text.encode())})
        check = gitlab_triggers.check(tree, "factoryops/staging/abc/1-1", ["test"])
        assert check.status == status, text


def ask_everything(site):
    """Each request that the client can make."""
    site.protect()
    hub, number = site.hub, site.migration_pull("a")
    hub.groups, hub.hooks = {"acme/data": ["lead"]}, [("https://queue.invalid/", "")]
    hub.deploy_keys, hub.push_rule = [{"can_push": False}], {"reject_unsigned_commits": True}
    hub.settings |= {"only_allow_merge_if_all_status_checks_passed": True}
    request, head = site.request(number), site.tip("a")
    request.blocks, request.status_checks = ["merged"], [{"name": "audit", "status": "passed"}]
    site.review(number)
    site.review(number, approves=False, by="author")
    site.label(number)
    site.run_pipeline(head, {CHECK: "running"})
    site.run_pipeline(site.tip(), {CHECK: "failed"}, "merge_request_event", f"a/{number}/merge")
    forge = client()
    forge.rules("main")
    forge.results(head, *forge.pulls())
    forge.cancel_runs("a")
    note = forge.write_comment(number, "One", None)
    assert forge.write_comment(number, "Two", note) == note
    assert [row.id for row in forge.comments_since(datetime.min.replace(tzinfo=UTC))] == [note]
    assert [row.body for row in forge.comments_on(number)] == ["Two"]
    assert [review.commit for review in forge.reviews(number)] == [head, ""]
    assert (forge.blockers(number), forge.labelling(number, "land").login) == ([], "author")
    assert [forge.members_of(f"@{name}") for name in ("acme/data", "acme/x", "x")] == [
        ["lead"],
        None,
        [],
    ]
    assert forge.identity() == Person("Lander", "bot@noreply.gitlab.invalid")
    assert forge.webhook_urls() == ["https://queue.invalid/"]
    for pusher in (None, Pusher("lead")):
        list(forge.diagnose(Landing("main", pushes=True, squashes=False, pusher=pusher)))
    forge.remove_label(number, "land")
    forge.close(forge.open_pull(site.file_branch("b"), into="main", title="B", body="").number)
    site.run_pipeline(head, {CHECK: "success"})
    merge = {"head": head, "method": "squash", "title": "A", "body": ""}
    hub.protections = [protection("main", push=0, merge=0)]
    with pytest.raises(Refused, match="not allowed to merge"):
        client().merge(number, **merge)
    hub.protections = [protection("main", push=0)]
    client().merge(number, **merge)
    assert [site.state_of(one) for one in hub.requests] == ["merged", "closed"]
    assert {route for route, status in site.server.log if status < 300} == ROUTES.keys()


@on_gitlab
def test_the_stand_in_has_no_route_that_the_client_leaves_unused(site, bot):
    bot.connect()
    ask_everything(site)


@on_gitlab
def test_every_route_keeps_to_gitlabs_description(gitlab_description, site, bot):
    if gitlab_description is None:
        pytest.skip(f"{VARIABLE} does not name a copy of GitLab's openapi_v3.yaml")
    bot.connect()
    ask_everything(site)

    for query, answer in (({"state": "open"}, []), ({"open": "1"}, []), ({}, [{"number": 1}])):
        with pytest.raises((AssertionError, KeyError)):
            gitlab_description.check(
                "GET", "/projects/{id}/merge_requests", query, None, 200, answer
            )
