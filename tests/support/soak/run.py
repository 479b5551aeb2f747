"""One soak run: who does what, at which pace, and the report."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

from factoryops.client import Client
from factoryops.home import Home
from tests.support.soak import service as services
from tests.support.soak.authors import TWISTS, Authors
from tests.support.soak.faults import Faults
from tests.support.soak.records import Records, keep_rows
from tests.support.soak.remote import Remote
from tests.support.soak.traps import Traps

_AUTHORS = len(TWISTS)
_FAULTS_AT_ONCE = 8
# Faults wait for entries to end, so that they cannot all fall on a queue that stands still.
_FAULTS_FOR_AN_ENTRY = 8
_FAULTS_AHEAD = 40
_SECONDS_APART = 0.2
_FEATURES = """
SELECT (SELECT count(*) FROM queues_entryoutcome, jsonb_array_elements(allocations) item
        WHERE item->>'old' <> item->>'new') AS migrations_renumbered,
       (SELECT count(DISTINCT lands_with_id) FROM queues_entry
        WHERE state = 'landed') AS batches_landed,
       (SELECT count(*) FROM queues_verification WHERE bisects_id IS NOT NULL
        AND (passed_at IS NOT NULL OR failure IS NOT NULL)) AS bisection_runs,
       (SELECT count(*) FROM queues_entry
        WHERE state = 'landed' AND reverts_id IS NOT NULL) AS reverts_landed,
       (SELECT count(*) FROM queues_entry WHERE state = 'landed'
        AND findings @> '[{"code": "conflict_resolved"}]') AS conflicts_resolved,
       (SELECT count(*) FROM queues_entry WHERE state = 'rejected') AS rejected,
       (SELECT count(*) FROM queues_entry WHERE state = 'cancelled') AS cancelled,
       (SELECT count(*) FROM queues_entry WHERE state = 'superseded') AS superseded,
       (SELECT count(*) FROM queues_entry
        WHERE state = 'landed' AND candidate_id IS NULL) AS merged_by_hand,
       (SELECT count(*) FROM accounts_event WHERE action = 'entry.resumed') AS claims_taken_over
"""


class Soak:
    def __init__(self, service, remote, traps, api, seed):
        self.service, self._remote, self._seed = service, remote, seed
        self.faults = Faults(service, remote, traps)
        self._authors = Authors(service, remote, api, seed)
        self._turn, self._begun = threading.Lock(), 0

    def plan(self, count):
        return self.faults.plan(count, random.Random(self._seed))

    def features(self):
        """How often each thing has happened that the run is to cover."""
        return self.service.query(_FEATURES)[0]._asdict()

    def run(self, kinds, *, authors=_AUTHORS, is_enough=lambda: True):
        """Authors go on until those faults have struck, and then until it is enough."""
        started = time.monotonic()
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as strikers, ThreadPoolExecutor(authors) as pool:
            faults = [strikers.submit(self._inject, *each) for each in enumerate(kinds)]

            def write():
                self._authors.see_one_through()
                while not (self.faults.struck.total() == len(kinds) and is_enough()):
                    self._authors.see_one_through()

            self._see_to_the_end([*faults, *(pool.submit(write) for _ in range(authors))])
        self.service.until(lambda: not self._remote.git("for-each-ref", "refs/factoryops"), 60, 0.3)
        self._report(time.monotonic() - started)
        return Records(self.service, self._remote, self._authors)

    def _see_to_the_end(self, parts):
        def is_over():
            for part in [part for part in parts if part.done()]:
                parts.remove(part)
                part.result()
            return not parts

        try:
            self.service.watch(is_over)
        finally:
            self.service.called_off.set()
            wait(parts)
            self.service.called_off.clear()

    def _inject(self, number, kind):
        service = self.service
        with self._turn:
            self._begun += 1
            due_after = (self._begun - _FAULTS_AHEAD) / _FAULTS_FOR_AN_ENTRY
            service.until(lambda: service.view.ended >= due_after)
            service.pause(_SECONDS_APART if number else 0)
        self.faults.inject(kind, random.Random(f"{self._seed} fault {number}"))
        if number % 100 == 99:
            print(f"{time.strftime('%X')} fault {number + 1}, {service.view.ended} entries ended")

    def _report(self, seconds):
        faults = self.faults
        counts = (faults.struck, faults.met_entries, faults.met_steps)
        print(f"{'fault':40}{'struck':>8}{'with an entry live':>20}{'with a step claimed':>21}")
        rows = [(kind, *(count[kind] for count in counts)) for kind in sorted(faults.struck)]
        for row in [*rows, ("all", *map(Counter.total, counts))]:
            print("{:40}{:8}{:20}{:21}".format(*row))
        states = self.service.query(
            "SELECT state, count(*) FROM queues_entry GROUP BY 1 ORDER BY 1"
        )
        print(f"seed {self._seed}, {seconds:.0f} s: {dict(states)}\n{self.features()}")


@contextmanager
def soaking(folder, prepared_home, seed, **set_up):
    print(f"SOAK_SEED={seed}. The logs, rows and remote are kept in {folder}.")
    traps = Traps(folder / "traps")
    with ExitStack() as cleanup:
        remote = cleanup.enter_context(Remote(folder, traps).serving())
        service = cleanup.enter_context(services.running(folder, prepared_home, **set_up))
        api = cleanup.enter_context(Client.of_stack(Home(service.stacks[0].home)))
        cleanup.callback(keep_rows, service, folder)
        api.post("repositories/", name="soak", url=remote.url)
        yield Soak(service, remote, traps, api, seed)
