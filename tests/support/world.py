"""The service in this process: real PostgreSQL, git, tools and API, with tasks run by hand."""

import json
import re
from collections import deque
from datetime import timedelta

from django.db import connection
from django.db.models.functions import Now
from django.test import Client

from accounts import tokens
from accounts.actors import SERVICE
from accounts.models import Event
from queues import tasks
from queues.landing import task_queues
from queues.landing.reverts import last_revert
from queues.models import Candidate, Entry, EntryClaim, Queue
from queues.states import ENDED, State
from registry.remotes.git import Git
from workitems.models import WorkItem

_METADATA = re.compile(r"\.(sql|lock)$|/meta/|/(migrations\.js|atlas\.sum|max_migration\.txt)$")


class Caller:
    """Someone with a token."""

    def __init__(self, name, role, repositories=()):
        self.token, self.secret = tokens.create_token(
            SERVICE, name=name, role=role, repositories=repositories
        )
        self.http = Client(headers={"Authorization": f"Bearer {self.secret}"})

    def get(self, route, **query):
        return self.http.get(f"/api/v1/{route}", query)

    def post(self, route, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.http.post(f"/api/v1/{route}", body, "application/json", headers=headers)


class World:
    def __init__(self, monkeypatch):
        self.pending_tasks = deque()
        self.projects = {}
        # Set by a test that moves the target backwards.
        self.is_rewound = False
        self.admin = Caller("admin", "admin")
        self.agent = Caller("agent", "agent")
        monkeypatch.setattr(
            task_queues, "send", lambda task, args, _queue: self.pending_tasks.append((task, args))
        )
        run_git = Git.run

        def run_outside_transactions(*arguments, **options):
            assert not connection.in_atomic_block, "git was run inside a transaction"
            return run_git(*arguments, **options)

        monkeypatch.setattr(Git, "run", run_outside_transactions)

    def register(self, project, url=None):
        if project.name not in self.projects:
            answer = self.admin.post(
                "repositories/", name=project.name, url=url or str(project.remote)
            )
            assert answer.status_code == 201, answer.json()
            self.projects[project.name] = project

    def submit(self, project, branch, by=None, **more):
        self.register(project)
        answer = (by or self.agent).post("entries/", repository=project.name, branch=branch, **more)
        assert answer.status_code in (200, 201), answer.json()
        return answer.json()["id"]

    def land(self, project, *branches, **more):
        """Submit them all, let the queue run dry, and return their entries."""
        submitted = [self.submit(project, branch, **more) for branch in branches]
        self.settle()
        return [self.entry(entry_id) for entry_id in submitted]

    def entry(self, entry_id):
        return self.admin.get(f"entries/{entry_id}/").json()

    def outcome(self, entry):
        entry = self.entry(entry) if isinstance(entry, int) else entry
        return f"{entry['state']}: {entry['reason']['code']}" if entry["reason"] else entry["state"]

    def outcomes(self, entries):
        return [self.outcome(entry) for entry in entries]

    def story(self, entry_id):
        events = Event.objects.filter(subject=f"entry:{entry_id}").order_by("pk")
        return [event.action.removeprefix("entry.") for event in events]

    def step(self, entry_id, *steps):
        for step in steps:
            tasks.take_step(entry_id, step)

    def settle(self):
        for _ in range(500):
            if not self.pending_tasks:
                return
            task, arguments = self.pending_tasks.popleft()
            getattr(tasks, task)(*arguments)
        raise AssertionError(f"The queue never came to rest: {list(Entry.objects.values())}")

    def line_up(self, project, *branches, **more):
        """Submit and stage them all, so that they are ready for `verify` at once."""
        entries = [self.submit(project, branch, **more) for branch in branches]
        for entry in entries:
            self.step(entry, "stage")
        return entries

    def pass_time(self):
        """Let every claim, pause and look fall due, and have beat tick."""
        past = Now() - timedelta(minutes=1)
        for field in ("expires_at", "not_before", "enqueued_at"):
            EntryClaim.objects.filter(**{f"{field}__isnull": False}).update(**{field: past})
        Queue.objects.filter(check_due_at__isnull=False).update(check_due_at=past, tip_seen_at=past)
        tasks.tick()
        self.settle()

    def assert_guarantees(self):
        for entry in Entry.objects.all():
            project = self.projects[entry.queue.repository_name]
            states = [told for told in self.story(entry.pk) if told in set(State)]
            assert ["queued", *states][-1] == entry.state, "a change of state has no event"
            assert sum(state in ENDED for state in states) == (not entry.is_live)
            if project.remote.exists() and not self.is_rewound:
                _assert_on_target_if_landed(entry, project)
        for item in WorkItem.objects.all():
            entries = {entry.state for entry in item.entries.all()}
            in_effect = [not last_revert(e)[1] for e in item.entries.filter(state=State.LANDED)]
            assert (item.state == "landed") == any(in_effect)
            assert (item.state == "submitted") == bool(entries - set(ENDED))
            assert (item.state == "leased") == item.leases.filter(ended_at=None).exists()
        for queue in Queue.objects.all():
            project = self.projects[queue.repository_name]
            if project.remote.exists() and not queue.entries.live().exists():
                if not queue.target.repository.removed_at:
                    tasks.look_at_target(queue.pk)
                assert project.git("for-each-ref", "refs/factoryops", cwd=project.remote) == ""


def _assert_on_target_if_landed(entry, project):
    def git(*arguments):
        return project.git(*arguments, cwd=project.remote)

    history = git("rev-list", entry.queue.target.ref).split()
    arrived = [candidate for candidate in entry.candidates.all() if candidate.sha in history]
    if entry.state != State.LANDED:
        assert not arrived or entry.is_live
        return
    assert entry.landed_sha in history
    if entry.candidate and entry.candidate.offered_sha:
        # The forge made the commit.
        is_told = any(one["code"] == "untested_merge" for one in entry.findings)
        assert is_told or git("diff", entry.candidate.sha, entry.landed_sha) == ""
        arrived = [entry.candidate]
    assert len({candidate.sha for candidate in arrived}) <= 1
    # Staged twice within a second, it is the same commit twice.
    assert not arrived or any(candidate.verified_at for candidate in arrived)
    for candidate in arrived:
        assert git("rev-parse", f"{candidate.sha}^") == candidate.base_sha
        changed = git(
            "diff", "-z", "--name-only", "--no-renames", candidate.base_sha, candidate.sha
        )
        unexplained = set(changed.split("\0")[:-1]) - set(entry.paths)
        unexplained -= set(entry.review_facts.get("further_paths", ()))
        # An edit follows a file that landed under another number before it.
        earlier = (item for one in Candidate.objects.all() for item in one.allocations)
        followed = [item for item in earlier if any(item["old"] in p for p in entry.paths)]
        renamed = [item["new"].removeprefix("V") for item in (*candidate.allocations, *followed)]
        # A document's pictures have its number.
        renamed += [f"/{item['new'][:5]}" for item in candidate.allocations]
        assert [
            p for p in unexplained if not (_METADATA.search(p) or any(n in p for n in renamed))
        ] == []
        for item in candidate.allocations:
            if any(path.endswith("/_journal.json") for path in entry.paths):
                _assert_migration_is_whole(project, entry, candidate, item)


def _assert_migration_is_whole(project, entry, candidate, item):
    def is_its_file(path):
        return path.endswith(f"/{item['new']}.sql")

    landed = [path for path in project.files(candidate.sha) if is_its_file(path)]
    folder = next((p for p in landed if p.startswith(item["namespace"])), landed[0]).rpartition(
        "/"
    )[0]
    written = project.show(f"{folder}/{item['old']}.sql", entry.head_sha)
    assert project.show(f"{folder}/{item['new']}.sql", candidate.sha) == written
    journal = json.loads(project.show(f"{folder}/meta/_journal.json", candidate.sha))["entries"]
    position = [row["tag"] for row in journal].index(item["new"])
    assert all(earlier["when"] < journal[position]["when"] for earlier in journal[:position])
