"""One attempt at an item: one lease, at most one run of the command, and at most one entry.

The server counts the failures, so the count outlives this process and is the same for every loop.
"""

import os
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from accounts.leaks import masked
from factoryops.errors import CannotRun
from factoryops.loop import feedback
from factoryops.loop.fleet import Fleet, Stopped
from factoryops.loop.records import Record
from factoryops.loop.worktrees import Worktree
from factoryops.sdk.entries import MOST_OUTPUT, Entry
from factoryops.sdk.work_items import Claim, WorkItem
from factoryops.supervision import OWN_ENDINGS, LeaseKeeper, claim_variables, supervised, wait_for
from queues.engine.config import ConfigError
from queues.engine.contract.judging import judge
from queues.engine.contract.verdicts import UNRUNNABLE
from queues.engine.findings import Finding, Rejected, printable, reject_errors
from queues.engine.pipeline.layout import Layout
from registry.remotes.git import GitError
from workitems.contracts import Contract

# The shell notes the success, so it is known even if this process is killed that moment.
_NOTING_SUCCESS = 'finished=$1; shift; "$@" && : >"$finished"'
_POLL_SECONDS = 3
_LONGEST_REASON = 2000
_REFUSALS_OF_THE_WORK = ("already_submitted", "cancelled_work", "nothing_to_land", "reverted")


@dataclass(frozen=True)
class Outcome:
    item: WorkItem
    entry: Entry | None


class _CommandFailed(Rejected):
    def __init__(self, status: int, log: feedback.LogEnd) -> None:
        super().__init__(Finding("command_failed", f"The command exited with status {status}."))
        self.log = log


class Attempt:
    def __init__(self, fleet: Fleet, record: Record) -> None:
        self._fleet, self._items = fleet, fleet.api.work_items
        self.record, self.worktree = record, Worktree(fleet, record)
        # That can take days, and meanwhile its agent may as well do something else.
        self.awaits_approval = False
        self._claim: Claim

    def make(self, claim: Claim, asked_at: float) -> Outcome:
        self._claim = claim
        with closing(self._keeper(asked_at)) as keeper, self.record.locked():
            self.record.begin(claim)
            return self._conclude(self._under_lease(keeper, is_resumed=False))

    def resume(self) -> Outcome | None:
        """Carry on where a loop was killed or stopped. None if another has done so."""
        with self.record.locked():
            if not self.record.in_progress.exists():
                return None
            self._claim, asked_at = self.record.get("claim"), time.monotonic()
            if not (ending := self._lease_ending()):
                with closing(self._keeper(asked_at)) as keeper:
                    ending = self._under_lease(keeper, is_resumed=True)
            return self._conclude(ending)

    def _under_lease(self, keeper: LeaseKeeper, *, is_resumed: bool) -> str:
        """Returns how the lease has ended."""
        try:
            with closing(keeper), self.record.with_no_command() as lock:
                return self._work(keeper, lock, is_resumed=is_resumed)
        except Exception as error:
            if isinstance(error, CannotRun) and error.code == "lease_lost":
                self._tell(str(error))
                return str(error.details.get("ending"))
            with suppress(CannotRun):
                self._items.release(*self._lease, reason="Its loop has stopped.")
                self.record.in_progress.unlink()
            raise

    def _work(self, keeper: LeaseKeeper, lock: int, *, is_resumed: bool) -> str:
        failures = self._read_history()
        if not self.record.finished.exists() and self._block_if_out_of_tries(failures):
            return "blocked"
        self.worktree.prepare(self._claim, is_resumed=is_resumed)
        failure = None
        if not self.record.finished.exists():
            self._tell(f"try {failures + 1} of {self._fleet.tries}. Its log is {self.record.log}")
            failure = self._run_command(keeper, lock)
        if keeper.loss:
            self._tell(f"stopped. {keeper.loss}")
        if ending := self._lease_ending():
            return ending
        if keeper.loss:
            # The server kept it after all, but nothing renews it now.
            self._release(reason=keeper.loss)
            return "released"
        try:
            if failure:
                raise failure
            self._hand_in()
        except Rejected as rejected:
            self._fail(rejected)
            return "released"
        return "submitted"

    def _read_history(self) -> int:
        """Bring the feedback up to date, and return how many attempts have failed."""
        if (previous := self._claim["previous"]) is None:
            return 0
        is_due = previous["rejection"] and not self.record.read_feedback()
        if is_due or previous["ending"] == "submitted":
            asking = partial(feedback.from_server, self._fleet.api, self._claim)
            if told := self._fleet.patiently(asking):
                self.record.write_feedback(told)
        return self._item()["failed_attempts"]

    def _block_if_out_of_tries(self, failures: int) -> bool:
        tries, told = self._fleet.tries, self.record.read_feedback()
        if failures >= tries:
            has_expired = (self._claim["previous"] or {}).get("ending") == "expired"
            reason = told["reason"]["message"] if told else "It is out of tries."
            self._release(
                reason="Its lease expired." if has_expired else reason, max_attempts=tries
            )
        elif self.record.get("handed_back", 0) >= tries:
            # The server counts none of those, and the loop would go round for ever.
            reason = f"The command has handed it back {tries} times."
            self._release(reason=reason, failed=True, max_attempts=1)
        else:
            return False
        return True

    def _run_command(self, keeper: LeaseKeeper, lock: int) -> Rejected | None:
        fleet, record = self._fleet, self.record
        variables = os.environ | claim_variables(self._claim, record.folder)
        variables.pop("FACTORYOPS_FEEDBACK", None)
        if record.read_feedback():
            variables["FACTORYOPS_FEEDBACK"] = str(record.feedback_file)
        if fleet.stopping.is_set():
            raise Stopped
        if keeper.is_lost():
            return None
        argv = ["/bin/sh", "-c", _NOTING_SUCCESS, "sh", str(record.finished), *fleet.command]
        with record.log.open("a+b", buffering=0) as log:
            log.write(f"--- {self._claim['task_id']}, fence {self._claim['fence']}\n".encode())
            start = log.tell()
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            with supervised(
                argv, holding=[lock], cwd=self.worktree.path, env=variables, **streams
            ) as child:
                wait_for(child, unless=lambda: keeper.is_lost() or fleet.stopping.is_set())
            log.seek(max(start, log.seek(0, os.SEEK_END) - MOST_OUTPUT))
            output = printable(log.read(MOST_OUTPUT).decode(errors="replace"))
        if child.returncode == 0:
            return None
        if fleet.stopping.is_set():
            raise Stopped
        return _CommandFailed(child.returncode, {"title": "the command", "output": output})

    def _hand_in(self) -> None:
        fleet, contract = self._fleet, Contract.model_validate(self._claim["contract"])
        try:
            head = self.worktree.commit(_commit_message(contract))
            self._check(contract, head)
        except GitError as error:
            message = f"What the command left could not be committed: {error}"
            raise Rejected(Finding("command_failed", message)) from None
        fleet.patiently(lambda: self.worktree.push(head))
        work_item, fence = self._lease
        submit = partial(fleet.api.entries.submit, fleet.repository, self.worktree.branch)
        try:
            entry = fleet.patiently(
                lambda: submit(head_sha=head, target=fleet.target, work_item=work_item, fence=fence)
            )
        except CannotRun as error:
            if error.code not in _REFUSALS_OF_THE_WORK:
                raise
            raise Rejected(Finding(error.code, str(error), error.hint)) from None
        self._tell(f"submitted as entry {entry['id']}.")

    def _check(self, contract: Contract, head: str) -> None:
        """As `work check-diff --static` does. The queue runs the tests, in its sandbox."""
        checkout, target = self.worktree.checkout, self._fleet.target_name
        onto = checkout.commit_named(f"refs/remotes/{target}")
        change = checkout.change(head=head, onto=onto, target_name=target)
        if not change.paths:
            raise Rejected(Finding("nothing_to_land", "The command changed no file."))
        # A target with a broken config is no fault of this work, and the queue will say so.
        with suppress(ConfigError):
            faults = [one.fault for one in judge(contract, change, Layout.read(change.onto))]
            reject_errors([fault for fault in faults if fault and fault.code != UNRUNNABLE])

    def _fail(self, rejected: Rejected) -> None:
        logs = [rejected.log] if isinstance(rejected, _CommandFailed) else []
        self.record.finished.unlink(missing_ok=True)
        self.record.write_feedback(feedback.of_findings(rejected.findings, logs))
        self._tell(f"{rejected.finding.code}: {rejected.finding.message}")
        self._release(reason=rejected.finding.message, failed=True, max_attempts=self._fleet.tries)

    def _conclude(self, ending: str) -> Outcome:
        entry = self._follow() if ending == "submitted" else None
        item = self._item()
        if item["state"] == "blocked":
            self.record.set(handed_back=0)
        if item["state"] == "landed":
            self.worktree.remove()
            self.record.remove()
        self.record.in_progress.unlink(missing_ok=True)
        return Outcome(item, entry)

    def _follow(self) -> Entry:
        fleet, entries, shown = self._fleet, self._fleet.api.entries, None
        self.record.finished.unlink(missing_ok=True)
        (entry,) = fleet.patiently(partial(entries.page, work_item=self._lease[0], limit=1))[
            "results"
        ]
        while entry["ended_at"] is None:
            reason = entry["reason"] if entry["state"] == "waiting" else None
            if reason and reason["code"] != shown:
                self._tell(f"entry {entry['id']} waits as {reason['code']}: {reason['message']}")
            shown = reason and reason["code"]
            self.awaits_approval = shown == "needs_approval"
            # Long polls are few, so an entry that waits does not take one up.
            if fleet.stopping.wait(_POLL_SECONDS if reason else 0.2):
                raise Stopped
            wait = 0 if reason else _POLL_SECONDS
            entry = fleet.patiently(partial(entries.get, entry["id"], wait=wait))
        if entry["reason"] and entry["state"] not in ("landed", "would_land"):
            self._tell(f"entry {entry['id']} is {entry['state']}. {entry['reason']['message']}")
        return entry

    def _lease_ending(self) -> str:
        """Empty while it lasts."""
        try:
            renewing = partial(self._items.renew, *self._lease, ttl=self._fleet.ttl)
            return "cancelled" if self._fleet.patiently(renewing)["cancelled"] else ""
        except CannotRun as error:
            if error.code != "lease_lost":
                raise
            ending = str(error.details.get("ending") or "lost")
        if ending in OWN_ENDINGS:
            self.record.finished.unlink(missing_ok=True)
        if ending == "released":
            self.record.set(handed_back=self.record.get("handed_back", 0) + 1)
        return ending

    def _release(
        self, *, reason: str, failed: bool = False, max_attempts: int | None = None
    ) -> None:
        release = partial(
            self._items.release, *self._lease, failed=failed, max_attempts=max_attempts
        )
        self._fleet.patiently(lambda: release(reason=masked(printable(reason))[:_LONGEST_REASON]))

    def _keeper(self, asked_at: float) -> LeaseKeeper:
        ttl = self._fleet.ttl
        return LeaseKeeper(self._fleet.api, self._claim, ttl, good_until=asked_at + ttl)

    def _item(self) -> WorkItem:
        return self._fleet.patiently(lambda: self._items.get(self.record.work_item))

    def _tell(self, words: str) -> None:
        self._fleet.tell(f"{self._claim['task_id']}: {words}")

    @property
    def _lease(self) -> tuple[int, int]:
        return self._claim["work_item"], self._claim["fence"]


def _commit_message(contract: Contract) -> str:
    subject = f"{contract.task_id}: {contract.intent.splitlines()[0]}"
    is_whole = len(subject) <= 72 and "\n" not in contract.intent
    return f"{subject}\n" if is_whole else f"{subject[:72].rstrip()}\n\n{contract.intent}\n"
