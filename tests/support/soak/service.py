"""The stacks under test, and a view of their database that does not go through them."""

import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
from psycopg.rows import namedtuple_row

from tests.support.machines import Redis, joining, small_disk
from tests.support.stack import RunningStack

CLAIM_SECONDS = 1.2
DISK_MEGABYTES = 2000
_STALLED_SECONDS = 120
_VIEW = """
SELECT ARRAY(SELECT id FROM queues_entry WHERE id NOT IN (SELECT entry_id FROM queues_entryoutcome))
           AS live,
       (SELECT count(*) FROM queues_entryoutcome) AS ended,
       (SELECT count(*) FROM queues_entryclaim WHERE expires_at > now()) AS claimed,
       (SELECT coalesce(max(id), 0) FROM queues_entry) AS last,
       (SELECT tip FROM queues_queue) AS tip
"""
_STUCK = """
SELECT id, state, reason FROM queues_entry
WHERE id NOT IN (SELECT entry_id FROM queues_entryoutcome)
"""


class CalledOff(Exception):
    """Another part of the run has failed."""


@dataclass
class Service:
    stacks: list[RunningStack]
    redis: Redis | None
    called_off: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self):
        self._url = joining(self.stacks[0])["FACTORYOPS_MIGRATION_DATABASE_URL"]
        self._asking, self._connection = threading.Lock(), None
        (self.view,) = self.query(_VIEW)

    def query(self, sql, *values):
        """It sits out the database's restarts."""

        def attempt():
            with self._asking, suppress(psycopg.OperationalError):
                if self._connection is None or self._connection.closed:
                    self._connection = psycopg.connect(
                        self._url, autocommit=True, row_factory=namedtuple_row
                    )
                return [self._connection.execute(sql, values or None).fetchall()]

        (rows,) = self.until(attempt, _STALLED_SECONDS, every=0.1)
        return rows

    def until(self, condition, seconds=float("inf"), every=0.03):
        """The condition's value, which is false if time ran out."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline:
            self.pause(every)
        return value

    def pause(self, seconds):
        if self.called_off.wait(seconds):
            raise CalledOff

    def watch(self, is_over):
        """Keep `view` fresh."""
        progress_at = time.monotonic()
        while not is_over():
            before, (self.view,) = self.view, self.query(_VIEW)
            progress_at = time.monotonic() if self.view.ended > before.ended else progress_at
            is_stalled = time.monotonic() - progress_at > _STALLED_SECONDS
            assert not is_stalled, f"No entry ends any more: {self.query(_STUCK)}"
            self.pause(0.1)

    def close(self):
        if self._connection:
            self._connection.close()


@contextmanager
def running(folder, prepared_home, *, on_redis, has_fence=True, claim_seconds=CLAIM_SECONDS):
    """Two stacks share Redis and the first one's database. One alone has the embedded broker."""
    variables = {
        "PYTHONPATH": str(Path(__file__).with_name("site")),
        "SOAK_CLAIM_SECONDS": str(claim_seconds),
        "SOAK_FENCE": "on" if has_fence else "off",
        "FACTORYOPS_DRAIN_SECONDS": "0",
        # So few that batches form.
        "FACTORYOPS_MOST_VERIFICATIONS": "3",
        # The repository's commands write to the journal, and look for traps.
        "FACTORYOPS_SANDBOX": "off",
    }
    with ExitStack() as cleanup:

        def start(stack, home=None):
            cleanup.enter_context(small_disk(stack.home, DISK_MEGABYTES))
            if home:
                stack.from_home(home)
            logs = (stack.home / "logs", stack.output.with_name("logs"))
            cleanup.callback(shutil.copytree, *logs)
            return cleanup.enter_context(stack)

        redis = None
        if on_redis:
            redis = Redis(Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))))
            redis.start()
            cleanup.callback(redis.stop)
            variables["FACTORYOPS_BROKER_URL"] = redis.url
        stacks = [start(RunningStack(folder / "first", **variables), prepared_home)]
        if on_redis:
            stacks.append(start(RunningStack(folder / "second", **joining(stacks[0]))))
        service = Service(stacks, redis)
        cleanup.callback(service.close)
        yield service


def resize_disk(folder, size):
    """False if it holds more than that."""
    argv = ["mount", "-o", f"remount,size={size}", folder]
    return subprocess.run(argv, capture_output=True).returncode == 0
