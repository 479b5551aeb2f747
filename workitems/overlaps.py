"""The leased items and live entries whose paths overlap an item's.

This is only advice, and holds no item back. Two claims at the same instant may not see each other.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from django.db.models.functions import Now

from registry.queue_backend import queue_backend
from workitems.footprints import Footprint
from workitems.models import FINISHED, ItemState, Lease, WorkItem

_MOST_OVERLAPS = 20
_MOST_PATHS_NAMED = 10

Overlap = dict[str, Any]


@dataclass(frozen=True)
class _Work:
    footprint: Footprint
    holder: str
    work_item: int | None
    task_id: str | None
    entry: int | None = None
    branch: str | None = None

    def as_overlap(self, paths: Sequence[str]) -> Overlap:
        names = ("work_item", "task_id", "entry", "branch", "holder")
        # A path need not be valid text.
        texts = [os.fsencode(path).decode(errors="replace") for path in paths[:_MOST_PATHS_NAMED]]
        return {name: getattr(self, name) for name in names} | {"paths": texts}


class LiveWork:
    """What is under way in a repository. It is read once, when a comparison first needs it."""

    def __init__(self, repository_id: int) -> None:
        self._repository_id = repository_id

    def is_clear_of(self, allowed: Sequence[str] | None, forbidden: Sequence[str] | None) -> bool:
        return not (allowed and any(self._meeting(Footprint.of_scope(allowed, forbidden or ()))))

    def overlapping(self, item_id: int, contract: Mapping[str, Any]) -> list[Overlap]:
        """For an item that has no live entry."""
        allowed, forbidden = (
            (contract.get(scope) or {}).get("paths") or ()
            for scope in ("allowed_change_scope", "forbidden_change_scope")
        )
        return self._named(item_id, Footprint.of_scope(allowed, forbidden)) if allowed else []

    def overlapping_its_entry(self, item_id: int) -> list[Overlap]:
        own = (work.footprint for work in self._all if work.work_item == item_id)
        return self._named(item_id, next(own, Footprint(())))

    def _named(self, item_id: int, footprint: Footprint) -> list[Overlap]:
        others = (found for found in self._meeting(footprint) if found["work_item"] != item_id)
        return list(islice(others, _MOST_OVERLAPS))

    def _meeting(self, footprint: Footprint) -> Iterator[Overlap]:
        for work in self._all:
            if paths := footprint.shared_with(work.footprint):
                yield work.as_overlap(paths)

    @cached_property
    def _all(self) -> list[_Work]:
        leases = Lease.objects.filter(
            ended_at=None, expires_at__gt=Now(), item__repository=self._repository_id
        )
        rows = leases.order_by("item").values_list(
            *(
                "item__contract__allowed_change_scope__paths",
                "item__contract__forbidden_change_scope__paths",
            ),
            *("holder__username", "item", "item__task_id"),
        )
        leased = [
            _Work(Footprint.of_scope(allowed, forbidden or ()), holder, item, task_id)
            for allowed, forbidden, holder, item, task_id in rows
            if allowed
        ]
        submitted = [
            _Work(
                Footprint.of_paths(c.paths), c.submitter, c.work_item, c.task_id, c.entry, c.branch
            )
            for c in queue_backend().live_changes(self._repository_id)
        ]
        return leased + submitted


def overlaps_of(item: WorkItem) -> list[Overlap]:
    live = LiveWork(item.repository_id)
    if item.state == ItemState.SUBMITTED:
        return live.overlapping_its_entry(item.pk)
    return [] if item.state in FINISHED else live.overlapping(item.pk, item.contract)
