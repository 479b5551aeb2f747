"""The audit trail."""

from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse

from accounts import feed
from accounts.models import Event
from accounts.web.service_admin import ServiceAdmin


@admin.register(Event)
class EventAdmin(ServiceAdmin):
    list_display = ("id", "at", "actor", "action", "repository", "subject")
    list_filter = ("repository", "action")
    date_hierarchy = "at"
    action_form = ActionForm
    actions = ("export",)
    search_fields = ("=actor", "=subject")
    search_help_text = "An actor's name, or a subject such as entry:12."

    def buttons(self, request: HttpRequest, row: Event) -> list[tuple[str, str]]:
        return []

    @admin.action(description="Export as JSON Lines", permissions=["view"])
    def export(self, request: HttpRequest, rows: QuerySet[Event]) -> StreamingHttpResponse:
        headers = {"Content-Disposition": 'attachment; filename="events.jsonl"'}
        return StreamingHttpResponse(
            feed.as_lines(rows), content_type="application/jsonl", headers=headers
        )
