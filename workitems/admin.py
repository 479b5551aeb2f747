import json
import uuid
from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.text import Truncator

from accounts.actors import Actor
from accounts.errors import Malformed
from accounts.models import Role
from accounts.web.service_admin import MOST_SHOWN, ServiceAdmin, actor_of, has_role, timeline
from registry.models import Repository
from registry.ownership.directory import Directory
from workitems import contracts, selectors
from workitems.models import FINISHED, Callback, ItemState, Lease, WorkItem
from workitems.overlaps import overlaps_of
from workitems.services import dispatching, importing


class ContractForm(forms.Form):
    repository = forms.ModelChoiceField(
        Repository.objects.present().order_by("name"), empty_label=None
    )
    contract = forms.FileField(
        help_text="A JSON file. A higher task_revision replaces the old one."
    )


def _dispatch(actor: Actor, item: WorkItem, _reason: str) -> None:
    dispatching.dispatch(actor, item.pk, key=uuid.uuid4().hex, payload={})


_BUTTONS: dict[str, Callable[[Actor, WorkItem, str], None]] = {
    "dispatch": _dispatch,
    "reopen": lambda actor, item, reason: dispatching.reopen(actor, item.pk, reason),
    "cancel": lambda actor, item, reason: dispatching.cancel(actor, item.pk, reason),
}


@admin.register(WorkItem)
class WorkItemAdmin(ServiceAdmin):
    when_empty = "Import a contract here, or run “factoryops work import FILE”."
    list_display = ("task_id", "intent", "shown_state", "repository", "holder", "failed_attempts")
    list_filter = ("state", "repository")
    search_fields = ("task_id", "semantic_owner")
    show_full_result_count = False
    add_form = ContractForm
    add_role = Role.DISPATCHER
    add_title = "Import a contract"

    def get_queryset(self, request: HttpRequest) -> QuerySet[WorkItem]:
        return selectors.with_live_rows(selectors.visible_items(actor_of(request)))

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
        return self.done(request, f"{item} is at revision {item.revision}.", item)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        item = self.viewed(request, object_id)
        if request.method == "POST":
            return self.press(request, item, _BUTTONS)
        offers = {
            "dispatch": item.state == ItemState.DRAFT and not item.intents.all(),
            "reopen": item.state == ItemState.BLOCKED or item.is_kept,
            "cancel": item.state not in FINISHED,
        }
        may_decide = has_role(request, Role.DISPATCHER)
        leases = Lease.objects.filter(item=item).select_related("holder")
        callbacks = Callback.objects.filter(lease__item=item).select_related("lease")
        return self.page(
            request,
            "admin/workitems/item.html",
            title=f"{item} ({item.repository})",
            item=item,
            buttons=[name for name, is_offered in offers.items() if is_offered and may_decide],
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
