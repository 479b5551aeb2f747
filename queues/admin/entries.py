"""The list of entries, and each entry's page."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.html import format_html_join

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.acting_admin import actor_of
from accounts.web.audited_admin import timeline
from accounts.web.display import MOST_SHOWN
from accounts.web.service_admin import ServiceAdmin
from queues.admin.actions import ACTIONS, buttons_of, offered
from queues.admin.review import review_of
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


def _as_admin_action(name: str) -> Callable[..., HttpResponse | None]:
    action = ACTIONS[name]

    @admin.action(description=action.label, permissions=["agent"])
    def act(page: ServiceAdmin, request: HttpRequest, rows: QuerySet[Entry]) -> HttpResponse | None:
        is_filled_in = {*action.form.base_fields} - {"reason"} <= {*request.POST}
        return page.ask(
            request, rows, action.label, action.form, action.perform, at_once=is_filled_in
        )

    act.__name__ = name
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
    search_fields = ("branch", "^head_sha", "=submitter__username", "=run")
    actions = ("approve", *map(_as_admin_action, [name for name in ACTIONS if name != "approve"]))
    add_form = SubmissionForm
    add_role = Role.AGENT
    add_field_roles = {"priority": Role.DISPATCHER, "waive": Role.ADMIN, "emergency": Role.ADMIN}
    add_title = "Submit a branch"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return selectors.visible_entries(actor_of(request))

    def offers(self, actor: Actor, row: Entry) -> Iterable[str]:
        return offered(actor, row)

    def buttons(self, request: HttpRequest, row: Entry) -> list[tuple[str, str]]:
        useful = buttons_of(actor_of(request), row)
        return [(name, label) for name, label in super().buttons(request, row) if name in useful]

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
        before = f"That commit was submitted before, as {entry}."
        message = "Submitted." if is_new else f"{before} That is brought up to date."
        return self.done(request, message, entry, unchanged=before)

    @admin.action(description=ACTIONS["approve"].label, permissions=["agent"])
    def approve(self, request: HttpRequest, rows: QuerySet[Entry]) -> HttpResponse | None:
        """Wherever it is asked for, the change is shown first."""
        if (entry := self.only_one(request, rows)) is None:
            return None
        action, review = ACTIONS["approve"], partial(review_of, entry, actor_of(request))
        shown: dict[str, Any] = {"template": "admin/queues/approve.html", "read_review": review}
        return self.ask(request, [entry], "Approve", action.form, action.perform, **shown)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.review_view)
        return [path("<object_id>/review/", view, name="queues_entry_review"), *super().get_urls()]

    def review_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        review = review_of(self.viewed(request, object_id), actor_of(request))
        return self.page(request, "admin/queues/review.html", title="The change", review=review)

    def row_page(self, request: HttpRequest, entry: Entry) -> HttpResponse:
        return self.page(
            request,
            "admin/queues/entry.html",
            title=f"{entry}: {entry.branch}",
            entry=entry,
            position=selectors.positions(entry.queue).get(entry.pk),
            buttons=self.buttons(request, entry),
            events=timeline(entry.subject),
            running=LiveLog.objects.filter(entry=entry, fence=entry.claim.fence).first(),
            logs=list(entry.logs.order_by("-pk")[:MOST_SHOWN])[::-1],
        )
