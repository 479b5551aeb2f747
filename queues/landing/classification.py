"""What follows from the paths that an entry changes: its lanes, and the approvals that it needs."""

from collections.abc import Collection
from dataclasses import dataclass

from queues.engine.change import Change
from queues.engine.pipeline.layout import Layout
from queues.landing.approvals.facts import ReviewFacts, gather
from queues.landing.approvals.judging import Judge
from queues.landing.approvals.requirements import protected_among
from queues.models import Entry


@dataclass(frozen=True)
class Classification:
    layout: Layout
    paths: list[str]
    # What the merge changes beyond those, by following renames.
    further: Collection[str]
    facts: ReviewFacts

    @classmethod
    def of(
        cls, entry: Entry, change: Change, layout: Layout, further: Collection[str] = ()
    ) -> "Classification":
        all_further = [*further, *ReviewFacts.of(entry).further_paths]
        return cls(layout, change.paths, further, gather(entry.queue, change, layout, all_further))

    def is_as_recorded(self, entry: Entry) -> bool:
        """Never where approvals are asked for, since the owners may have changed."""
        return (
            not any(self.facts.as_dict().values())
            and not (entry.approvals or entry.forge_reviews)
            and not (entry.protected_paths or self._protected(entry))
            and (self.paths, *self._lanes_and_scopes()) == (entry.paths, entry.lanes, entry.scopes)
            and self.layout.concerned(self.paths) == entry.namespaces
        )

    def record(self, entry: Entry) -> bool:
        """With the queue locked. Returns whether the entry's lanes have changed."""
        before = entry.lanes, entry.scopes
        entry.paths, entry.namespaces = self.paths, self.layout.concerned(self.paths)
        entry.lanes, entry.scopes = self._lanes_and_scopes()
        entry.protected_paths = sorted({*entry.protected_paths, *self._protected(entry)})
        entry.review_facts = self.facts.as_dict()
        entry.save()
        Judge(entry.queue).refresh(entry)
        return (entry.lanes, entry.scopes) != before

    def _lanes_and_scopes(self) -> tuple[list[str], list[str]]:
        reached = [*self.paths, *self.facts.further_paths]
        return self.layout.lanes(self.paths), self.layout.lane_scopes(reached)

    def _protected(self, entry: Entry) -> list[str]:
        return protected_among(entry.queue, [*self.paths, *self.further], self.layout, self.facts)
