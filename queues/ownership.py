"""The queue's side of the registry: the handlers that it registers."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from django.db.models import Q
from django.db.models.functions import Now

from accounts.actors import Actor
from accounts.errors import Conflict
from queues.engine.findings import Finding
from queues.landing import backoff, scheduling, tracking, transitions
from queues.landing.layouts import TargetLayout
from queues.models import Approval, Entry, Queue, Reservation, queue_for
from queues.pulls.gate import PullRequestGate
from queues.services import reservations as reservations
from queues.services import submissions
from queues.states import State
from registry.hooks import Deed, Holding, Survey
from registry.models import Repository, Target
from registry.selectors import find_target


class RegistryHandlers:
    def lock_all(self) -> None:
        for target in Target.objects.order_by("pk"):
            scheduling.lock(queue_for(target).pk)

    def survey(self, repository: Repository) -> Survey:
        with tracking.remote_of(queue := queue_for(find_target(repository, None))) as mirror:
            tip = tracking.refresh(queue, mirror)
            layout = TargetLayout.at(mirror.git, tip).layout

        def namespaces_of(paths: Sequence[str]) -> list[str]:
            return [namespace.name for namespace in layout.touched(paths)]

        return Survey(mirror, tip, namespaces_of, layout.config.approvals)

    def forget_forge(self, actor: Actor, repository: Repository) -> None:
        for queue_id in Queue.objects.filter(target__repository=repository).values_list("pk"):
            with scheduling.changing(*queue_id) as queue:
                for entry in queue.entries.live().filter(
                    Q(forge_state__pull__isnull=False) | Q(forge_state__wait__isnull=False)
                ):
                    if entry.state == State.LANDING:
                        raise Conflict(f"{entry} is landing.", "Try again.", code="already_landing")
                    why = Finding("cancelled", "The forge was disconnected.")
                    transitions.end(entry, State.CANCELLED, why, actor)

    def start_over(self, actor: Actor, repository: Repository, why: str) -> None:
        for target in repository.targets.order_by("pk"):
            with scheduling.changing(queue_for(target).pk) as queue:
                for entry in queue.entries.live().exclude(state=State.LANDING).order_by("pk"):
                    backoff.clear(entry.claim)
                    transitions.requeue(entry, why, actor)

    def deeds(self, repository: Repository, since: datetime) -> list[Deed]:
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

        def deed(entry: Entry, at: datetime, account: int, *, is_change: bool) -> Deed:
            semantic_owner = entry.work_item.semantic_owner if entry.work_item else ""
            return Deed(at, account, entry.paths, semantic_owner, is_change)

        return [
            *(deed(by_id[pk], at, approver, is_change=False) for pk, at, approver in approvals),
            *(
                deed(entry, entry.ended_at, entry.submitter_id, is_change=True)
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


class QueueHolder:
    def held_by(self, accounts: Collection[int]) -> list[Holding]:
        where = "queue__target__repository"
        entries = Entry.objects.live().filter(submitter__in=accounts).select_related(where)
        reserved = Reservation.objects.filter(
            holder__in=accounts, state=Reservation.State.ACTIVE, expires_at__gt=Now()
        )
        return [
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

    def take_back(self, actor: Actor, account: int, why: str) -> None:
        """A push that has begun goes on. If it fails, the rot sweep finds the entry."""
        entries = Entry.objects.live().filter(submitter=account).exclude(state=State.LANDING)
        for entry_id, queue_id in entries.order_by("pk").values_list("pk", "queue"):
            with scheduling.changing(queue_id) as queue:
                hint = f"A dispatcher takes it over with `factoryops retry {entry_id}`."
                entry = queue.entries.get(pk=entry_id)
                transitions.end(entry, State.CANCELLED, Finding("cancelled", why, hint), actor)
        reservations.take_back(actor, account, why)
