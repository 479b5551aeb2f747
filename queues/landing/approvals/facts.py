"""What git and the layout say of a change, kept so that approvals can be judged with neither."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from django.db.models import QuerySet

from accounts.queries import compiled_once
from queues.engine.change import Change
from queues.engine.findings import printable
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.removed_tests import RemovedTests
from queues.models import Entry, Queue
from registry.remotes import history


@dataclass(frozen=True)
class ReviewFacts:
    author_emails: Sequence[str] = ()
    # The accounts that have submitted any of its commits.
    submitters: Sequence[int] = ()
    # By namespace, those of its paths that it touches.
    namespace_paths: dict[str, list[str]] = field(default_factory=dict)
    # What the merge changes by following renames on the target.
    further_paths: Sequence[str] = ()
    # The files whose tests it deletes or skips, where the config wants that approved.
    removed_tests: Sequence[str] = ()

    @classmethod
    def of(cls, entry: Entry) -> "ReviewFacts":
        return cls(**entry.review_facts)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def gather(
    queue: Queue, change: Change, layout: Layout, further: Sequence[str] = ()
) -> ReviewFacts:
    guards_tests = layout.config.queue.removed_tests == "approve"
    removed = list(map(printable, RemovedTests.by(change).paths)) if guards_tests else []
    if not asks_for_approvals(queue):
        return ReviewFacts(removed_tests=removed)
    span = [change.head.revision, "--not", *change.merge_bases]
    own = change.git.text("rev-list", *span).split()
    earlier = Entry.objects.filter(
        queue__target__repository=queue.target.repository_id, is_from_forge=False
    )
    addresses = history.addresses(change.git, change.onto.revision, *span)
    return ReviewFacts(
        author_emails=sorted(map(printable, addresses)),
        submitters=sorted({*earlier.filter(head_sha__in=own).values_list("submitter", flat=True)}),
        namespace_paths={
            namespace.name: [
                printable(path) for path in change.paths if namespace.is_touched_by([path])
            ]
            for namespace in layout.touched(change.paths)
        },
        further_paths=sorted(set(map(printable, further))),
        removed_tests=removed,
    )


def asks_for_approvals(queue: Queue) -> bool:
    return any(_approval_policy(queue.pk))


@compiled_once
def _approval_policy(queue_id: int) -> QuerySet[Queue, Any]:
    return Queue.objects.filter(pk=queue_id).values_list("approval_policy", flat=True)
