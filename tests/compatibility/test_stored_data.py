"""The released code runs a busy installation. Today's code takes over its home, or its backup."""

import hashlib
import time
import uuid
from pprint import pformat

import httpx
import psutil
import pytest

from factoryops.client import trusting_nobody
from tests.support.forges import description
from tests.support.forges.github import GitHubSite
from tests.support.projects import Project
from tests.support.stack import RunningStack, eventually

SECRET = "for the private registry"
LISTS = (
    *("entries", "queues", "repositories", "work-items", "reservations", "events"),
    *("tokens", "maintainers", "areas", "owner-rows"),
)
# By branch: its state when the released code stops, why if it waits or failed, and how it ends.
ENTRIES = {
    "first": ("landed", None, "landed"),
    "renumbered": ("landed", None, "landed"),
    "failing": ("rejected", "verify_failed", "rejected"),
    "withdrawn": ("cancelled", "cancelled", "cancelled"),
    "outdated": ("superseded", "superseded", "superseded"),
    "tried": ("would_land", None, "would_land"),
    "merged_pull": ("landed", None, "landed"),
    "pushing": ("landing", None, "landed"),
    "bottom": ("verifying", None, "landed"),
    "stacked": ("verifying", None, "landed"),
    "behind": ("queued", None, "landed"),
    "held": ("waiting", "held", "landed"),
    "protected": ("waiting", "needs_approval", "landed"),
    "paused": ("waiting", "paused", "landed"),
    "draft_pull": ("waiting", "draft", "landed"),
}
# A running service moves these on by itself, but never empties them.
ALWAYS_MOVING = {"last_used_at", "last_seen_at", "last_activity_at", "tip_seen_at"}
REDONE = {"landing": ["tested_sha"]}


class Api:
    """Plain HTTP, so that both versions are asked in the very same way."""

    def __init__(self, stack, token):
        self.url, self.headers = f"{stack.url}/api/v1/", {"Authorization": f"Bearer {token}"}

    def get(self, route):
        return self._send("GET", route, params={"limit": 500})

    def post(self, route, **body):
        return self._send("POST", route, json=body)

    def _send(self, method, route, **options):
        headers = self.headers | {"Idempotency-Key": uuid.uuid4().hex}
        options |= {"timeout": 120, "trust_env": False, "verify": trusting_nobody()}
        answer = httpx.request(method, self.url + route, headers=headers, **options)
        assert answer.is_success, answer.text
        return answer.json()


class Installation:
    """Four repositories, whose slow work goes on until `gate` holds a file named `open`."""

    def __init__(self, folder, github):
        self.gate, self.github = folder / "gate", github
        self.gate.mkdir()
        self.shop, self.slow, self.trial = (
            Project.plain(folder / name) for name in ("shop", "slow", "trial")
        )
        self.tokens, self.entries = {}, {}

    def connect(self, stack):
        apis = (Api(stack, token) for token in self.tokens.values())
        self.admin, self.agent, self.holder, self.worker = apis

    def fill(self, stack):
        roles = {"chief": "admin", "bot": "agent", "holder": "agent", "worker": "agent"}
        for name, role in roles.items():
            self.tokens[name] = stack.json("token", "create", name, f"--role={role}")["token"]
        self.connect(stack)
        self._add_shop()
        self._end_entries()
        self._start_entries()
        self._open_pulls()
        self.lease = self._claim("LEASED", self.holder)
        self.call_back(sequence=1)
        expected = {branch: (state, code) for branch, (state, code, _) in ENTRIES.items()}
        assert_eventually(self.states, expected)
        # Beat's first sweep would otherwise fill in the owners' rows at some moment of its own.
        self.admin.post("sweeps/", kind="rot")

    def let_everything_go_on(self):
        (self.gate / "open").touch()
        self.holder.post(f"reservations/{self.hold['id']}/release/", fence=self.hold["fence"])
        self.admin.post(f"entries/{self.entries['protected']}/approve/")
        self.admin.post("repositories/trial/resume/")
        self.github.make_ready(self.draft)

    def call_back(self, sequence):
        route = f"work-items/{self.lease['work_item']}/callbacks/"
        return self.holder.post(route, fence=self.lease["fence"], sequence=sequence, kind="tests")

    def submit(self, project, branch, path=None, content="text\n", by=None, **body):
        project.file_branch(branch, path, content)
        entry = (by or self.agent).post("entries/", repository=project.name, branch=branch, **body)
        self.entries[branch] = entry["id"]

    def states(self):
        rows = {row["id"]: row for row in self.admin.get("entries/")["results"]}
        return {
            branch: (rows[number]["state"], (rows[number]["reason"] or {}).get("code"))
            for branch, number in self.entries.items()
        }

    def answers(self):
        """All that the API has to say, by route."""
        lists = {name: self.admin.get(f"{name}/")["results"] for name in LISTS}
        routes = [
            f"entries/{row['id']}/{part}" for row in lists["entries"] for part in ("", "logs/")
        ]
        for row in lists["work-items"]:
            routes += [f"work-items/{row['id']}/{part}" for part in ("", "leases/", "callbacks/")]
        return lists | {route: self.admin.get(route) for route in routes}

    def lasting_answers(self):
        """Without what a restart changes in any version: work that it cut short is done again."""
        answers = self.answers()
        for listed in answers["entries"]:
            for entry in (listed, answers[f"entries/{listed['id']}/"]):
                for field in REDONE.get(entry["state"], ()):
                    del entry[field]
                if (entry["reason"] or {}).get("code") == "paused":
                    # The planner words it anew each time.
                    del entry["reason"]["hint"]
        return answers

    def await_state(self, branch, state):
        assert_eventually(lambda: self.states()[branch][0], state)

    def _claim(self, task, api):
        contract = {"task_id": task, "intent": "Do the work"}
        item = self.admin.post("work-items/", repository="shop", contract=contract)["id"]
        self.admin.post(f"work-items/{item}/dispatch/", payload={"model": "small"})
        return api.post(f"work-items/{item}/claim/", ttl=3600)

    def _for_work(self, task):
        lease = self._claim(task, self.worker)
        return {"by": self.worker, "work_item": lease["work_item"], "fence": lease["fence"]}

    @property
    def _wait_for_gate(self):
        return f"until test -e '{self.gate}/open'; do sleep 0.5; done"

    def _add_shop(self):
        with self.shop.on_main():
            self.shop.write("migrations/001_start.sql", "")
            self.shop.write("reports/migrations/001_start.sql", "")
            self.shop.write("CODEOWNERS", "/notes.txt @chief\n")
        digest = hashlib.sha1(f"blob {len(SECRET)}\0{SECRET}".encode()).hexdigest()
        queue = {
            "isolation": "namespace",
            "window": 2,
            "setup": f'printf %s "$NPM_TOKEN" | git hash-object --stdin | grep {digest}',
            "verify": [f"if grep -rqx slow .; then {self._wait_for_gate}; fi; ! grep -rx bad ."],
        }
        self.shop.configure(queue=queue)
        self.admin.post("repositories/", name="shop", url=str(self.shop.remote))
        self.admin.post("repositories/shop/secrets/", name="NPM_TOKEN", value=SECRET)
        self.admin.post("repositories/shop/owners-import/", register=True)
        wanted = {"repository": "shop", "namespace": "reports/migrations", "ttl": 3600}
        self.hold = self.holder.post("reservations/", type="hold", **wanted)
        self.holder.post("reservations/", type="number", **wanted)

    def _end_entries(self):
        shop = self.shop
        self.submit(shop, "first", "migrations/002_first.sql", "-- first", run="monday")
        self.submit(shop, "renumbered", "migrations/002_second.sql", **self._for_work("LANDED"))
        self.await_state("renumbered", "landed")
        self.submit(shop, "failing", content="bad\n")
        self.await_state("failing", "rejected")
        self.submit(shop, "withdrawn", content="slow\n")
        self.agent.post(f"entries/{self.entries['withdrawn']}/cancel/", reason="Not needed")
        self.submit(shop, "outdated", content="slow\n")
        shop.file_branch("outdated", content="quick\n", start="outdated")
        newer = self.agent.post("entries/", repository="shop", branch="outdated")["id"]
        eventually(lambda: self.admin.get(f"entries/{newer}/")["state"] == "landed")
        self.admin.post("repositories/", name="trial", url=str(self.trial.remote), shadow=True)
        self.submit(self.trial, "tried")
        self.await_state("tried", "would_land")
        self.admin.post("repositories/trial/shadow/", shadow=False)

    def _start_entries(self):
        shop = self.shop
        self.submit(shop, "bottom", "migrations/002_bottom.sql", "slow\n", **self._for_work("LIVE"))
        self.submit(shop, "stacked", "migrations/002_stacked.sql", "-- stacked")
        self.await_state("stacked", "verifying")
        self.submit(
            shop, "behind", "migrations/002_behind.sql", "-- behind", self.admin, priority=3
        )
        self.submit(shop, "held", "reports/migrations/002_held.sql")
        self.submit(shop, "protected", ".github/workflows/tests.yml")
        self.admin.post("repositories/trial/pause/", reason="A freeze")
        self.submit(self.trial, "paused")
        hook = self.slow.remote / "hooks/pre-receive"
        hook.write_text(f"#!/bin/sh\nif grep -q heads/main; then {self._wait_for_gate}; fi\n")
        hook.chmod(0o755)
        self.admin.post("repositories/", name="slow", url=str(self.slow.remote))
        self.submit(self.slow, "pushing")

    def _open_pulls(self):
        github = self.github
        forge = github.access | {"poll_seconds": 5}
        self.admin.post("repositories/", name="hosted", url=github.url, forge=forge)
        merged = github.migration_pull("merged_pull")
        self.draft = github.migration_pull("draft_pull", draft=True)
        for branch, number in (("merged_pull", merged), ("draft_pull", self.draft)):
            entry = self.admin.post("entries/", repository="hosted", pull_request=number)
            self.entries[branch] = entry["id"]
        eventually(lambda: github.comments(self.draft) and github.state_of(merged) == "merged")


def assert_eventually(read, expected, seconds=180):
    deadline = time.monotonic() + seconds
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(1)
    assert found == expected, pformat(found, width=200)


def losses(old, new, where=""):
    """Where `new` lacks or alters something of `old`. It may have further fields and rows."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield f"{where}/{key} is gone"
            elif key not in ALWAYS_MOVING or new[key] is None:
                yield from losses(old[key], new[key], f"{where}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        has_ids = all(isinstance(item, dict) and "id" in item for item in old)
        if old:
            yield from losses(by_identity(old, has_ids), by_identity(new, has_ids), where)
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"


def by_identity(items, has_ids):
    if has_ids:
        return {item["id"]: item for item in items}
    return {"length": len(items), **dict(enumerate(items))}


@pytest.fixture
def installation(tmp_path, shared_folder):
    github = GitHubSite(tmp_path / "hosted", description.fetch(shared_folder))
    installation = Installation(tmp_path, github)
    yield installation
    # The remote's hook is no child of a stack, and would wait for ever.
    (installation.gate / "open").touch()
    github.server.stop()


@pytest.mark.parametrize("taken_over", ["home", "backup"])
def test_what_the_release_stored_opens_whole_and_its_work_finishes(
    installation, released_source, tmp_path, taken_over
):
    variables = {
        "FACTORYOPS_SANDBOX_PATHS": str(installation.gate),
        "FACTORYOPS_DRAIN_SECONDS": "0",
    }
    with RunningStack(tmp_path, PYTHONPATH=str(released_source), **variables) as released:
        for child in ("web", "staging"):
            environment = psutil.Process(released.facts["children"][child]).environ()
            assert environment["PYTHONPATH"] == str(released_source)
        installation.fill(released)
        before = installation.lasting_answers()
        backup = released.json("backup", tmp_path)["path"]

    current = RunningStack(tmp_path, **variables)
    if taken_over == "backup":
        released.home.rename(tmp_path / "lost")
        assert current.cli("restore", backup).returncode == 0
    with current:
        installation.connect(current)
        assert_eventually(lambda: list(losses(before, installation.answers())), [], seconds=90)

        installation.let_everything_go_on()
        ends = {branch: end for branch, (_, _, end) in ENTRIES.items()}
        assert_eventually(lambda: {b: s for b, (s, _) in installation.states().items()}, ends)

        assert installation.call_back(sequence=1)["repeat"] is True
        assert installation.call_back(sequence=2)["repeat"] is False
        # A new manifest is not in the cache of installs, so `setup` needs the secret again.
        lease = {key: installation.lease[key] for key in ("work_item", "fence")}
        shop = installation.shop
        installation.submit(shop, "leased", "package.json", "{}", installation.holder, **lease)
        installation.await_state("leased", "landed")
        after = installation.answers()
        eventually(lambda: installation.github.state_of(installation.draft) == "merged")

    assert {item["state"] for item in after["work-items"]} == {"landed"}
    logs = after[f"entries/{installation.entries['leased']}/logs/"]["results"]
    assert [log["succeeded"] for log in logs if log["title"].startswith("setup")] == [True]
    assert [path for path in shop.files() if "migrations/" in path] == [
        "migrations/001_start.sql",
        "migrations/002_first.sql",
        "migrations/003_second.sql",
        "migrations/004_bottom.sql",
        "migrations/005_stacked.sql",
        "migrations/006_behind.sql",
        "reports/migrations/001_start.sql",
        "reports/migrations/002_held.sql",
    ]
    assert "pushing.txt" in installation.slow.files()
    assert installation.github.migrations() == ["0012_start", "0013_merged_pull", "0014_draft_pull"]
    # The comment that the release wrote is edited, and no second one is added.
    assert len(installation.github.comments(installation.draft)) == 1
