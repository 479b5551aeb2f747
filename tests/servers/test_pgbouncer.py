from contextlib import closing, contextmanager

import pytest
from django.db import Error as DatabaseError
from django.db import connection, transaction

from accounts import feed
from accounts.models import Event
from registry.advisory_locks import session_lock
from tests.support.servers import pgbouncer
from tests.support.work import Desk

IDLE_LIMIT = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture
def through_pgbouncer(transactional_db, postgres):
    @contextmanager
    def connected(mode):
        with pgbouncer(postgres["host"], {"owner": "owner"}, mode) as folder:
            connection.close()
            connection.settings_dict["HOST"] = str(folder)
            try:
                yield
            finally:
                connection.close()
                connection.settings_dict["HOST"] = postgres["host"]

    return connected


def ask(question, of=connection):
    with of.cursor() as cursor:
        cursor.execute(question)
        return cursor.fetchone()[0]


def locks_held():
    return ask("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_work_lands_through_it_and_leaves_nothing_in_a_session(
    world, plain, through_pgbouncer, mode, monkeypatch
):
    monkeypatch.setattr(feed, "_PAGE_ROWS", 3)
    with through_pgbouncer(mode):
        with session_lock(1, 2, wait=True), session_lock(1, 2, wait=False) as is_ours_twice:
            assert (is_ours_twice, locks_held()) == (False, 1)
        desk = Desk(world, plain)

        assert world.outcome(desk.land(desk.ready(), plain.file_branch("docs"))) == "landed"
        world.pass_time()

        events = Event.objects.all()
        assert len(list(feed.as_lines(events))) == len(list(events.iterator(2))) == events.count()
        assert locks_held() == 0
        assert transaction.atomic(ask)(IDLE_LIMIT) == "20s"
        assert {ask(IDLE_LIMIT) for _ in range(4)} == {"0"}


def test_statement_pooling_is_refused_in_its_own_words(through_pgbouncer):
    with through_pgbouncer("statement"), pytest.raises(DatabaseError, match="statement pooling"):
        transaction.atomic(ask)("SELECT 1")


def test_without_a_pooler_the_idle_limit_is_the_sessions(transactional_db):
    with closing(connection.copy()) as direct:
        assert (ask(IDLE_LIMIT, direct), direct.is_pooled) == ("20s", False)
