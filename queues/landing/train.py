"""Plan the train: entries whose proofs have passed, put on each other to be verified in batches.

An entry stands on every earlier one that it could break or be broken by. A verification belongs to
the last entry of its batch, and holds for as long as the same candidates are beneath that entry.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from queues.landing.snapshots import (
    Batch,
    BatchChoice,
    Decision,
    EntrySnapshot,
    QueueSnapshot,
    VerificationSnapshot,
)
from queues.states import State, Step


def plan_train(
    entries: Sequence[EntrySnapshot], decisions: Mapping[int, Decision], queue: QueueSnapshot
) -> dict[int, Decision]:
    """Complete the lanes' decisions, for the entries that are in the train."""
    staying = (e for e in entries if not (decisions[e.id].wait or decisions[e.id].requeue))
    train = _Train(queue, decisions, list(_returning(entries, decisions)))
    for entry in sorted((e for e in staying if e.train_place is not None), key=_rank):
        train.add(entry)
    train.offer_batches()
    train.offer_verdicts()
    return train.decisions


def _rank(entry: EntrySnapshot) -> tuple[int, int]:
    if entry.state is State.LANDING:
        return 0, entry.train_place or 0
    return 1 if entry.is_emergency else 2 if entry.is_revert else 3, entry.train_place or 0


def _returning(
    entries: Sequence[EntrySnapshot], decisions: Mapping[int, Decision]
) -> Iterator[EntrySnapshot]:
    """Those that are being staged again, one on the other, as after a culprit has left."""
    moving: set[tuple[str, str]] = set()
    for entry in entries:
        decision = decisions[entry.id]
        is_unstaged = entry.candidate is None or decision.requeue
        if entry.returns_soon and is_unstaged and not (decision.wait or entry.has_failed):
            is_staging = entry.state is State.STAGING and entry.is_claimed and not decision.requeue
            if is_staging or decision.step is Step.STAGE or moving.intersection(entry.lane_keys):
                moving.update(entry.lane_keys)
                yield entry


class _Train:
    def __init__(
        self,
        queue: QueueSnapshot,
        decisions: Mapping[int, Decision],
        returning: Sequence[EntrySnapshot],
    ) -> None:
        self.decisions: dict[int, Decision] = {}
        self._queue, self._by_lanes, self._returning = queue, decisions, returning
        # In order, and without those that the rest have gone round.
        self._entries: dict[int, EntrySnapshot] = {}
        self._last: dict[tuple[str, str], int] = {}
        self._beneath: dict[int, list[int]] = {}
        # The verifications that still hold, by the entry that has each.
        self._runs: dict[int, VerificationSnapshot] = {}
        # The entries for which one answers that has not failed, and one that has passed.
        self._covered: set[int] = set()
        self._passed: set[int] = set()
        # By entry: the narrowest failed verification that has it in its batch.
        self._failure_over: dict[int, VerificationSnapshot] = {}
        self._awaiting_verdict: list[EntrySnapshot] = []

    def add(self, entry: EntrySnapshot) -> None:
        if entry.awaits_verdict:
            self._awaiting_verdict.append(entry)
            return
        ahead = {self._last[key] for key in self._keys(entry) if key in self._last}
        below = ahead.union(*(self._beneath[other] for other in ahead))
        self._beneath[entry.id] = beneath = [other for other in self._entries if other in below]
        self._decide(entry, beneath=tuple(beneath))
        run = entry.verification
        holds = run is not None and self._holds(entry, run)
        if entry.has_failed:
            self._decide(entry, requeue=not holds)
            return
        self._entries[entry.id] = entry
        self._last |= dict.fromkeys(self._keys(entry), entry.id)
        if run and holds:
            self._note(entry, run)
        elif run:
            self._decide(entry, drops_verification=True)

    def offer_batches(self) -> None:
        at_work = [key for key in self._runs if self._is_running(key)]
        slots = self._queue.check_slots
        free = None if slots is None else max(slots - len(at_work), 0)
        batches = list(self._possible_batches())
        for first in (batch.entries[0] for batch in batches if len(batch.entries) == 1):
            entry, own = self._entries[first], [each for each in batches if first in each.entries]
            if free == 0 and not entry.is_urgent:
                continue
            ready = len({key for batch in own for key in batch.entries})
            if failed := self._failure_over.get(first):
                # A result may make a run that began after it pointless, so they go in rounds.
                if not self._is_mid_round(failed):
                    choice = BatchChoice(own, ready + 1, failed.id, free)
                    self._decide(entry, step=Step.VERIFY, choice=choice)
                continue
            returning = 0 if entry.is_urgent else len(self._related(entry, self._returning))
            if not returning or ready >= self._queue.batch:
                own = [batch for batch in own if len(batch.entries) <= self._queue.batch]
                choice = BatchChoice(own, ready + returning, None, free)
                self._decide(entry, step=Step.VERIFY, choice=choice)

    def offer_verdicts(self) -> None:
        for entry in self._awaiting_verdict:
            is_free = not (entry.is_claimed or entry.is_backing_off(self._queue.now))
            is_due = is_free and not self._expects_a_pass(entry)
            self._decide(entry, step=Step.VERIFY if is_due else None)

    def _decide(self, entry: EntrySnapshot, **fields: object) -> None:
        so_far = self.decisions.get(entry.id) or self._by_lanes[entry.id]
        self.decisions[entry.id] = replace(so_far, **fields)  # type: ignore[arg-type]

    def _keys(self, entry: EntrySnapshot) -> list[tuple[str, str]]:
        if self._queue.is_carrying:
            return entry.lane_keys
        # What the forge has checked is one commit, so checks know no scopes.
        scopes = entry.scopes if self._queue.check_slots is None else ()
        return [*entry.lane_keys, *(("scope", name) for name in scopes or [""])]

    def _related(
        self, entry: EntrySnapshot, others: Iterable[EntrySnapshot]
    ) -> list[EntrySnapshot]:
        keys = set(self._keys(entry))
        return [other for other in others if keys.intersection(self._keys(other))]

    def _holds(self, entry: EntrySnapshot, run: VerificationSnapshot) -> bool:
        if entry.state is State.LANDING:
            return True
        beneath = self._beneath[entry.id]
        if {*run.stands_on} != {self._entries[other].candidate for other in beneath}:
            return False
        has_result = run.has_failed or entry.verified_at is not None
        is_running = entry.is_claimed or entry.is_at_forge
        return has_result or (is_running and not self._has_failure(beneath))

    def _note(self, entry: EntrySnapshot, run: VerificationSnapshot) -> None:
        self._runs[entry.id], beneath = run, self._beneath[entry.id]
        if run.has_failed:
            self._failure_over = dict.fromkeys(run.batch, run) | self._failure_over
            are_cleared = self._passed.issuperset(key for key in run.batch if key in beneath)
            self._decide(entry, is_suspect=are_cleared and not self._has_failure(beneath))
            return
        self._covered.update(run.batch)
        if entry.verified_at is None:
            return
        self._passed.update(run.batch)
        if entry.lands_with or entry.is_claimed or entry.is_backing_off(self._queue.now):
            return
        if entry.state is State.LANDING or all(self._lands_under(key, run) for key in beneath):
            self._decide(entry, step=Step.LAND)

    def _lands_under(self, key: int, run: VerificationSnapshot) -> bool:
        is_free = not (key in self._runs or self._entries[key].is_backing_off(self._queue.now))
        return is_free and key in run.batch

    def _is_running(self, key: int) -> bool:
        return not self._runs[key].has_failed and self._entries[key].verified_at is None

    def _has_failure(self, keys: Iterable[int]) -> bool:
        return any(key in self._runs and self._runs[key].has_failed for key in keys)

    def _is_mid_round(self, failed: VerificationSnapshot) -> bool:
        running = (self._runs[k] for k in failed.batch if k in self._runs and self._is_running(k))
        passed_at = self._queue.passed_at
        return passed_at is not None and any(run.started_at < passed_at for run in running)

    def _possible_batches(self) -> Iterator[Batch]:
        """For each entry that could be verified now, all beneath it for which nothing answers."""
        # Nothing can be verified on top of these.
        blocking: set[int] = set()
        for key, top in self._entries.items():
            beneath = self._beneath[key]
            open_ = [other for other in beneath if other not in self._covered]
            if key in self._covered or key in self._runs:
                is_batch = False
                is_blocking = bool(open_) or self._has_failure([key])
            else:
                fits = all(self._fits(self._entries[other], top) for other in (*open_, key))
                is_batch = fits and blocking.isdisjoint(beneath)
                is_blocking = not is_batch
            if is_blocking or top.changes_rules:
                blocking.add(key)
            if is_batch and not (top.changes_rules and beneath):
                order = [*(other for other in beneath if other in self._covered), *open_]
                candidates = (self._entries[other].candidate or 0 for other in order)
                yield Batch((*open_, key), tuple(candidates))

    def _fits(self, entry: EntrySnapshot, top: EntrySnapshot) -> bool:
        return (
            not entry.is_backing_off(self._queue.now)
            and entry.is_urgent == top.is_urgent
            and self._failure_over.get(entry.id) is self._failure_over.get(top.id)
        )

    def _expects_a_pass(self, entry: EntrySnapshot) -> bool:
        """A pass without it shows that the machine is sound, which saves a run on the target."""
        since = entry.verification.suspected_at if entry.verification else None
        sound_at = self._queue.sound_at
        if since is None or sound_at is None or sound_at > since:
            return False
        others = self._related(entry, [*self._entries.values(), *self._returning])
        is_only_failure = len(self._awaiting_verdict) == 1 and not self._has_failure(self._runs)
        return is_only_failure and any(other.id not in self._passed for other in others)
