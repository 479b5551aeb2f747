"""The queue's answers to the registry and to work items. The settings name these classes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models.functions import Now
from django.urls import reverse

from accounts.actors import Actor
from queues import examinations
from queues.engine.contract.assessing import assess
from queues.landing import tracking
from queues.landing.layouts import TargetLayout
from queues.models import Approval, Entry, Reservation, queue_for
from queues.models.reservations import LIVE_RESERVATIONS
from queues.pulls.gate import PullRequestGate
from queues.services import submissions
from queues.states import State
from registry.models import Repository, Target
from registry.queue_backend import Contribution, Holding, LiveChange, TargetSnapshot
from registry.remotes.tree import Tree
from registry.selectors import find_target
from workitems.services import retiring


class Assessor:
    def assess(self, repository: Repository, document: Mapping[str, Any]) -> list[dict[str, str]]:
        with tracking.remote_of(queue := queue_for(find_target(repository, None))) as mirror:
            tip = tracking.refresh(queue, mirror)
            config = TargetLayout.at(mirror.git, tip).layout.config
            return [
                verdict.as_dict() for verdict in assess(document, config, Tree(mirror.git, tip))
            ]


class Backend:
    def read_target(self, repository: Repository) -> TargetSnapshot:
        with tracking.remote_of(queue := queue_for(find_target(repository, None))) as mirror:
            tip = tracking.refresh(queue, mirror)
            layout = TargetLayout.at(mirror.git, tip).layout

        def namespaces_of(paths: Sequence[str]) -> list[str]:
            return [namespace.name for namespace in layout.touched(paths)]

        return TargetSnapshot(mirror, tip, namespaces_of, layout.config.approvals)

    def set_up(self, actor: Actor, target: Target) -> str:
        queue = examinations.ask_for(actor, queue_for(target))
        return reverse("admin:queues_queue_setup", args=[queue.pk])

    def contributions(self, repository: Repository, since: datetime) -> list[Contribution]:
        given = Approval.objects.filter(
            entry__queue__target__repository=repository, created_at__gte=since
        )
        approvals = list(given.values_list("entry", "created_at", "approver"))
        entries = Entry.objects.filter(queue__target__repository=repository)
        wanted = entries.filter(state=State.LANDED, outcome__ended_at__gte=since)
        wanted |= entries.filter(pk__in=[entry for entry, _at, _approver in approvals])
        columns = (
            "state",
            "outcome__ended_at",
            "submitter",
            "changed_paths",
            "work_item__semantic_owner",
        )
        by_id = wanted.select_related("work_item", "outcome").only(*columns).in_bulk()

        def contribution(
            entry: Entry, at: datetime, account: int, *, is_change: bool
        ) -> Contribution:
            semantic_owner = entry.work_item.semantic_owner if entry.work_item else ""
            return Contribution(at, account, entry.paths, semantic_owner, is_change)

        return [
            *(
                contribution(by_id[pk], at, approver, is_change=False)
                for pk, at, approver in approvals
            ),
            *(
                contribution(entry, entry.ended_at, entry.submitter_id, is_change=True)
                for entry in by_id.values()
                if entry.state == State.LANDED and entry.ended_at
            ),
        ]

    def prepare_submission(
        self, actor: Actor, repository: Repository, branch: str, reason: str
    ) -> Callable[[], int]:
        pinned = submissions.pin(
            actor, PullRequestGate(), repository=repository.name, branch=branch, reason=reason
        )
        return lambda: submissions.submit(actor, pinned)[0].pk

    def live_changes(self, repository_id: int) -> list[LiveChange]:
        entries = Entry.objects.live().filter(queue__target__repository=repository_id)
        columns = ("pk", "branch", "submitter__username", "work_item", "work_item__task_id")
        return [
            LiveChange(*row[1:], paths=Entry(changed_paths=row[0]).paths)  # type: ignore[misc]
            for row in entries.order_by("pk").values_list("changed_paths", *columns)
        ]

    def held_by(self, accounts: Collection[int]) -> list[Holding]:
        where = "queue__target__repository"
        entries = Entry.objects.live().filter(submitter__in=accounts).select_related(where)
        reserved = Reservation.objects.filter(
            holder__in=accounts, state__in=LIVE_RESERVATIONS, expires_at__gt=Now()
        )
        return [
            *retiring.held_by(accounts),
            *(
                Holding(
                    e.submitter_id, e.queue.repository_name, e.subject, f"entry {e.pk}, {e.branch}"
                )
                for e in entries.order_by("pk")
            ),
            *(
                Holding(
                    r.holder_id, r.queue.repository_name, r.subject, f"a {r.type} in {r.namespace}"
                )
                for r in reserved.select_related(where).order_by("pk")
            ),
        ]
