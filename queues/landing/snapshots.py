"""What the planner is told of a queue and its entries, and what it answers."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import ceil

from queues.states import State, Step


@dataclass(frozen=True)
class VerificationSnapshot:
    id: int
    # The entries that it answers for. The last is the one that has it.
    batch: Sequence[int]
    # The candidates beneath that entry's which have yet to land.
    stands_on: Sequence[int]
    started_at: datetime
    is_assembled: bool = True
    has_failed: bool = False
    # When a verification first failed here with this entry in its batch.
    suspected_at: datetime | None = None


@dataclass(frozen=True)
class EntrySnapshot:
    id: int
    state: State
    branch: str
    lanes: Collection[str]
    submitted_at: datetime
    priority: int = 0
    scopes: Collection[str] = ()
    borrowed_lanes: Collection[str] = ()
    # When it was first staged.
    placed_at: datetime | None = None
    is_claimed: bool = False
    # When the workers were last told that a step is due.
    enqueued_at: datetime | None = None
    not_before: datetime | None = None
    candidate: int | None = None
    # The candidate that its work stands on, until that has landed.
    stacked_on: int | None = None
    # The last commit of the target onto which its candidate was found to carry.
    fits_tip: str = ""
    # Its proofs have passed, and it has the train ahead of it.
    is_proven: bool = False
    train_place: int | None = None
    # It has had to leave the train, and only git stands between it and its return.
    returns_soon: bool = False
    verification: VerificationSnapshot | None = None
    verified_at: datetime | None = None
    lands_with: int | None = None
    # Whose fault that is stays open until all that is beneath it has landed.
    has_failed: bool = False
    # It changes the rules, which those behind it must read from the target.
    changes_rules: bool = False
    needs_approval: bool = False
    # By someone else's hold on one of its namespaces.
    is_held: bool = False
    # The target's commit that was found to be broken.
    broken_tip: str = ""
    # It has met too many errors of ours, and waits for someone to have it tried again.
    is_given_up: bool = False
    # How often a carry was refused.
    overtaken: int = 0
    # Needed only of those that are overtaken or proven, and only while any is overtaken.
    paths: Set[str] = frozenset()
    # The code under which the forge's rules have it wait.
    forge_wait: str = ""
    # The rest of its verification is the forge's, and needs no worker.
    is_at_forge: bool = False
    # It goes first, whatever is paused or held.
    is_emergency: bool = False
    # It goes first, but for emergencies.
    is_revert: bool = False
    is_fetched: bool = True

    @property
    def is_urgent(self) -> bool:
        return self.is_emergency or self.is_revert

    @property
    def awaits_verdict(self) -> bool:
        """It has failed on what is now the target, so nothing else in the queue bears on it."""
        run = self.verification
        return self.has_failed and run is not None and run.has_failed and not run.stands_on

    @cached_property
    def lane_keys(self) -> list[tuple[str, str]]:
        """Two commits of one branch keep their order. Scopes divide the lane `general`."""
        names = {*self.lanes, *self.borrowed_lanes}
        divided = self.scopes if "general" in names else ()
        lanes = names - {"general"} if divided else names
        return [
            ("branch", self.branch),
            *(("lane", name) for name in lanes),
            *(("general", scope) for scope in divided),
        ]

    def is_backing_off(self, now: datetime) -> bool:
        return self.not_before is not None and self.not_before > now


@dataclass(frozen=True)
class QueueSnapshot:
    tip: str
    now: datetime
    paused_lanes: Collection[str] = ()
    window: int = 1
    is_remote_down: bool = False
    batch: int = 1
    # Each lane has a train of its own.
    is_carrying: bool = False
    # How many verifications the forge may have at once. None without checks.
    check_slots: int | None = None
    # When a verification last passed, and when the latest began that has.
    passed_at: datetime | None = None
    sound_at: datetime | None = None


@dataclass(frozen=True)
class Batch:
    entries: tuple[int, ...]
    # The candidates to put on the target first, in order.
    stands_on: tuple[int, ...]


@dataclass(frozen=True)
class BatchChoice:
    """The batches that could be verified now. Which one depends on the slots that are free."""

    batches: Sequence[Batch]
    # How many entries there are to share out.
    ready: int
    # The failed verification whose culprit is sought.
    bisects: int | None = None
    free_check_slots: int | None = None

    def take(self, free_slots: int) -> Batch:
        # A failed batch's last part needs no run: if the others pass, it holds the culprit.
        parts = (self.free_check_slots or max(free_slots, 1)) + (self.bisects is not None)
        fitting = (each for each in self.batches if len(each.entries) <= ceil(self.ready / parts))
        return max(fitting, key=lambda batch: len(batch.entries))


@dataclass(frozen=True)
class Decision:
    entry: int
    # The code under which it waits.
    wait: str | None = None
    # Whether it goes back to `queued`, dropping any candidate.
    requeue: bool = False
    step: Step | None = None
    # 1 is the head of its lanes.
    position: int | None = None
    # The candidate on which it is to be staged. None is the target.
    stacked_on: int | None = None
    # Its failure has turned out to be its own.
    reject: bool = False
    joins_train: bool = False
    # The entries of the train that land before it or with it, in order.
    beneath: tuple[int, ...] = ()
    # With the step `verify`, in the train: the batches that begin with it.
    choice: BatchChoice | None = None
    # Its verification says nothing any more, or has lost its worker.
    drops_verification: bool = False
    # The failure of its batch has been narrowed down to it.
    is_suspect: bool = False
