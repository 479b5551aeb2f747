"""What needs a person, in a fixed number of queries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.urls import reverse

from accounts.models import Subscription
from accounts.web.display import page_of
from queues.models import Entry, Pause, Queue
from registry.models import Finding, ForgeLink, StaleOwnerRow
from workitems.models import ItemState, Lease, WorkItem

MOST_ROWS = 5
_RECENT = timedelta(days=1)

# Where to go, what it is, and why.
Row = tuple[str, str, str]


@dataclass(frozen=True)
class AttentionItem:
    title: str
    count: int
    rows: Sequence[Row]
    # Where all of them are listed.
    page: str


def items() -> list[AttentionItem]:
    return [item for item in _all() if item.count]


def _all() -> Iterator[AttentionItem]:
    live = Entry.objects.live().select_related("queue__target__repository").defer("changed_paths")
    queues = Queue.objects.filter(target__repository__removed_at=None)
    entries, in_queues = _list("queues_entry") + "?state__exact=waiting", _list("queues_queue")
    broken = live.filter(reason__code="target_broken").order_by("queue", "pk").distinct("queue")
    yield _summarize("Broken targets", broken, _of_its_queue, in_queues)
    red = queues.exclude(target_problem="").select_related("target__repository")
    yield _summarize("Targets that are red after a carry", red, _red_target, in_queues)
    troubled = queues.exclude(remote_problem="", config_problem="", stalled_at=None)
    yield _summarize(
        "Stuck queues", troubled.select_related("target__repository"), _trouble, in_queues
    )
    failed = live.filter(reason__code="internal_error")
    yield _summarize("Entries that met an error of FactoryOps", failed, _entry, entries)
    stuck = live.filter(reason__code="unavailable")
    yield _summarize("Entries that wait for an outage to end", stuck, _entry, entries)
    pauses = Pause.objects.filter(has_begun=True).select_related("queue__target__repository")
    yield _summarize("Paused", pauses, _pause, _list("queues_pause"))
    yield _summarize(
        "Approvals waiting", live.filter(reason__code="needs_approval"), _entry, entries
    )
    items = _list("workitems_workitem")
    blocked = WorkItem.objects.filter(state=ItemState.BLOCKED)
    yield _summarize("Blocked work", blocked, _item, f"{items}?state__exact=blocked")
    yield _summarize("Expired leases", _expired_leases(), _lease, items)
    findings = Finding.objects.filter(rows=OuterRef("pk"), state=Finding.State.OPEN)
    stale = StaleOwnerRow.objects.filter(Exists(findings), ended_at=None)
    stale = stale.select_related("area__repository")
    yield _summarize("Stale owner rows", stale, _owner_row, _list("registry_staleownerrow"))
    links = ForgeLink.objects.exclude(problem="").select_related("repository")
    yield _summarize("Forges in trouble", links, _link, _list("registry_repository"))
    unheard = Subscription.objects.exclude(problem="")
    yield _summarize(
        "Notifications that fail", unheard, lambda row: ("", row.host, row.problem), ""
    )


def _summarize(
    title: str, rows: QuerySet[Any], show: Callable[[Any], Row], page: str
) -> AttentionItem:
    first = (rows if rows.ordered else rows.order_by("pk"))[:MOST_ROWS]
    return AttentionItem(title, rows.count(), list(map(show, first)), page)


def _expired_leases() -> QuerySet[Lease]:
    """Those of the last day, whose work nobody has taken up since."""
    later = Lease.objects.filter(item=OuterRef("item"), fence__gt=OuterRef("fence"))
    is_expired = Q(ending="expired", ended_at__gt=Now() - _RECENT)
    is_expired |= Q(ended_at=None, expires_at__lt=Now())
    open_work = Q(item__state__in=(ItemState.READY, ItemState.LEASED))
    return Lease.objects.filter(is_expired, open_work, ~Exists(later)).select_related(
        "item", "holder"
    )


def _list(model: str) -> str:
    return reverse(f"admin:{model}_changelist")


def _why(row: Entry | WorkItem) -> str:
    return str((row.reason or {}).get("message", ""))


def _entry(entry: Entry) -> Row:
    return page_of(entry), f"{entry.branch} for {entry.queue}", _why(entry)


def _of_its_queue(entry: Entry) -> Row:
    return page_of(entry.queue), str(entry.queue), _why(entry)


def _red_target(queue: Queue) -> Row:
    return page_of(queue), str(queue), queue.target_problem


def _trouble(queue: Queue) -> Row:
    stall = "Entries stand in line, and none has ended for a long time."
    return page_of(queue), str(queue), queue.remote_problem or queue.config_problem or stall


def _pause(pause: Pause) -> Row:
    return (
        page_of(pause.queue),
        f"{pause} {pause.when}".strip(),
        f"{pause.paused_by}: {pause.reason}",
    )


def _item(item: WorkItem) -> Row:
    return page_of(item), item.task_id, _why(item)


def _lease(lease: Lease) -> Row:
    return page_of(lease.item), lease.item.task_id, f"{lease.holder} fell silent."


def _owner_row(row: StaleOwnerRow) -> Row:
    return page_of(row), f"{row.handle} for {row.area.name}", f"In {row.area.repository}."


def _link(link: ForgeLink) -> Row:
    return page_of(link.repository), str(link), link.problem
