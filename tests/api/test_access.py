"""Tokens, roles, scopes and the audit trail."""

import re
from datetime import timedelta

import psycopg
import pytest
from django.db import DatabaseError, connection
from django.db.models.functions import Now
from django.test import Client

from accounts import grants
from accounts.models import Answer, Event, Token, User
from tests.support.world import Caller


def routes(method):
    schema = Client().get("/api/v1/schema/").json()
    return [path for path, methods in schema["paths"].items() if method in methods]


def filled(route, entry=1):
    return route.removeprefix("/api/v1/").format(id=entry, name="plain")


def test_no_route_answers_without_a_token(world):
    asked = [(method, route) for method in ("get", "post") for route in routes(method)]
    answers = [getattr(Client(), method)(f"/api/v1/{filled(route)}") for method, route in asked]

    assert len(answers) > 20
    assert {(a.status_code, a["Content-Type"]) for a in answers} == {
        (401, "application/problem+json")
    }


def test_a_viewer_reads_everything_and_changes_nothing(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    viewer = Caller("watcher", "viewer")
    bodies = {
        "entries/$": {"repository": "plain", "branch": "docs"},
        "repositories/$": {"name": "other", "url": str(plain.remote)},
        "tokens/$": {"name": "me", "role": "admin"},
        "prioritize": {"priority": 1},
        "pause": {"reason": "x"},
        "targets": {"branch": "docs"},
        "url": {"url": str(plain.remote)},
    }
    events = Event.objects.count()

    for route in routes("get"):
        assert viewer.get(filled(route, entry)).status_code == 200, route
    for route in routes("post"):
        body = next((body for key, body in bodies.items() if re.search(key, route)), {})
        assert viewer.post(filled(route, entry), **body).status_code == 403, route
    assert Event.objects.count() == events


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


def test_a_scoped_token_neither_sees_nor_reaches_other_repositories(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    scoped = Caller("scoped", "admin", ["elsewhere"])

    for route in ("entries/", "events/", "repositories/", "queues/"):
        assert scoped.get(route).json()["results"] == []
    assert [row["name"] for row in scoped.get("tokens/").json()["results"]] == ["scoped"]
    assert scoped.post(f"entries/{entry}/cancel/").status_code == 404
    assert scoped.post(f"tokens/{world.admin.token.pk}/revoke/").status_code == 404
    assert scoped.get("repositories/plain/report/").status_code == 403
    assert scoped.post("entries/", repository="plain", branch="docs").status_code == 403
    assert scoped.post("tokens/", name="wider", role="viewer").status_code == 403
    assert (
        scoped.post("tokens/", name="admin", role="viewer", repositories=["elsewhere"]).status_code
        == 403
    )
    assert scoped.post("repositories/", name="elsewhere", url=str(plain.remote)).status_code == 403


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
