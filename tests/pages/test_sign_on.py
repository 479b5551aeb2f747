"""Single sign-on, against an OpenID provider on this machine."""

import os
import subprocess
import sys
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest
from django.test import Client
from django.utils.timezone import now

from accounts.models import Event, User
from factoryops import variables
from factoryops.errors import CannotRun
from registry.models import Maintainer
from tests.support.browser import follow, needs_browser, staff
from tests.support.forges import gitea
from tests.support.markup import parse, values_of
from tests.support.openid import CLIENT_ID, CLIENT_SECRET, new_key, running_provider
from tests.support.world import Caller

VARIABLES = {
    "FACTORYOPS_OIDC_ISSUER": "https://id.example.invalid/",
    "FACTORYOPS_OIDC_CLIENT_ID": CLIENT_ID,
    "FACTORYOPS_OIDC_CLIENT_SECRET": CLIENT_SECRET,
    "FACTORYOPS_OIDC_ROLES": "Platform team=Admin, eng=dispatcher,",
}


def introduce(provider, sub, groups, **claims):
    told = {"email": f"{sub}@example.invalid", "email_verified": True, "groups": groups} | claims
    provider.people[sub] = {name: value for name, value in told.items() if value is not None}


def answer(provider, client, sub, **more):
    asked = client.post("/admin/sign-on/", more).url
    return provider.authorize(dict(parse_qsl(asked.partition("?")[2])), sub)


def sign_on(provider, sub, groups, **claims):
    """The account and its role, or else why not."""
    introduce(provider, sub, groups, **claims)
    return outcome(client := Client(), answer(provider, client, sub))


def outcome(client, address):
    page = client.get(address, follow=True)
    user = page.wsgi_request.user
    told = " ".join(map(str, page.context["messages"]))
    return (user.username, user.role_now) if user.is_authenticated else told


@pytest.fixture
def provider(world, settings, monkeypatch):
    with running_provider() as provider:
        for name, value in (VARIABLES | {"FACTORYOPS_OIDC_ISSUER": provider.url}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        settings.FACTORYOPS_OIDC = variables.openid_provider()
        yield provider


@needs_browser
def test_in_a_browser_it_leads_to_the_page_that_was_wanted_and_passwords_still_work(
    provider, browser_page
):
    introduce(provider, "ada", ["eng"])
    by_password = browser_page("admin")
    with by_password.context.browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{by_password.url}workitems/workitem/")
        follow(page.get_by_role("button", name="Use single sign-on"))
        follow(page.get_by_role("button", name="Deny"))
        assert "did not succeed (access_denied)" in page.inner_text(".messagelist")
        page.goto(f"{by_password.url}workitems/workitem/")
        follow(page.get_by_role("button", name="Use single sign-on"))
        page.get_by_label("Name").fill("ada")
        follow(page.get_by_role("button", name="Allow"))
        assert page.get_by_role("link", name="Import a contract").is_visible()
        assert page.get_by_role("link", name="Change password").count() == 0

    by_password.goto("/admin/accounts/event/?action=account.logged_in")
    rows = by_password.locator("#result_list tbody tr").all_inner_texts()
    assert ["ada@example.invalid" in rows[0], "By single sign-on" in rows[0]] == [True, True]
    assert "By password, from 127.0.0.1" in rows[1]


def test_the_role_follows_the_groups_and_takes_tokens_along(provider):
    name = "ada@example.invalid"
    assert "None of your groups" in sign_on(provider, "ada", ["sales"])
    assert "no 'groups' claim" in sign_on(provider, "ada", None)
    assert not User.objects.filter(username=name).exists()
    assert sign_on(provider, "ada", ["eng", "Platform team"]) == (name, "admin")
    assert Maintainer.objects.get(account__username=name).kind == "person"
    token = Caller(name, "admin")

    assert sign_on(provider, "ada", "eng") == (name, "admin"), "the last administrator stays one"
    staff("admin")
    assert sign_on(provider, "ada", "eng", email="new@example.invalid") == (name, "dispatcher")
    assert "None of your groups" in sign_on(provider, "ada", [])
    assert token.post("work-items/claim/", repository="plain").status_code == 403

    User.objects.filter(username=name).update(is_active=False)
    assert "may not log in" in sign_on(provider, "ada", ["eng"])
    changes = Event.objects.filter(action="account.changed", subject=f"account:{name}")
    assert [e.data["after"]["role"] for e in changes.order_by("pk")] == [
        "dispatcher",
        "viewer",
        "dispatcher",
    ]


def test_an_account_is_linked_only_by_a_verified_address_and_only_once(provider, settings):
    staff("admin")
    mail = {"email": "BO@example.invalid"}
    User.objects.create_user("bo", "bo@example.invalid", "secret", is_staff=True)

    assert "no verified email" in sign_on(provider, "b1", ["eng"], email_verified=False, **mail)
    assert "no verified email" in sign_on(provider, "new", ["eng"], email_verified=None)
    settings.FACTORYOPS_OIDC |= {"trusts_email": True}
    assert "no verified email" in sign_on(provider, "new", ["eng"], email_verified=False)
    assert sign_on(provider, "new", ["eng"], email_verified=None)[1] == "dispatcher"
    assert sign_on(provider, "b1", ["eng"], **mail) == ("bo", "dispatcher")
    assert "not certain" in sign_on(provider, "b2", ["eng"], **mail)
    assert Client().post("/admin/login/", {"username": "bo", "password": "secret"}).url == "/admin/"

    settings.FACTORYOPS_OIDC |= {"name_claim": "nickname", "roles": [("*", "viewer")]}
    assert "There is an account Agent already" in sign_on(provider, "c", [], nickname="Agent")
    assert "No account can be made" in sign_on(provider, "c", [], nickname="two words")
    assert sign_on(provider, "c", None, nickname="cy") == ("cy", "viewer")


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(provider, settings):
    introduce(provider, "ada", ["eng"])
    address = answer(provider, client := Client(), "ada", next="https://elsewhere.invalid/")

    assert "begun elsewhere" in outcome(Client(), address)
    assert client.get(address).url == "/admin/"
    assert client.session.get_expiry_date() < now() + timedelta(hours=12, minutes=1)
    client.post("/admin/logout/")
    assert "has been used" in outcome(client, address)

    settings.FACTORYOPS_OIDC |= {"issuer": f"{provider.url}/gone"}
    assert "no usable answer" in client.post("/admin/sign-on/", follow=True).text


def test_an_id_token_that_is_not_for_this_sign_on_lets_nobody_in(provider, settings):
    wrongs = [
        {"iss": "https://other.invalid"},
        {"aud": "other", "azp": CLIENT_ID},
        {"nonce": "old"},
    ]
    for provider.token_claims in (*wrongs, {"exp": 1}, {"sub": "someone-else"}):
        assert "did not succeed" in sign_on(provider, "ada", ["eng"]), provider.token_claims
    provider.token_claims, provider.signing_key = {}, new_key()
    assert "bad_signature" in sign_on(provider, "ada", ["eng"])
    provider.key = provider.signing_key
    assert sign_on(provider, "ada", ["eng"]) == ("ada@example.invalid", "dispatcher")
    settings.FACTORYOPS_OIDC |= {"client_secret": "mistyped"}
    assert "invalid_client" in sign_on(provider, "ada", ["eng"])


@pytest.mark.long
def test_a_real_provider_signs_someone_on(world, settings, monkeypatch, shared_folder):
    with gitea.running(gitea.install(shared_folder)) as server:
        back = ["http://testserver/admin/sign-on/done/"]
        terms = {"name": "FactoryOps", "redirect_uris": back, "confidential_client": True}
        registered = server.ask("POST", "/user/applications/oauth2", **terms)
        server.ask("POST", "/orgs", username="eng")
        given = {"ISSUER": server.url, "SCOPES": "groups", "ROLES": "eng=dispatcher"}
        given |= {name.upper(): registered[name] for name in ("client_id", "client_secret")}
        for name, value in given.items():
            monkeypatch.setenv(f"FACTORYOPS_OIDC_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        settings.FACTORYOPS_OIDC = variables.openid_provider()

        def send(address, to, **typed):
            forms = parse(server.http.get(address).text).all("form")
            form = next(form for form in forms if form["action"].endswith(to))
            return server.http.post(server.url + to, data=values_of(form) | typed)

        send(f"{server.url}/user/login", "/user/login", user_name="root", password="only-for-tests")
        asked = (client := Client()).post("/admin/sign-on/").url
        granted = send(asked, "/login/oauth/grant", granted="true")

        assert outcome(client, granted.headers["Location"]) == ("root@example.com", "dispatcher")


def test_log_ins_are_in_the_trail_and_guesses_cannot_fill_it(world):
    name, client = staff("viewer").username, Client()
    for typed in ((name, "wrong"), (name, "wrong"), ("my-password", ""), (name, "secret")):
        client.post("/admin/login/", dict(zip(("username", "password"), typed, strict=True)))
    client.post("/admin/logout/")

    told = Event.objects.filter(action__startswith="account.log").order_by("pk")
    assert [(event.action, event.subject) for event in told] == [
        (f"account.{what}", f"account:{name}")
        for what in ("login_failed", "logged_in", "logged_out")
    ]
    assert "single sign-on" not in client.get("/admin/login/").text
    assert client.post("/admin/sign-on/").status_code == 404


@pytest.mark.parametrize(
    ("name", "value"),
    [("CLIENT_SECRET", ""), ("ISSUER", "http://id.invalid"), ("ROLES", "ops"), ("ROLES", "a=root")],
)
def test_a_wrong_variable_is_named(name, value, monkeypatch):
    for pair in (VARIABLES | {f"FACTORYOPS_OIDC_{name}": value}).items():
        monkeypatch.setenv(*pair)

    with pytest.raises(CannotRun, match=f"FACTORYOPS_OIDC_{name} is"):
        variables.openid_provider()


def test_its_libraries_are_not_loaded_before_someone_signs_on():
    script = (
        "import django, sys; django.setup(); import factoryops.urls;"
        "print({'authlib', 'joserfc', 'httpx2'} & set(sys.modules))"
    )
    given = os.environ | VARIABLES | {"DJANGO_SETTINGS_MODULE": "factoryops.settings"}
    given["FACTORYOPS_SECRET_KEY"] = "unused"

    assert subprocess.check_output([sys.executable, "-c", script], env=given) == b"set()\n"
