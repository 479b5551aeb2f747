"""The audit trail on each object's page in the admin."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from accounts.models import Event
from accounts.web.display import MOST_SHOWN


def timeline(*subjects: str) -> list[Event]:
    return list(Event.objects.filter(subject__in=subjects).order_by("-pk")[:MOST_SHOWN])[::-1]


class AuditedAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    change_form_template = "admin/audited_form.html"

    class Media:
        css = {"all": ["accounts/admin.css"]}
        js = ["accounts/live.js", "accounts/once.js"]

    def trail_of(self, row: Any) -> list[Event]:
        return timeline(row.subject)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "%00" in request.GET.urlencode():
            raise BadRequest("A filter holds a NUL.")
        try:
            return super().changelist_view(request, extra_context)
        except OverflowError:
            raise BadRequest("A date is out of range.") from None

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *arguments: Any, **options: Any
    ) -> HttpResponse:
        row = context["original"]
        context |= {"events": self.trail_of(row) if row else None, "most_shown": MOST_SHOWN}
        return super().render_change_form(request, context, *arguments, **options)

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        # The stock history knows only what the stock forms changed.
        return HttpResponseRedirect("../change/#timeline")
