"""No page asks the database more often for having more to show."""

import pytest
from django.contrib import admin
from django.db import connection, transaction
from django.urls import reverse

from queues.models import Queue
from tests.support.browser import staff
from tests.support.owners import FILE, person
from tests.support.work import Desk

# For each table, what tells the copy `n` from the rest. Most hang on their original's parents.
COPIES = {
    "accounts_user": {"username": "'copy' || n"},
    "accounts_token": {"digest": "n"},
    "accounts_event": {},
    "registry_repository": {"name": "'copy' || n"},
    "registry_target": {"repository_id": "n"},
    "registry_ownersource": {"repository_id": "n"},
    "registry_maintainer": {"handle": "'copy' || n", "account_id": "n"},
    "registry_area": {},
    "registry_ownerrow": {"area_id": "n"},
    "registry_finding": {"fingerprint": "n"},
    "registry_finding_rows": {"ownerrow_id": "n", "finding_id": "n"},
    "registry_sweeprun": {},
    "workitems_workitem": {"task_id": "n", "state": "'blocked'"},
    "workitems_lease": {"fence": "n"},
    "workitems_callback": {"sequence": "n"},
    "queues_queue": {"target_id": "n"},
    "queues_pause": {"queue_id": "n"},
    "queues_verification": {},
    "queues_candidate": {"entry_id": "n", "verification_id": "n"},
    "queues_entryclaim": {"entry_id": "n"},
    "queues_entryoutcome": {"entry_id": "n"},
    "queues_entry": {
        "head_sha": "n",
        "candidate_id": "n",
        "state": "(array['waiting', 'landed', 'rejected'])[n % 3 + 1]",
        "reason": """'{"code": "needs_approval", "message": "", "hint": ""}'""",
    },
    "queues_log": {},
    "queues_reservation": {},
}
FIRST_ID = 10**6


@transaction.atomic
def copy_rows(start, end):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        for table, changed in COPIES.items():
            columns = [
                c.name for c in connection.introspection.get_table_description(cursor, table)
            ]
            values = [{"id": "n", **changed}.get(name, f'"{name}"') for name in columns]
            cursor.execute(
                f"INSERT INTO {table} SELECT {', '.join(values)} "
                f"FROM (SELECT * FROM {table} ORDER BY 1 LIMIT 1) original, "
                f"generate_series({FIRST_ID + start}, {FIRST_ID + end - 1}) n"
            )
            assert cursor.rowcount == end - start, table
        cursor.execute("ANALYZE")


@pytest.mark.parametrize("rows", [300, pytest.param(10_000, marks=pytest.mark.long)])
def test_every_page_makes_as_many_queries_as_with_10_rows(registry, plain, client, rows):
    person("quiet")
    files = {FILE: "/dead/ @quiet\n", "migrations/001_start.sql": ""}
    registry.push(files | {".factoryops.toml": '[queue]\nverify = ["true"]'})
    registry.sweep()
    desk = Desk(registry.world, plain)
    desk.call_back(item := desk.ready(), desk.claim(item), 1)
    desk.expire(item)
    assert desk.land(item, plain.file_branch("a", "migrations/002_a.sql"))["state"] == "landed"
    registry.post("repositories/plain/pause/", reason="Freeze")
    client.force_login(staff("admin"))
    pages = ["/admin/", reverse("admin:queues_queue_report", args=[Queue.objects.get().pk])]
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        pages += [reverse(f"{name}_changelist"), reverse(f"{name}_add")]
        pages += [reverse(f"{name}_change", args=[model.objects.order_by("pk")[0].pk])]

    def counts():
        for page in pages:
            queries = []

            def count(run, *query, queries=queries):
                queries.append(query[0])
                return run(*query)

            with connection.execute_wrapper(count):
                assert client.get(page).status_code in (200, 403), page
            yield page, len(queries)

    try:
        copy_rows(0, 10)
        list(counts())  # Django caches a few things at first sight.
        few = dict(counts())
        copy_rows(10, rows)
        assert {page: (few[page], many) for page, many in counts() if many > few[page]} == {}
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"TRUNCATE {', '.join(COPIES)} CASCADE")
