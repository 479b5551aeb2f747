"""What needs a person, in a fixed number of queries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Now
from django.urls import reverse
from django.utils.formats import localize

from accounts.models import Subscription
from accounts.web.display import page_of
from queues.models import Entry, Pause, Queue, Reservation
from registry.models import ForgeLink, StaleOwnerRow, SweepRun
from registry.ownership.rows import is_stale
from registry.ownership.sweeps import runs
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
    orphaned = Lease.objects.filter(ended_at=None, expires_at__gt=Now(), holder__is_active=False)
    orphaned = orphaned.select_related("item", "holder")
    yield _summarize("Leases of deactivated accounts", orphaned, _orphaned_lease, items)
    holds = Reservation.objects.filter(
        type="hold", state="active", expires_at__gt=Now(), holder__is_active=False
    ).select_related("holder")
    yield _summarize("Holds of deactivated accounts", holds, _hold, _list("queues_reservation"))
    yield _summarize("Work that needs a cancelled item", _stranded(), _stranded_item, items)
    last_sweep = runs.real_runs(SweepRun.Kind.RETIREMENT).values("pk")[:1]
    halted = SweepRun.objects.filter(pk__in=last_sweep, outcome=SweepRun.Outcome.HALTED)
    yield _summarize("Sweeps that have halted", halted, _sweep, "")
    stale = StaleOwnerRow.objects.filter(is_stale()).select_related("area__repository")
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


def _stranded() -> QuerySet[WorkItem]:
    """Those that can never become ready, each with the cancelled prerequisite that it `lacks`."""
    needed = ExpressionWrapper(OuterRef("prerequisites"), WorkItem._meta.get_field("prerequisites"))
    cancelled = WorkItem.objects.filter(
        repository=OuterRef("repository"), state=ItemState.CANCELLED
    )
    lacking = cancelled.alias(needed=needed).filter(needed__contains=[F("task_id")])
    waiting = WorkItem.objects.filter(state=ItemState.DRAFT).exclude(prerequisites=[])
    return waiting.annotate(lacks=Subquery(lacking.values("task_id")[:1])).filter(
        lacks__isnull=False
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


def _orphaned_lease(lease: Lease) -> Row:
    why = f"{lease.holder} cannot work on it, and holds it until {localize(lease.expires_at)}."
    return page_of(lease.item), lease.item.task_id, why


def _hold(hold: Reservation) -> Row:
    why = f"Nobody else lands there until {localize(hold.expires_at)}, unless it is released."
    return page_of(hold), f"{hold.holder} holds {hold.namespace}", why


def _stranded_item(item: Any) -> Row:
    return page_of(item), item.task_id, f"Its prerequisite {item.lacks} is cancelled."


def _sweep(run: SweepRun) -> Row:
    return page_of(run), str(run), " ".join(run.notes)


def _owner_row(row: StaleOwnerRow) -> Row:
    return page_of(row), f"{row.handle} for {row.area.name}", f"In {row.area.repository}."


def _link(link: ForgeLink) -> Row:
    return page_of(link.repository), str(link), link.problem
