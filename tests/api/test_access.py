"""Tokens, roles, scopes and the audit trail."""

from datetime import timedelta

import psycopg
import pytest
from django.db import DatabaseError, connection
from django.db.models.functions import Now
from django.test import Client

from accounts import grants
from accounts.models import Answer, Event, Role, Token, User
from tests.support.routes import POSTS, routes
from tests.support.world import Caller


def test_no_route_answers_without_a_token(filled):
    asked = [(method, route) for method in ("get", "post") for route in routes(method)]
    answers = [getattr(Client(), method)(f"/api/v1/{filled(route)}") for method, route in asked]

    assert {(a.status_code, a["Content-Type"]) for a in answers} == {
        (401, "application/problem+json")
    }


def test_every_route_refuses_each_role_that_is_too_low(filled):
    callers = [Caller("agent", role) for role in Role.values]
    events = Event.objects.count()
    assert set(POSTS) == set(routes("post"))

    for route in routes("get"):
        assert callers[0].get(filled(route)).status_code == 200, route
    for route, (least, body) in POSTS.items():
        for caller in callers[: Role.values.index(least)]:
            assert caller.post(filled(route), "key", **body).status_code == 403, route
    assert Event.objects.count() == events


def test_every_route_refuses_another_repositorys_token(filled):
    outsider = Caller("agent", "admin", ["elsewhere"])
    events = Event.objects.count()

    for route in routes("get"):
        answer = outsider.get(filled(route))
        if "{" in route:
            assert answer.status_code in (403, 404), route
        else:
            own = {
                "tokens/": [outsider.token.pk],
                "maintainers/": [outsider.token.user.maintainer.pk],
            }.get(route, [])
            assert [row["id"] for row in answer.json()["results"]] == own, route
    for route, (_least, body) in POSTS.items():
        assert outsider.post(filled(route), "key", **body).status_code in (403, 404), route
    assert Event.objects.count() == events
    assert (
        outsider.post(
            "tokens/", name="admin", role="viewer", repositories=["elsewhere"]
        ).status_code
        == 403
    )
    assert outsider.post("repositories/", name="elsewhere", url="/remote").status_code == 403


def test_an_agent_controls_only_its_own_entries(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    plain.push()
    other, lead = Caller("other", "agent"), Caller("lead", "dispatcher")
    submission = {"repository": "plain", "branch": "docs"}

    refused = [
        other.post(f"entries/{entry}/cancel/"),
        other.post(f"entries/{entry}/retry/"),
        other.post("entries/", **submission),
        world.agent.post("entries/", **submission, priority=1),
        lead.post("entries/", **submission, waive=["history_edited"], reason="x"),
        lead.post("repositories/plain/pause/", reason="x"),
    ]

    assert [answer.status_code for answer in refused] == [403] * 6
    assert [row["id"] for row in other.get("entries/").json()["results"]] == [entry]
    assert lead.post(f"entries/{entry}/cancel/").json()["state"] == "cancelled"


def test_a_token_is_stored_only_as_a_hash(world):
    secret = world.admin.post("tokens/", key="k", name="new", role="agent").json()["token"]

    stored = [list(model.objects.values()) for model in (Token, Event, Answer)]

    assert secret not in str(stored)
    assert User.objects.get(username="new").kind == "agent"
    assert (
        Client().get("/api/v1/entries/", headers={"Authorization": f"Bearer {secret}"}).status_code
        == 200
    )


@pytest.mark.parametrize("how", ["revoked", "expired", "deactivated"])
def test_a_dead_token_is_refused_and_told_why(world, how):
    token = world.agent.token
    if how == "revoked":
        world.admin.post(f"tokens/{token.pk}/revoke/")
    elif how == "expired":
        Token.objects.filter(pk=token.pk).update(expires_at=Now() - timedelta(seconds=1))
    else:
        User.objects.filter(pk=token.user_id).update(is_active=False)

    answer = world.agent.get("entries/")

    assert answer.status_code == 401
    assert how in answer.json()["detail"]


def test_no_code_can_alter_the_audit_trail(world):
    for attempt in (lambda: Event.objects.update(actor="x"), Event.objects.all().delete):
        with pytest.raises(DatabaseError, match="Cannot"):
            attempt()


def test_the_applications_role_cannot_get_round_the_audit_trails_trigger(world, postgres):
    grants.grant_to("factoryops", owner_alias="default")
    login = {"user": "factoryops", "password": "factoryops", "autocommit": True}

    with psycopg.connect(
        **postgres | login, dbname=connection.settings_dict["NAME"]
    ) as application:
        assert application.execute("SELECT FROM accounts_event").rowcount > 0
        for statement in (
            "TRUNCATE accounts_event",
            "DELETE FROM accounts_event",
            "ALTER TABLE accounts_event DISABLE TRIGGER USER",
            "DROP TABLE accounts_event",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                application.execute(statement)
