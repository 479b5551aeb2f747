"""Tokens are bound by their accounts, and no request stores a secret."""

from importlib import import_module

from django.db import connection

from accounts import audit, leaks
from accounts.actors import SERVICE
from accounts.models import Event, Token, User
from tests.support.browser import staff
from tests.support.work import Desk, code_of
from tests.support.world import Caller

SECRET = "ghp_" + "a1" * 18


def test_a_token_never_exceeds_its_accounts_role(world):
    def create(name, role, by=world.admin, **more):
        return code_of(by.post("tokens/", name=name, role=role, **more))

    boss = Caller("boss", "admin")
    User.objects.filter(username="boss").update(role="agent")

    assert create("new", "viewer", by=boss) == (403, "forbidden")
    (listed,) = boss.get("tokens/").json()["results"]
    assert (listed["role"], listed["role_now"]) == ("admin", "agent")
    assert create("boss", "dispatcher") == (409, "role_too_low"), "the old token would rise too"
    assert create(staff("viewer").username, "agent") == (409, "role_too_low")
    assert create("agent", "dispatcher") == (201, None)
    assert User.objects.get(username="agent").role == "dispatcher"
    assert world.agent.get("tokens/").json()["results"][-1]["role_now"] == "agent"

    assert create("agent", "agent", email="late@example.invalid") == (409, "already_exists")
    assert create("ada", "agent", kind="person", email="ada@example.invalid") == (201, None)
    assert User.objects.get(username="ada").email == "ada@example.invalid"


def test_an_upgrade_keeps_the_tokens_of_accounts_that_nobody_demoted(world):
    for name in ("bot", "demoted", "expired", "person", "revoked"):
        Caller(name, "agent"), Caller(name, "admin")
    User.objects.update(role="viewer")
    User.objects.filter(username="person").update(is_staff=True)
    Token.objects.filter(user__username="revoked", role="admin").update(revoked_at="2020-01-01T00Z")
    Token.objects.filter(user__username="expired", role="admin").update(expires_at="2020-01-01T00Z")
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica; DELETE FROM accounts_event")
        cursor.execute("RESET session_replication_role")
        change = audit.change("role", "admin", "viewer")
        Event.objects.create(actor=SERVICE.name, subject="account:demoted", data=change)
        cursor.execute(import_module("accounts.migrations.0003_roles_bound_tokens").RAISE_ROLES)

    assert dict(User.objects.values_list("username", "role")) == {
        "admin": "admin",
        "agent": "agent",
        "bot": "admin",
        "demoted": "viewer",
        "expired": "agent",
        "person": "viewer",
        "revoked": "agent",
    }


def test_a_secret_is_refused_in_any_text_and_a_branch_may_look_like_one(world, plain):
    desk = Desk(world, plain)
    fence = desk.claim(item := desk.ready(terminal_gap_states=["STUCK"]), desk.lead)
    entry = world.submit(plain, plain.file_branch("sk-1234-a-ticket-with-a-very-long-title", "a"))
    events, text = Event.objects.count(), f"Use {SECRET} for it"

    answers = [
        desk.act(item, "block", desk.lead, fence=fence, state="STUCK", detail=text),
        desk.act(item, "release", desk.lead, fence=fence, reason=text),
        desk.act(item, "cancel", desk.lead, reason=text),
        desk.call_back(item, fence, 1, desk.lead, note=text),
        desk.call_back(item, fence, 1, desk.lead, **{SECRET: 1}),
        desk.submit("other", run=SECRET),
        world.agent.post(f"entries/{entry}/cancel/", reason=text),
        world.admin.post("repositories/plain/pause/", reason=text),
        world.admin.post("maintainers/agent/retire/", reason=text),
        world.admin.post("areas/", repository="plain", name=text),
    ]

    assert {code_of(answer) for answer in answers} == {(422, "secret_in_payload")}
    assert not any(SECRET in answer.text for answer in answers)
    assert Event.objects.count() == events
    assert leaks.masked(text) == "Use [a secret] for it"
