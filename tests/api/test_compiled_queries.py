from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction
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
