"""A repository with owners, and the means to let time pass for the registry."""

import os
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.db.models import F

from accounts import tokens
from accounts.actors import SERVICE
from accounts.models import Token
from registry.models import Finding, Maintainer, OwnerRow, SweepRun
from tests.support.world import Caller

FILE = ".github/CODEOWNERS"


def person(name, role="agent"):
    tokens.create_token(SERVICE, name=name, role="viewer", kind="person")
    return Caller(name, role)


def ok(answer):
    assert answer.status_code in (200, 201), answer.json()
    return answer.json()


def shift(delta):
    """As if everything that the registry knows had happened that much earlier."""
    columns = {
        Maintainer: ("created_at", "active_since", "state_since", "due_at", "last_activity_at"),
        Token: ("last_used_at",),
        SweepRun: ("started_at", "awake_since"),
        OwnerRow: ("created_at", "confirmed_at", "last_activity_at", "ended_at"),
        Finding: ("first_seen_at", "snoozed_until"),
    }
    for model, names in columns.items():
        model.objects.update(**{name: F(name) - delta for name in names})


class Registry:
    def __init__(self, world, project):
        world.register(project)
        self.world, self.project = world, project
        self.chief = person("chief", "admin")
        for name in ("admin", "agent"):
            self.post(f"maintainers/{name}/edit/", sponsor="chief", is_exempt=True)

    def get(self, route, **query):
        return ok(self.chief.get(route, **query))

    def post(self, route, **body):
        return ok(self.chief.post(route, **body))

    def push(self, files, *, by="author", days_ago=0, message="Direct push"):
        when = f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%dT%H:%M:%SZ}"
        author = {"GIT_AUTHOR_NAME": by, "GIT_AUTHOR_EMAIL": f"{by}@example.invalid"}
        with mock.patch.dict(os.environ, author, GIT_AUTHOR_DATE=when, GIT_COMMITTER_DATE=when):
            self.project.pull()
            for path, content in files.items():
                self.project.write(path, content)
            self.project.push(message)

    def import_(self, text=None, path=FILE, **more):
        if text is not None:
            self.push({path: text}, **more)
        return self.post("repositories/plain/owners-import/")

    def rows(self, **query):
        return self.get("owner-rows/", after=0, limit=500, **query)["results"]

    def row(self, owner, area):
        return [row for row in self.rows(maintainer=owner) if row["area_name"] == area][-1]

    def owning(self, state="active"):
        return [(r["area_name"], r["maintainer"] or r["handle"]) for r in self.rows(state=state)]

    def who(self, *paths):
        return self.get("repositories/plain/owners/", path=paths)["results"]

    def patch(self):
        return self.get("repositories/plain/owners-patch/")

    def land_patch(self):
        entry = self.post("repositories/plain/owners-patch/")["entry"]
        self.world.settle()
        assert self.world.outcome(entry) == "landed"

    def sweep(self, kind="rot", **options):
        return self.post("sweeps/", kind=kind, **options)

    def findings(self, kind=None, state="open"):
        query = {"kind": kind} if kind else {}
        return self.get("findings/", after=0, limit=500, state=state, **query)["results"]

    def rot(self, kind):
        """Sweep, and return the messages of one kind."""
        run = self.sweep()
        assert run["outcome"] == "ok", run
        return [finding["message"] for finding in self.findings(kind)]

    def state(self, handle):
        return self.get(f"maintainers/{handle}/")["state"]

    def pass_time(self, *, was_up=True, **length):
        """With `was_up`, the sweeps ran all the while, and found nothing to do."""
        self.sweep("retirement", preview=SweepRun.objects.filter(kind="retirement").exists())
        shift(delta := timedelta(**length))
        if was_up:
            SweepRun.objects.update(started_at=F("started_at") + delta)
