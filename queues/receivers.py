"""What the queues do when work items or the registry change."""

from functools import partial

from django.db import transaction
from django.db.models import Q
from django.db.models.signals import post_save
from django.dispatch import receiver

from accounts.actors import Actor
from accounts.errors import Conflict
from queues.engine.findings import Finding
from queues.landing import backoff, scheduling, transitions
from queues.models import Entry, Queue, Reservation, queue_for
from queues.models.reservations import LIVE_RESERVATIONS
from queues.services import reservations
from queues.states import State
from registry import signals as registry_signals
from registry.models import Repository, Target
from workitems import signals as work_signals


@receiver(post_save, sender=Target)
def give_it_a_queue(instance: Target, **_signal: object) -> None:
    queue_for(instance)


@receiver(work_signals.items_changing)
def lock_queues_of_repository(repository_id: int, **_signal: object) -> None:
    for target in Target.objects.filter(repository=repository_id).order_by("pk"):
        scheduling.lock(queue_for(target).pk)


@receiver(work_signals.item_withdrawn)
def withdraw_entry(actor: Actor, item_id: int, is_revised: bool, **_signal: object) -> None:
    for entry in Entry.objects.live().filter(work_item=item_id):
        if entry.state == State.LANDING:
            message = f"{entry} is being pushed, so it is too late for that."
            raise Conflict(message, f"Run `factoryops status {entry.pk}`.", code="already_landing")
        state = State.SUPERSEDED if is_revised else State.CANCELLED
        why = "Its contract has a new revision." if is_revised else "Its work item is cancelled."
        with scheduling.changing(entry.queue_id):
            reason = Finding(state.value, why, f"Run `factoryops work show {item_id}`.")
            transitions.end(entry, state, reason, actor, tells_item=False)


@receiver(registry_signals.forge_disconnected)
def cancel_pull_requests(actor: Actor, repository: Repository, **_signal: object) -> None:
    needs_forge = Q(forge_state__pull__isnull=False) | Q(forge_state__wait__isnull=False)
    for queue_id in Queue.objects.filter(target__repository=repository).values_list("pk"):
        with scheduling.changing(*queue_id) as queue:
            for entry in queue.entries.live().filter(needs_forge):
                if entry.state == State.LANDING:
                    raise Conflict(f"{entry} is landing.", "Try again.", code="already_landing")
                why = Finding("cancelled", "The forge was disconnected.")
                transitions.end(entry, State.CANCELLED, why, actor)


@receiver(registry_signals.secret_set)
def judge_afresh(actor: Actor, repository: Repository, name: str, **_signal: object) -> None:
    for target in repository.targets.order_by("pk"):
        with scheduling.changing(queue_for(target).pk) as queue:
            for entry in queue.entries.live().exclude(state=State.LANDING).order_by("pk"):
                backoff.clear(entry.claim)
                transitions.requeue(entry, f"The secret {name} was set.", actor)


@receiver(registry_signals.account_retiring)
def lock_queues_of_account(account_id: int, **_signal: object) -> None:
    for queue_id in _queues_used_by(account_id):
        scheduling.lock(queue_id)


@receiver(registry_signals.account_retired)
def take_back(actor: Actor, account_id: int, why: str, **_signal: object) -> None:
    for queue_id in _queues_used_by(account_id):
        end_all = partial(_take_back, queue_id, actor, account_id, why)
        if scheduling.try_lock(queue_id):
            end_all()
        else:
            # They came to this queue just now. To wait for it here could be a deadlock.
            transaction.on_commit(end_all, robust=True)


def _queues_used_by(account_id: int) -> list[int]:
    entries = Entry.objects.live().filter(submitter=account_id)
    reserved = Reservation.objects.filter(holder=account_id, state__in=LIVE_RESERVATIONS)
    used = Q(pk__in=entries.values("queue")) | Q(pk__in=reserved.values("queue"))
    # The order in which a repository's queues are locked everywhere else.
    return list(Queue.objects.filter(used).order_by("target").values_list("pk", flat=True))


def _take_back(queue_id: int, actor: Actor, account_id: int, why: str) -> None:
    """A push that has begun goes on. If it fails, the rot sweep finds the entry."""
    with scheduling.changing(queue_id) as queue:
        own = queue.entries.live().filter(submitter=account_id).exclude(state=State.LANDING)
        for entry in own.order_by("pk"):
            hint = f"A dispatcher takes it over with `factoryops retry {entry.pk}`."
            transitions.end(entry, State.CANCELLED, Finding("cancelled", why, hint), actor)
        reservations.release_all(actor, queue, why, holder=account_id)
