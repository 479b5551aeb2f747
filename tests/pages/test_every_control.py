"""Visit every page as every role, and press every control that is offered.

Pages and controls are found by following links, so new ones are covered as they come. A new kind of
row belongs in `busy`, and a field that needs a particular value in `answers`.
"""

import json
from collections import deque
from copy import deepcopy
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test import Client
from django.urls import resolve

from accounts.models import Event, Role, User
from tests.support.browser import staff
from tests.support.markup import buttons_of, parse, values_of
from tests.support.owners import FILE, ok, person
from tests.support.work import Desk, contract
from tests.support.world import Caller

# It needs a forge, and tests/forges/test_setup.py fills it in.
NOT_PRESSED = {"registry_repository_forge"}
# Writing to these is no change to what the pages are about.
BOOKKEEPING = ("accounts_event", "accounts_answer", "django_", "axes_", "auth_")
PASSWORD = "a long and odd password"


@pytest.fixture
def busy(registry, world, plain):
    """Something of each kind in each state. The agent who logs in has things of its own."""
    own = Caller("agent-person", "agent")
    login = {"is_staff": True, "email": "own@example.invalid"}
    User.objects.filter(username="agent-person").update(**login)
    registry.post("maintainers/agent-person/away/", days=3)
    for name in ("heir", "old", "gone", "leaving"):
        person(name)
    rules = "/db/ @agent-person\n/dead/ @old\n/web/ @ghost @gone\n/api/ @old @leaving\n"
    config = '[queue]\nverify = ["test ! -e bad.txt"]\n[approvals]\nareas = ["db"]\n'
    files = {f"{folder}/a": "" for folder in ("db", "web", "api")}
    registry.push(files | {FILE: rules, ".factoryops.toml": config, "migrations/001_a.sql": ""})
    registry.import_()
    registry.post("maintainers/agent-person/vouch/")
    registry.post("maintainers/gone/retire/", reason="Left", force=True)
    registry.post("maintainers/leaving/retire/", reason="Leaves")
    registry.post(f"owner-rows/{registry.row('old', '/api/')['id']}/reassign/", successor="chief")
    registry.post("areas/", repository="plain", name="Billing", owners=["old"])
    registry.sweep()

    world.land(plain, plain.file_branch("good"), plain.file_branch("bad"), by=own, run="night")
    world.land(plain, plain.file_branch("owned", "db/b"), plain.file_branch("ci", "CODEOWNERS", ""))
    registry.post("repositories/plain/pause/", lane="migrations", reason="Freeze")
    registry.post("repositories/plain/pause/", reason="Later", starts_at="2h", until="3h")
    world.submit(plain, plain.file_branch("paused", "migrations/003_c.sql"), by=own)
    for caller, kind in ((own, "number"), (world.agent, "hold")):
        ok(caller.post("reservations/", repository="plain", namespace="migrations", type=kind))
    ok(
        own.post(
            "reservations/", repository="plain", namespace="migrations", type="hold", wait=True
        )
    )

    desk = Desk(world, plain)
    desk.add(contract("DRAFT"))
    desk.claim(desk.ready("LEASED"))
    stuck = desk.ready("STUCK", terminal_gap_states=["UNCLEAR"])
    desk.act(stuck, "block", desk.lead, fence=desk.claim(stuck, desk.lead), state="UNCLEAR")
    desk.act(desk.ready("DROPPED"), "cancel", desk.lead)
    plain.file_branch("fresh")


def answers(plain):
    """What is typed into a field of that name."""
    document = json.dumps(contract("NEW")).encode()
    return {
        **dict.fromkeys(("password1", "password2", "new_password1", "new_password2"), PASSWORD),
        **dict.fromkeys(("name", "username", "handle"), "newcomer"),
        **dict.fromkeys(("successor", "maintainer"), "heir"),
        "reason": "Because",
        "priority": 3,
        "approvals": 2,
        "aliases": "@alias",
        "email": "new@example.invalid",
        "old_password": "secret",
        "committer": "Queue <queue@example.invalid>",
        "branch": "fresh",
        "url": f"file://{plain.remote}",
        "contract": SimpleUploadedFile("contract.json", document),
    }


class Database:
    """Goes back to how it was, so that each control is pressed in the state that offered it."""

    def __init__(self):
        self.tables = connection.introspection.table_names()
        self._run(f"CREATE TEMP TABLE kept_{name} AS TABLE {name}" for name in self.tables)

    def changed_tables(self):
        differs = "SELECT '{0}' WHERE {1} IS DISTINCT FROM {2}"
        rows = "(SELECT array_agg(t::text ORDER BY t::text) FROM {} t)"
        tests = (differs.format(t, rows.format(t), rows.format(f"kept_{t}")) for t in self.tables)
        with connection.cursor() as cursor:
            cursor.execute(" UNION ".join(tests))
            return [name for (name,) in cursor.fetchall()]

    def go_back(self, tables):
        self._run(f"DELETE FROM {name}; INSERT INTO {name} TABLE kept_{name}" for name in tables)

    def forget(self):
        self._run(f"DROP TABLE kept_{name}" for name in self.tables)

    @transaction.atomic
    def _run(self, statements):
        with connection.cursor() as cursor:
            cursor.execute("; ".join(["SET LOCAL session_replication_role = replica", *statements]))


class Visitor:
    def __init__(self, account, plain):
        self.account, self.plain, self.client = account, plain, Client()
        self.client.force_login(account)
        self.pages, self.faults, self.pressed = {}, [], set()

    def visit_all(self, seen_queries):
        """A sort, a filter or a search is the same for every role, and one of each is followed."""
        waiting, known = deque(["/admin/"]), {"/admin/"}
        while waiting:
            answer = self.client.get(address := waiting.popleft(), follow=True)
            if answer.status_code != 200:
                self.faults.append(f"{address} answers {answer.status_code}")
                continue
            self.pages[address] = page = parse(answer.text)
            for link in page.all("a"):
                to = urlsplit(urljoin(address, link["href"]))
                if to.netloc or not to.path.startswith("/admin/"):
                    continue
                name, query = _view(to.path), parse_qs(to.query)
                query.pop("_changelist_filters", None)
                found, kind = (to.path, known)
                if query and name.endswith("changelist"):
                    found, kind = (name, *query), seen_queries
                elif query or name == "accounts_event_change":
                    found = (name, *query)
                if found not in kind and not urlsplit(address).query:
                    kind.add(found)
                    waiting.append(f"{to.path}?{to.query}" if query else to.path)

    def press_all(self, database):
        alike = set()
        for address, page in self.pages.items():
            if urlsplit(address).query or _view(address) in NOT_PRESSED:
                continue
            states = tuple(badge.text for badge in page.all(having="state"))
            forms = [(form, list(self._presses(address, form))) for form in page.all("form")]
            labels = tuple(label for _form, presses in forms for label, _values in presses)
            # Rows of one kind in one state, which offer the same, need not all be tried.
            if (kind := (_view(address), states, labels)) in alike:
                continue
            alike.add(kind)
            for form, presses in forms:
                for label, values in presses:
                    once = form["id"] in ("logout-form", "changelist-search") and form["id"]
                    if once not in alike:
                        alike.add(once or None)
                        self._press(database, address, form, label, values)

    def _presses(self, address, form):
        """For each way to send the form, its label and what it adds."""
        menu = next((one for one in form.all("select") if one["name"] == "action"), None)
        if menu is None:
            for button in buttons_of(form):
                named = {button["name"]: button["value"]} if button["name"] else {}
                yield button.text or button["value"], named
            return
        rows = [one["value"] for one in form.all("input") if one["name"] == "_selected_action"]
        for option in (one for one in menu.all("option") if one["value"]):
            fitting = [
                row for row in rows if self._offers(f"{address}{row}/change/", option["value"])
            ]
            chosen = {"action": option["value"], "_selected_action": (fitting or rows)[:1]}
            yield option.text, chosen | {"index": 0}

    def _offers(self, address, action):
        page = self.pages.get(address)
        return page and any(button["value"] == action for button in page.all("button"))

    def _press(self, database, address, form, label, values):
        cookies, last = deepcopy(self.client.cookies), Event.objects.latest("pk").pk
        answer = self._send(address, form, values)
        page = parse(answer.text if not answer.streaming else "")
        if questions := [one for one in page.all("form") if "answered" in values_of(one)]:
            answer = self._send(address, questions[0], {})
            page = parse(answer.text)
        said = [one for told in page.all(having="messagelist") for one in told.all("li")]
        complaints = [one.text for one in said if one["class"] != "success"]
        for shown in page.all("form"):
            errors = (*shown.all(having="errornote"), *shown.all(having="errorlist"))
            complaints += [error.text for error in errors]
        changed = database.changed_tables()
        events = Event.objects.filter(pk__gt=last, actor=self.account.username)
        events = events.exclude(action="account.logged_out")
        has_acted = events.exists(), any(not name.startswith(BOOKKEEPING) for name in changed)
        is_only_a_look = form["method"] != "post" or answer.streaming or form["id"] == "logout-form"
        if answer.status_code != 200 or complaints:
            self.faults.append(f"{label} on {address}: {answer.status_code} {complaints}")
        elif has_acted != (not is_only_a_look,) * 2:
            self.faults.append(f"{label} on {address}: event and change are {has_acted}")
        self.pressed.add((_view(address), values.get("action") or values.get("button") or label))
        database.go_back(changed)
        self.client.cookies = cookies

    def _send(self, address, form, values):
        sent, to = values_of(form), urljoin(address, form["action"])
        if form["method"] != "post":
            return self.client.get(to, sent | values, follow=True)
        sent |= {name: value for name, value in answers(self.plain).items() if name in sent}
        for menu in (one for one in form.all("select") if "required" in one.attributes):
            if sent[menu["name"]] == [""]:
                sent[menu["name"]] = [one["value"] for one in menu.all("option")][-1]
        return self.client.post(to, sent | values, follow=True)


def _view(address):
    return resolve(urlsplit(address).path).url_name or "index"


def test_every_role_can_open_every_link_and_use_every_control(busy, plain):
    accounts = [
        User.objects.filter(username=f"{role}-person").first() or staff(role)
        for role in Role.values
    ]
    for account in accounts:
        account.set_password("secret")
        account.save()
    visitors, seen_queries = [Visitor(account, plain) for account in accounts], set()
    for visitor in visitors:
        visitor.visit_all(seen_queries)
    database = Database()
    try:
        for visitor in visitors:
            visitor.press_all(database)
    finally:
        database.forget()

    faults = [f"{one.account}: {fault}" for one in visitors for fault in one.faults]
    assert not faults, "\n".join(faults)
    pressed = {action for one in visitors for _view_name, action in one.pressed}
    every_action = {
        getattr(action, "__name__", action)
        for pages in admin.site._registry.values()
        for action in pages.actions
    }
    # A repair needs a broken target, which test_operating.py has.
    assert every_action - pressed == {"repair"}, "`busy` has no row that offers these"
