"""How far FactoryOps is let into a repository: only to watch, to land, or no longer at all."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Conflict, NotAllowed, TryLater
from accounts.models import Role
from queues.engine.findings import Finding, printable
from queues.engine.sandbox.workspace import remove_folder
from queues.landing import scheduling, transitions
from queues.models import Entry, Queue, queue_for
from queues.services import repairs, reservations
from queues.states import State
from registry.connections import link_of, mirror_folders, mirror_of
from registry.models import ForgeLink, OwnerSource, Repository
from registry.ownership import codeowners_export
from registry.ownership.changes import locked
from registry.ownership.codeowners_import import end_area
from registry.ownership.directory import Directory
from registry.remotes.forges.types import OWN_STATUS
from registry.remotes.git import GitError
from registry.remotes.mirror import RemoteUnavailable
from registry.selectors import find_repository
from workitems.models import FINISHED
from workitems.services import dispatching


@dataclass(frozen=True)
class Removal:
    name: str
    deleted_refs: list[str]
    to_undo: list[str]


@transaction.atomic
def set_shadow(actor: Actor, repository: Repository, *, shadow: bool) -> None:
    actor.require(Role.ADMIN, to="change the mode", repository=repository.name)
    queues = _locked_queues(repository)
    if queues[0].target.repository.is_shadow == shadow:
        return
    if entry := Entry.objects.live().filter(queue__in=queues).first():
        hint = "Wait until the queue is empty, or cancel what is in it."
        raise Conflict(f"{entry} was submitted in the other mode.", hint, code="not_ended")
    Repository.objects.filter(pk=repository.pk).update(is_shadow=shadow)
    details = audit.change("shadow", not shadow, shadow)
    audit.record(
        actor, "repository.mode_changed", repository.subject, repository=repository.name, **details
    )


def remove(actor: Actor, name: str, *, reason: str = "", force: bool = False) -> Removal:
    """It can be run again if the remote fails half way. The audit trail stays."""
    actor.require(Role.ADMIN, to="remove repositories", repository=name)
    if actor.repositories:
        raise NotAllowed("A token limited to some repositories cannot remove one.")
    repository = Repository.objects.filter(name=name).first() or find_repository(actor, name)
    queues, to_undo = _close(actor, repository, reason), list(_to_undo(repository))
    try:
        deleted = [] if repository.is_shadow else _delete_refs(repository, queues)
    except (RemoteUnavailable, GitError) as error:
        message = f"FactoryOps's refs could not be deleted: {printable(str(error))}"
        if not force:
            hint = "Its entries have ended. Run this again, or add `--force` to leave the refs."
            raise TryLater(message, hint) from None
        deleted = []
        to_undo.append("Delete any refs under refs/factoryops/, and branches under factoryops/.")
    with transaction.atomic():
        ForgeLink.objects.filter(repository=repository).delete()
        repository.secrets.all().delete()
        Repository.objects.filter(pk=repository.pk).update(encrypted_credential="")
        audit.record(
            actor, "repository.forgotten", repository.subject, repository=name, refs=deleted
        )
    for folder in mirror_folders(name):
        remove_folder(folder)
    return Removal(name, deleted, to_undo)


@transaction.atomic
def _close(actor: Actor, repository: Repository, reason: str) -> list[Queue]:
    queues, why = _locked_queues(repository), f"{repository} was removed. {reason}".strip()
    live = Entry.objects.live().filter(queue__in=queues).order_by("pk")
    if landing := live.filter(state=State.LANDING).first():
        raise Conflict(f"{landing} is being pushed.", "Try again.", code="already_landing")
    with locked(actor) as changes:
        directory = Directory(repository)
        for area in directory.areas:
            end_area(changes, directory, area)
        # So that its file is read again, should it come back.
        OwnerSource.objects.filter(repository=repository).update(digest="")
    for entry in live:
        transitions.end(entry, State.CANCELLED, Finding("cancelled", why), actor)
    for item_id in repository.work_items.exclude(state__in=FINISHED).values_list("pk", flat=True):
        dispatching.cancel(actor, item_id, why)
    for queue in queues:
        reservations.release_all(actor, queue, why)
        queue.pauses.all().delete()
    Queue.objects.filter(target__repository=repository).update(check_due_at=None, window=None)
    if Repository.objects.present().filter(pk=repository.pk).update(removed_at=Now()):
        details = {"repository": repository.name, "reason": reason}
        audit.record(actor, "repository.removed", repository.subject, **details)
    return queues


def _locked_queues(repository: Repository) -> list[Queue]:
    return [scheduling.lock(queue_for(target).pk) for target in repository.targets.order_by("pk")]


def _delete_refs(repository: Repository, queues: list[Queue]) -> list[str]:
    """Another installation may have refs on the same remote, under other keys."""
    mirror = mirror_of(repository)
    prefixes = tuple(p for q in queues for p in (q.ref_prefix, f"refs/heads/{q.staging_prefix}"))
    is_ours = Q(branch__in=(codeowners_export.BRANCH, repairs.BRANCH)) | Q(reverts__isnull=False)
    proposed = Entry.objects.filter(is_ours, queue__in=queues)
    pushed = {(f"refs/heads/{entry.branch}", entry.head_sha) for entry in proposed}
    listed = mirror.list_refs("refs/heads/factoryops/*", "refs/factoryops/*")
    own = {
        ref: sha for ref, sha in listed.items() if ref.startswith(prefixes) or (ref, sha) in pushed
    }
    if own:
        mirror.push({ref: (sha, "") for ref, sha in own.items()})
    return sorted(own)


def _to_undo(repository: Repository) -> Iterator[str]:
    if link := link_of(repository):
        yield f"Take {link.login} off each branch rule's bypass, push and merge lists."
        yield f"Take the status `{OWN_STATUS}` out of the required checks, if it is there."
        yield f"Delete the webhook to {link.webhook_path}, and the label `{link.label}`."
        yield "Take `factoryops/staging/**` out of your workflows' triggers."
        yield "Uninstall the App." if link.app_id else f"Revoke the token of {link.login}."
    else:
        yield "Take away the right to the remote that FactoryOps was given."
    if names := sorted(repository.secrets.values_list("name", flat=True)):
        yield f"Revoke the tokens that were stored as {', '.join(names)}."
    yield "Keep .factoryops.toml if you still run `factoryops check`, and otherwise delete it."
