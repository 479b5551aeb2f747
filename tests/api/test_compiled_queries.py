from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import OperationalError, connection, connections, transaction
from django.db.transaction import TransactionManagementError

from accounts.models import User
from accounts.queries import compiled_once


def test_it_is_built_once_and_each_call_has_its_own_values_and_rows(db):
    builds = []

    @compiled_once
    def named(name, above):
        builds.append(name)
        later = User.objects.filter(pk__gt=above).values("pk")
        return User.objects.filter(username=name, is_active=True, pk__in=later)

    assert named("o'%s", 0) == []
    odd, plain = (User.objects.create(username=name) for name in ("o'%s", "plain"))

    assert [named("o'%s", 0), named("plain", 0), named("plain", plain.pk)] == [[odd], [plain], []]
    assert len(builds) == 1


def test_each_thread_asks_on_its_own_connection_and_a_lock_needs_a_transaction(transactional_db):
    locked = compiled_once(lambda name: User.objects.select_for_update().filter(username=name))

    def from_another_thread():
        with closing(connection), transaction.atomic():
            return locked("new")

    with transaction.atomic(), ThreadPoolExecutor(1) as thread:
        new = User.objects.create(username="new")
        assert (locked("new"), thread.submit(from_another_thread).result()) == ([new], [])
    with pytest.raises(TransactionManagementError):
        locked("new")


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_session_plans_it_once_unless_a_pooler_lends_the_session(
    transactional_db, monkeypatch, is_pooled
):
    def times_prepared():
        with connection.cursor() as cursor:
            cursor.execute("SELECT statement FROM pg_prepared_statements")
            return sum("fifty" in statement for (statement,) in cursor)

    @compiled_once
    def named(name):
        return User.objects.filter(username=name, username__contains="fifty%")

    odd = User.objects.create(username="fifty%s $1")
    for _session in range(2):
        connection.close()
        connection.ensure_connection()
        monkeypatch.setattr(connections["default"], "is_pooled", is_pooled)
        with suppress(ZeroDivisionError), transaction.atomic():
            assert named("other") == []
            raise ZeroDivisionError
        assert (named(odd.username), times_prepared()) == ([odd], not is_pooled)


def test_it_can_be_the_first_query_after_its_session_has_died(transactional_db):
    nobody = compiled_once(lambda: User.objects.filter(username="nobody"))
    nobody()
    with suppress(OperationalError), connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    # As when it dies between two tasks, and nothing has noticed.
    connection.errors_occurred = False
    connection.close_if_unusable_or_obsolete()

    assert nobody() == []
