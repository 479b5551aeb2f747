"""Read work items."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet
from django.db.models.functions import Now

from accounts.actors import Actor
from accounts.errors import NotFound
from accounts.models import Role
from accounts.queries import compiled_once
from registry.models import Repository
from workitems.models import FINISHED, Intent, ItemState, Lease, WorkItem

# A lease's item, branch, last commit and earlier ones.
_Reported = tuple[int, str, str, list[str]]


def visible_items(actor: Actor) -> QuerySet[WorkItem]:
    return actor.visible(WorkItem.objects.select_related("repository"), "repository__name")


def with_live_rows(items: QuerySet[WorkItem]) -> QuerySet[WorkItem]:
    return items.select_related("kept_for").prefetch_related(
        Prefetch("leases", Lease.objects.filter(ended_at=None).select_related("holder")),
        Prefetch("intents", Intent.objects.filter(ended_at=None)),
    )


def find_item(actor: Actor, item_id: int, *, in_full: bool = False) -> WorkItem:
    items = visible_items(actor).filter(pk=item_id)
    if item := (with_live_rows(items) if in_full else items).first():
        return item
    raise no_such_item(item_id)


def no_such_item(item_id: int) -> NotFound:
    return NotFound(f"There is no work item {item_id}.", "Run `factoryops work list`.")


def prerequisites_of(item: WorkItem) -> list[dict[str, str]]:
    known = WorkItem.objects.filter(repository=item.repository_id, task_id__in=item.prerequisites)
    states = dict(known.values_list("task_id", "state"))
    return [
        {"task_id": task, "state": states.get(task, "unresolved")} for task in item.prerequisites
    ]


def binding_item(actor: Actor, repository: Repository, branch: str) -> WorkItem | None:
    """An item whose contract this submission may not leave out.

    Letting a lease go frees nobody: an agent stays bound until the item has ended.
    """
    bound = _bound_administrator if actor.has(Role.ADMIN) else _bound_agent
    return next((lease.item for lease in bound(repository.pk, actor.account.pk, branch)), None)


@compiled_once
def _bound_administrator(repository_id: int, account_id: int, branch: str) -> QuerySet[Lease]:
    return _latest(repository_id, account_id, branch, Q(holder=account_id, ended_at=None))


@compiled_once
def _bound_agent(repository_id: int, account_id: int, branch: str) -> QuerySet[Lease]:
    own = Q(holder=account_id)
    bound = own & Q(ended_at=None)
    # It may have ended and been reopened since, as by a revert.
    ended = Intent.objects.filter(item=OuterRef("item"), ended_at__gte=OuterRef("claimed_at"))
    bound |= ((own & ~Exists(ended)) | Q(branch=branch)) & ~Q(item__state__in=FINISHED)
    still_at_it = own & Q(expires_at__gt=Now())
    bound |= (still_at_it | Q(branch=branch)) & Q(item__state=ItemState.CANCELLED)
    return _latest(repository_id, account_id, branch, bound)


def _latest(repository_id: int, account_id: int, branch: str, bound: Q) -> QuerySet[Lease]:
    related = Q(holder=account_id) | (Q(branch=branch) & ~Q(branch=""))
    leases = Lease.objects.filter(related, item__repository=repository_id)
    return leases.filter(bound).select_related("item").order_by("-pk")[:1]


def items_behind(repository: Repository, commits: Collection[str]) -> list[WorkItem]:
    """The unlanded items for which one of these commits was submitted or reported."""
    reported = (
        (item, commit)
        for item, _branch, last, earlier in _reported(repository.pk)
        for commit in (last, *earlier)
    )
    # A callback may have given a short id.
    by_start = {commit[:7]: commit for commit in commits}
    found = {item for item, commit in reported if by_start.get(commit[:7], "").startswith(commit)}
    return list(WorkItem.objects.filter(pk__in=found).order_by("pk")) if found else []


def cancelled_commits(repository: Repository) -> list[tuple[int, str, str]]:
    """The item, branch and commit of all that was submitted or reported for cancelled items."""
    return [
        (item, branch, commit)
        for item, branch, last, earlier in _reported_for_cancelled(repository.pk)
        for commit in filter(None, (last, *earlier))
    ]


def _with_commits(repository_id: int, state: Q) -> QuerySet[Lease, _Reported]:
    leases = Lease.objects.filter(state, item__repository=repository_id).exclude(commit="")
    return leases.values_list("item", "branch", "commit", "earlier_commits")


@compiled_once
def _reported(repository_id: int) -> QuerySet[Lease, _Reported]:
    return _with_commits(repository_id, ~Q(item__state=ItemState.LANDED))


@compiled_once
def _reported_for_cancelled(repository_id: int) -> QuerySet[Lease, _Reported]:
    return _with_commits(repository_id, Q(item__state=ItemState.CANCELLED))
