"""What must hold under any race. Each thread has a PostgreSQL connection of its own."""

import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psycopg
import pytest
from django.db import DatabaseError, connection, transaction

from accounts import audit, grants
from accounts.models import Event
from tests.support.threads import in_threads
from tests.support.work import code_of, contract
from tests.support.world import Caller
from workitems import grants as work_grants
from workitems.models import Callback, Intent, Lease, WorkItem

ROOT = Path(__file__).parents[2]


def test_duplicate_dispatch_cannot_create_a_second_intent(desk):
    item, other = desk.add(contract()), desk.add(contract("T-2"))

    answers = in_threads(*[lambda n=n: desk.dispatch(item, f"key-{n % 3}") for n in range(12)])

    assert {answer.json()["id"] for answer in answers} == {Intent.objects.get().pk}
    assert code_of(desk.dispatch(item, payload={"other": 1})) == (409, "already_dispatched")
    assert code_of(desk.dispatch(other, Intent.objects.get().key)) == (
        422,
        "idempotency_key_reused",
    )
    assert code_of(desk.act(other, "dispatch", desk.lead)) == (400, "idempotency_key_missing")


def test_an_expired_or_wrong_lease_cannot_advance(desk, plain):
    item, other = desk.ready(terminal_gap_states=["STUCK"]), Caller("other", "agent")
    fence = desk.claim(item)
    plain.file_branch("docs")

    def attempts(by, fence):
        return in_threads(
            lambda: desk.act(item, "renew", by, fence=fence),
            lambda: desk.act(item, "release", by, fence=fence),
            lambda: desk.act(item, "block", by, fence=fence, state="STUCK"),
            lambda: desk.call_back(item, fence, 1, by),
            lambda: desk.submit("docs", by, work_item=item, fence=fence),
        )

    refused = attempts(other, fence) + attempts(None, fence + 1)
    desk.expire(item)
    refused += attempts(None, fence)
    assert desk.claim(item, other) == fence + 1
    refused += attempts(None, fence)

    assert set(map(code_of, refused)) == {(409, "lease_lost")}
    assert (desk.show(item)["lease"]["holder"], Callback.objects.count()) == ("other", 0)


def test_a_lease_that_expires_while_its_request_waits_for_the_lock_is_lost(desk):
    item = desk.ready()
    fence = desk.act(item, "claim", ttl=1).json()["fence"]
    is_locked = threading.Event()

    @transaction.atomic
    def hold_the_row():
        WorkItem.objects.select_for_update().get()
        is_locked.set()
        time.sleep(1.1)

    _, renewal = in_threads(
        hold_the_row, lambda: is_locked.wait() and desk.act(item, "renew", fence=fence)
    )

    assert code_of(renewal) == (409, "lease_lost")


def test_an_out_of_order_callback_is_rejected(desk):
    item = desk.ready()
    fence = desk.claim(item)

    rivals = in_threads(*[lambda n=n: desk.call_back(item, fence, 1, done=n) for n in range(8)])

    assert sorted(answer.status_code for answer in rivals) == [200] + [409] * 7
    first = Callback.objects.get().payload
    assert desk.call_back(item, fence, 1, **first).json()["repeat"] is True
    for sequence in (3, 1, 0, 10**30):
        answer = desk.call_back(item, fence, sequence, done="other")
        assert (*code_of(answer), answer.json()["expected"]) == (409, "out_of_sequence", 2)
    assert desk.call_back(item, fence, 2).json()["repeat"] is False


def test_work_owner_boundaries_remain_intact(desk, postgres):
    item = desk.ready()
    desk.call_back(item, desk.claim(item), 1)
    for attempt in (
        lambda: Lease.objects.update(fence=9),
        lambda: Intent.objects.create(
            item_id=item, dispatcher=desk.lead.token.user, key="k", payload={}
        ),
        Callback.objects.all().delete,
    ):
        with pytest.raises(DatabaseError, match="written only by the role factoryops_work"):
            attempt()

    grants.grant_to("factoryops", owner_alias="default")
    work_grants.grant_to("factoryops", owner_alias="default")
    login = {
        "user": "factoryops",
        "password": "factoryops",
        "dbname": connection.settings_dict["NAME"],
    }
    with psycopg.connect(**postgres | login, autocommit=True) as application:
        application.execute(
            "SET LOCAL ROLE factoryops_work; UPDATE workitems_lease SET branch = 'x'"
        )
        for statement in (
            "UPDATE workitems_lease SET branch = 'x'",
            "TRUNCATE workitems_callback",
            "SET LOCAL ROLE factoryops_work; UPDATE workitems_lease SET fence = 1",
            "SET LOCAL ROLE factoryops_work; DELETE FROM workitems_callback",
            "SET LOCAL ROLE factoryops_work; UPDATE queues_entry SET branch = 'x'",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                application.execute(statement)


def test_import_linter_refuses_any_other_way_to_the_store(tmp_path):
    for package in ("accounts", "factoryops", "queues", "registry", "workitems"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "queues" / "shortcut.py").write_text("from workitems import store\n")

    argv = [sys.executable, Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, "queues.shortcut -> workitems.store" in done.stdout) == (1, True)


def test_a_lease_and_its_audit_event_commit_together_or_not_at_all(desk, monkeypatch):
    item = desk.ready()
    with monkeypatch.context() as patch:
        patch.setattr(audit, "record", lambda *_arguments, **_data: 1 / 0)
        desk.world.agent.http.raise_request_exception = False
        assert desk.act(item, "claim").status_code == 500
    assert not Lease.objects.exists()

    assert desk.claim(item) == 1
    assert Event.objects.filter(action="work_item.leased", actor="agent").count() == 1
