"""Work items, as a dispatcher and an agent reach them through the API."""

import uuid
from datetime import timedelta

from django.db import connection, transaction
from django.db.models.functions import Now

from tests.support.world import Caller
from workitems.models import Lease


def contract(task_id="T-1", **fields):
    return {"task_id": task_id, "intent": "Do the work", **fields}


def code_of(answer):
    return answer.status_code, answer.json().get("code")


class Desk:
    def __init__(self, world, project):
        world.register(project)
        self.world, self.project = world, project
        self.lead = Caller("lead", "dispatcher")

    def send(self, document):
        return self.lead.post("work-items/", repository=self.project.name, contract=document)

    def add(self, document):
        answer = self.send(document)
        assert answer.status_code in (200, 201), answer.json()
        return answer.json()["id"]

    def dispatch(self, item, key=None, **body):
        return self.lead.post(f"work-items/{item}/dispatch/", key or uuid.uuid4().hex, **body)

    def ready(self, task_id="T-1", **fields):
        item = self.add(contract(task_id, **fields))
        assert self.dispatch(item).status_code == 201
        return item

    def act(self, item, verb, by=None, **body):
        return (by or self.world.agent).post(f"work-items/{item}/{verb}/", **body)

    def claim(self, item, by=None):
        answer = self.act(item, "claim", by)
        assert answer.status_code == 200, answer.json()
        return answer.json()["fence"]

    def call_back(self, item, fence, sequence, by=None, **payload):
        body = {"fence": fence, "sequence": sequence, "kind": "progress", "payload": payload}
        return self.act(item, "callbacks", by, **body)

    def submit(self, branch, by=None, **body):
        return (by or self.world.agent).post(
            "entries/", repository=self.project.name, branch=branch, **body
        )

    def hand_in(self, item, branch):
        """Claim the item and submit the branch for it. Returns the entry's id."""
        return self.world.submit(self.project, branch, work_item=item, fence=self.claim(item))

    def land(self, item, branch):
        entry = self.hand_in(item, branch)
        self.world.settle()
        return self.world.entry(entry)

    def show(self, item):
        return self.lead.get(f"work-items/{item}/").json()

    def state(self, item):
        return self.show(item)["state"]

    @transaction.atomic
    def expire(self, item):
        """Let the lease's time run out, with nothing else noticing."""
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL ROLE factoryops_work")
        Lease.objects.filter(item=item, ended_at=None).update(
            expires_at=Now() - timedelta(seconds=1)
        )
