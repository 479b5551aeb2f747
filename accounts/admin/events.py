"""The audit trail."""

import json
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.contrib.admin.views.main import ChangeList
from django.db.models import Q, QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.template.loader import render_to_string
from django.utils.html import format_html

from accounts import feed
from accounts.admin.day_range import ByDays
from accounts.models import Event
from accounts.web import subjects
from accounts.web.service_admin import ServiceAdmin


class _EventList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        _link_subjects(request, self.result_list)


@admin.register(Event)
class EventAdmin(ServiceAdmin):
    list_display = ("at", "actor", "action", "repository", "about", "details")
    list_filter = (ByDays, "repository", "action")
    fields = ("at", "actor", "action", "repository", "about", "details", "all_data")
    action_form = ActionForm
    actions = ("export",)
    search_fields = ("=actor", "=subject")
    search_help_text = "A work item's key, a branch, a name, or a subject such as entry:12."

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return _EventList

    def get_object(self, request: HttpRequest, *arguments: Any) -> Event | None:
        event: Event | None = super().get_object(request, *arguments)
        _link_subjects(request, [event] if event else [])
        return event

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Event], search_term: str
    ) -> tuple[QuerySet[Event], bool]:
        if name := search_term.strip():
            about = Q(subject__in=[name, name.lower(), *subjects.named(name)])
            queryset = queryset.filter(about | Q(actor__iexact=name))
        return queryset, False

    @admin.display(description="Subject", ordering="subject")
    def about(self, event: Any) -> str:
        return event.link or event.subject  # type: ignore[no-any-return]

    def details(self, event: Event) -> str:
        return render_to_string("admin/parts/event_details.html", {"event": event})

    @admin.display(description="Data")
    def all_data(self, event: Event) -> str:
        return format_html("<pre>{}</pre>", json.dumps(event.data, indent=2, ensure_ascii=False))

    def buttons(self, request: HttpRequest, row: Event) -> list[tuple[str, str]]:
        return []

    @admin.action(description="Export as JSON Lines", permissions=["view"])
    def export(self, request: HttpRequest, rows: QuerySet[Event]) -> StreamingHttpResponse:
        headers = {"Content-Disposition": 'attachment; filename="events.jsonl"'}
        return StreamingHttpResponse(
            feed.as_lines(rows), content_type="application/jsonl", headers=headers
        )


def _link_subjects(request: HttpRequest, events: Any) -> None:
    links = subjects.linked(request, (event.subject for event in events))
    for event in events:
        event.link = links.get(event.subject)
