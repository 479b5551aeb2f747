"""Agents that write branches and submit them, and what each is told."""

import itertools
import random
import uuid
from dataclasses import dataclass, field

from factoryops.errors import CannotRun
from tests.support.soak.remote import SHARED

# What is special about each branch, in turn.
TWISTS = (
    *("conflicting", "bad", "reverted", "conflicting", "deleted", "moved", "conflicting"),
    *("superseded", "merged by hand", "cancelled", "conflicting", None),
)


@dataclass
class Work:
    """One commit that was submitted."""

    name: str
    twist: str | None
    # What it adds, besides a migration and a word in the shared file.
    files: dict[str, str] = field(default_factory=dict)
    migration: str | None = None
    base: str = ""
    head: str = ""
    # The entry, if it is a revert.
    undoes: int | None = None
    # The states in which it may end.
    endings: tuple[str, ...] = ("landed",)


class Authors:
    def __init__(self, service, remote, api, seed):
        self._service, self._remote, self._api, self._seed = service, remote, api, seed
        self._numbers, self._base = itertools.count(), remote.start
        # By entry.
        self.works = {}
        # The codes of the answers after which a request was repeated.
        self.refusals = []

    def see_one_through(self):
        number = next(self._numbers)
        chance, twist = random.Random(f"{self._seed} branch {number}"), TWISTS[number % len(TWISTS)]
        work = self._write(f"w{number}", twist, chance)
        entry = self._submit(work)
        # So that twists meet entries in every state.
        self._service.pause(3 * chance.random() ** 2)
        entry = self._twist(work, entry)
        if landed := self._await_end(entry):
            self._base = landed
        if twist == "reverted" and landed:
            revert = self._ask(f"entries/{entry}/revert/", reason="It is not wanted.")
            self._note(revert, Work(work.name, "revert", work.files, undoes=entry))
            self._await_end(revert["id"])

    def _write(self, name, twist, chance):
        work = Work(name, twist, {f"files/{name}": name}, base=self._base)
        if twist == "bad":
            work.files[f"files/{name}"], work.endings = "bad", ("rejected",)
        more = {}
        if twist != "merged by hand" and chance.random() < 0.6:
            taken = self._remote.git("ls-tree", f"{work.base}:migrations").splitlines()
            work.migration = f"{len(taken):04}_{name}"
            more[f"migrations/{work.migration}.sql"] = f"-- {name}"
        if twist == "conflicting":
            more[SHARED] = f"{self._remote.git('show', f'{work.base}:{SHARED}')} {name}"
        work.head = self._remote.commit(f"refs/heads/{name}", work.files | more, work.base)
        return work

    def _twist(self, work, entry):
        """Returns the entry to wait for."""
        remote, ref = self._remote, f"refs/heads/{work.name}"
        if work.twist == "deleted":
            self._service.until(lambda: remote.try_git("update-ref", "-d", ref))
        elif work.twist == "merged by hand":
            self._service.until(lambda: remote.push_outside(work.files, work.head))
        elif work.twist == "cancelled":
            try:
                self._ask(f"entries/{entry}/cancel/")
                work.endings = ("cancelled",)
            except CannotRun as refusal:
                # It is landing or has landed.
                if refusal.details["status"] != 409:
                    raise
        elif work.twist in ("moved", "superseded"):
            more = {f"files/{work.name}-{work.twist}": work.name}
            head = remote.commit(ref, more, work.head)
            if work.twist == "superseded":
                work.endings = ("superseded", "landed")
                files = work.files | more
                return self._submit(Work(work.name, None, files, work.migration, work.base, head))
        return entry

    def _submit(self, work):
        return self._note(self._ask("entries/", repository="soak", branch=work.name), work)

    def _note(self, answer, work):
        work.head = work.head or answer["head_sha"]
        assert self.works.setdefault(answer["id"], work) is work
        return answer["id"]

    def _ask(self, route, **body):
        """As an agent would, it repeats a request until the service can answer."""
        key = uuid.uuid4().hex

        def attempt():
            try:
                return self._api.post(route, key, **body)
            except CannotRun as refusal:
                if not refusal.retryable:
                    raise
                self.refusals.append(refusal.code)
                return None

        return self._service.until(attempt)

    def _await_end(self, entry):
        """Returns the commit with which it has landed, if any."""
        service = self._service
        service.until(lambda: (view := service.view).last >= entry not in view.live, every=0.1)
        sql = "SELECT landed_sha FROM queues_entryoutcome WHERE entry_id = %s"
        return service.query(sql, entry)[0].landed_sha
