"""The list of entries, and each entry's page."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join

from accounts.models import Role
from accounts.web.service_admin import MOST_SHOWN, ServiceAdmin, actor_of, timeline
from queues.admin.actions import ACTIONS, offered, perform
from queues.engine.pipeline.gates import WAIVABLE_CODES
from queues.models import Entry, LiveLog
from queues.pulls.gate import PullRequestGate
from queues.services import selectors, submissions
from registry.admin.repositories import target_field


class SubmissionForm(forms.Form):
    target = target_field()
    branch = forms.CharField(max_length=255, help_text="It must be on the remote already.")
    priority = forms.IntegerField(required=False, help_text="Each level moves it up ten minutes.")
    waive = forms.MultipleChoiceField(
        choices=[(code, code) for code in WAIVABLE_CODES],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    run = forms.CharField(max_length=100, required=False, help_text="A label for reports.")
    emergency = forms.BooleanField(required=False, help_text="First, past pauses and holds.")
    reason = forms.CharField(
        max_length=2000, required=False, help_text="A waiver or an emergency needs one."
    )


def _list_action(name: str) -> Callable[[Any, HttpRequest, QuerySet[Entry]], None]:
    @admin.action(description=name.capitalize(), permissions=["agent"])
    def act(page: ServiceAdmin, request: HttpRequest, rows: QuerySet[Entry]) -> None:
        reason = page.reason_given(request)
        page.for_each(request, rows, lambda actor, entry: perform(name, actor, entry, reason))

    act.__name__ = name.replace(" ", "_")
    return act


@admin.register(Entry)
class EntryAdmin(ServiceAdmin):
    when_empty = "Nothing has been submitted. Run “factoryops submit BRANCH”."
    list_display = (
        *("id", "branch", "shown_state", "queue", "shown_lanes", "numbers", "submitter"),
        "submitted_at",
    )
    list_display_links = ("id", "branch")
    list_filter = ("state", "queue__target__repository")
    search_fields = ("branch", "^head_sha", "=submitter__username")
    actions = tuple(map(_list_action, ACTIONS))
    add_form = SubmissionForm
    add_role = Role.AGENT
    add_title = "Submit a branch"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return selectors.visible_entries(actor_of(request))

    @admin.display(description="Lanes")
    def shown_lanes(self, entry: Entry) -> str:
        return ", ".join(entry.lanes)

    def numbers(self, entry: Entry) -> str:
        moves = ((item["old"], item["new"]) for item in entry.allocations)
        shown = ([new if old == new else f"{old} → {new}"] for old, new in moves)
        return format_html_join("", "<div>{}</div>", shown)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor, target = actor_of(request), values.pop("target")
        where = {"repository": target.repository.name, "target": target.branch}
        entry, is_new = submissions.submit(
            actor, submissions.pin(actor, PullRequestGate(), **where, **values)
        )
        return self.done(request, "Submitted." if is_new else "It was submitted before.", entry)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        entry = self.viewed(request, object_id)
        if request.method == "POST":
            return self.press(
                request, entry, {name: action.run for name, action in ACTIONS.items()}
            )
        return self.page(
            request,
            "admin/queues/entry.html",
            title=f"{entry}: {entry.branch}",
            entry=entry,
            position=selectors.positions(entry.queue).get(entry.pk),
            buttons=offered(actor_of(request), entry),
            events=timeline(entry.subject),
            running=LiveLog.objects.filter(entry=entry, fence=entry.claim.fence).first(),
            logs=list(entry.logs.order_by("-pk")[:MOST_SHOWN])[::-1],
        )
