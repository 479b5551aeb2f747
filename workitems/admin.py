import json
import uuid
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.text import Truncator

from accounts.actors import Actor
from accounts.errors import Malformed
from accounts.models import Role
from accounts.web.acting_admin import actor_of
from accounts.web.audited_admin import timeline
from accounts.web.display import MOST_SHOWN
from accounts.web.forms import ReasonForm, reason_field
from accounts.web.service_admin import ServiceAdmin
from registry.models import Repository
from registry.ownership.directory import Directory
from workitems import contracts, selectors
from workitems.models import FINISHED, Callback, ItemState, Lease, WorkItem
from workitems.overlaps import overlaps_of
from workitems.services import dispatching, importing

Rows = QuerySet[WorkItem]


class ContractForm(forms.Form):
    repository = forms.ModelChoiceField(
        Repository.objects.present().order_by("name"), empty_label=None
    )
    contract = forms.FileField(
        help_text="A JSON file. A higher task_revision replaces the old one."
    )


class LeaseEndForm(forms.Form):
    reason = reason_field(required=True)
    fence = forms.IntegerField(widget=forms.HiddenInput)


@admin.register(WorkItem)
class WorkItemAdmin(ServiceAdmin):
    when_empty = "Import a contract here, or run “factoryops work import FILE”."
    list_display = ("task_id", "intent", "shown_state", "repository", "holder", "failed_attempts")
    list_filter = ("state", "repository")
    search_fields = ("task_id", "contract__intent", "semantic_owner", "kept_for__username")
    search_help_text = "A key, words of the intent, a semantic owner or the holder's name."
    show_full_result_count = False
    actions = ("dispatch", "end_lease", "reopen", "cancel")
    add_form = ContractForm
    add_role = Role.DISPATCHER
    add_title = "Import a contract"

    def get_queryset(self, request: HttpRequest) -> QuerySet[WorkItem]:
        return selectors.with_live_rows(selectors.visible_items(actor_of(request)))

    def get_search_results(
        self, request: HttpRequest, queryset: Rows, search_term: str
    ) -> tuple[Rows, bool]:
        found, _has_duplicates = super().get_search_results(request, queryset, search_term)
        if name := search_term.strip():
            held = Lease.objects.filter(ended_at=None, holder__username__icontains=name)
            found = queryset.filter(Q(pk__in=found.values("pk")) | Q(pk__in=held.values("item")))
        return found, False

    def offers(self, actor: Actor, row: WorkItem) -> list[str]:
        can_come_back = row.state == ItemState.CANCELLED and not row.repository.removed_at
        applies = {
            "dispatch": row.state == ItemState.DRAFT and not row.intents.all(),
            "end_lease": row.state == ItemState.LEASED,
            "reopen": row.state == ItemState.BLOCKED or row.is_kept or can_come_back,
            "cancel": row.state not in FINISHED,
        }
        return [name for name, is_offered in applies.items() if is_offered]

    def intent(self, item: WorkItem) -> str:
        return Truncator(item.contract["intent"]).chars(70)

    def holder(self, item: WorkItem) -> str:
        if item.is_kept:
            return f"kept for {item.kept_for}"
        return ", ".join(str(lease.holder) for lease in item.leases.all())

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        try:
            document = contracts.read_document(values["contract"].read(contracts.READ_LIMIT_BYTES))
        except contracts.ContractError as error:
            raise Malformed(str(error)) from None
        prepared = importing.prepare(actor, repository=values["repository"].name, contract=document)
        item = selectors.find_item(actor, importing.import_contract(actor, prepared)[0])
        same = f"{item} has this contract already, and is {item.state}."
        if item.state == ItemState.CANCELLED:
            same += " Reopen it to bring it back."
        return self.done(request, f"{item} is at revision {item.revision}.", item, unchanged=same)

    @admin.action(description="Dispatch", permissions=["dispatcher"])
    def dispatch(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def dispatch(actor: Actor, item: WorkItem, reason: str) -> None:
            dispatching.dispatch(actor, item.pk, key=uuid.uuid4().hex, payload={}, reason=reason)

        return self.apply(request, rows, "Dispatch", dispatch, "is dispatched")

    @admin.action(description="End the lease", permissions=["administrator"])
    def end_lease(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def end(actor: Actor, item: WorkItem, **values: Any) -> str:
            dispatching.end_lease(actor, item.pk, **values)
            return f"The lease on {item} has ended."

        if (item := self.only_one(request, rows)) is None:
            return None
        lease = next(iter(item.leases.all()), None)
        notes = [
            f"{lease.holder} holds it, with fence {lease.fence}." if lease else "Nobody holds it.",
            "Its holder can then report and submit nothing under that lease. Anyone can claim it.",
        ]
        shown: dict[str, Any] = {"initial": {"fence": lease.fence if lease else 0}, "notes": notes}
        return self.ask(request, [item], "End the lease", LeaseEndForm, end, **shown)

    @admin.action(description="Reopen", permissions=["dispatcher"])
    def reopen(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def reopen(actor: Actor, item: WorkItem, reason: str) -> str:
            dispatching.reopen(actor, item.pk, reason)
            step = ", as a draft. Dispatch it to have it worked on"
            return f"{item} is reopened{step * (item.state == ItemState.CANCELLED)}."

        return self.ask(request, rows, "Reopen", ReasonForm, reopen, at_once=True)

    @admin.action(description="Cancel", permissions=["dispatcher"])
    def cancel(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def cancel(actor: Actor, item: WorkItem, reason: str) -> None:
            dispatching.cancel(actor, item.pk, reason)

        warning = "Any lease on it ends, and any entry for it leaves the queue."
        return self.apply(request, rows, "Cancel the item", cancel, "is cancelled", warning=warning)

    def row_page(self, request: HttpRequest, item: WorkItem) -> HttpResponse:
        leases = Lease.objects.filter(item=item).select_related("holder")
        callbacks = Callback.objects.filter(lease__item=item).select_related("lease")
        return self.page(
            request,
            "admin/workitems/item.html",
            title=f"{item} ({item.repository})",
            item=item,
            buttons=self.buttons(request, item),
            prerequisites=selectors.prerequisites_of(item),
            overlaps=overlaps_of(item),
            is_finished=item.state in FINISHED,
            areas=Directory(item.repository).areas_named(item.semantic_owner),
            contract=json.dumps(item.contract, indent=2, ensure_ascii=False),
            leases=leases.order_by("-pk")[:MOST_SHOWN],
            callbacks=[
                (callback, json.dumps(callback.payload, ensure_ascii=False))
                for callback in callbacks.order_by("-pk")[:MOST_SHOWN]
            ],
            events=timeline(item.subject),
        )
