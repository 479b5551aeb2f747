"""Read work items."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet
from django.db.models.functions import Now

from accounts.actors import Actor
from accounts.errors import NotFound
from accounts.models import Role
from registry.models import Repository
from workitems.models import FINISHED, Intent, ItemState, Lease, WorkItem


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
    own = Q(holder=actor.account)
    bound = own & Q(ended_at=None)
    if not actor.has(Role.ADMIN):
        # It may have ended and been reopened since, as by a revert.
        ended = Intent.objects.filter(item=OuterRef("item"), ended_at__gte=OuterRef("claimed_at"))
        bound |= ((own & ~Exists(ended)) | Q(branch=branch)) & ~Q(item__state__in=FINISHED)
        still_at_it = own & Q(expires_at__gt=Now())
        bound |= (still_at_it | Q(branch=branch)) & Q(item__state=ItemState.CANCELLED)
    leases = Lease.objects.filter(
        own | (Q(branch=branch) & ~Q(branch="")), item__repository=repository
    )
    lease = leases.filter(bound).select_related("item").order_by("-pk").first()
    return lease.item if lease else None


def items_behind(repository: Repository, commits: Collection[str]) -> list[WorkItem]:
    """The unlanded items for which one of these commits was submitted or reported."""
    leases = Lease.objects.filter(item__repository=repository).exclude(commit="")
    unlanded = leases.exclude(item__state=ItemState.LANDED)
    reported = (
        (item, commit)
        for item, last, earlier in unlanded.values_list("item", "commit", "earlier_commits")
        for commit in (last, *earlier)
    )
    # A callback may have given a short id.
    by_start = {commit[:7]: commit for commit in commits}
    found = {item for item, commit in reported if by_start.get(commit[:7], "").startswith(commit)}
    return list(WorkItem.objects.filter(pk__in=found).order_by("pk"))


def cancelled_commits(repository: Repository) -> list[tuple[int, str, str]]:
    """The item, branch and commit of all that was submitted or reported for cancelled items."""
    leases = Lease.objects.filter(item__repository=repository, item__state=ItemState.CANCELLED)
    rows = leases.exclude(commit="").values_list("item", "branch", "commit", "earlier_commits")
    return [
        (item, branch, commit)
        for item, branch, last, earlier in rows
        for commit in filter(None, (last, *earlier))
    ]
