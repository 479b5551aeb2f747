"""Queues with their reports, and pauses."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from accounts.actors import Actor
from accounts.pages import ServiceAdmin, actor_of, timeline
from queues import selectors
from queues.landing import services
from queues.models import Pause, Queue
from queues.reports.summary import report_on
from registry.admin import target_field


class PauseForm(forms.Form):
    target = target_field()
    lane = forms.CharField(max_length=1024, required=False, help_text="Empty for the whole queue.")
    reason = forms.CharField(max_length=2000, help_text="Every waiting entry shows it.")


@admin.register(Queue)
class QueueAdmin(ServiceAdmin):
    list_display = ("__str__", "shown_lanes", "live_entries", "is_paused", "trouble")
    list_select_related = ("target__repository",)

    @admin.display(description="Lanes")
    def shown_lanes(self, queue: Queue) -> str:
        return ", ".join(queue.lanes)

    def live_entries(self, queue: Queue) -> int:
        return queue.entries.live().count()

    @admin.display(description="Paused")
    def is_paused(self, queue: Queue) -> str:
        return ", ".join(pause.lane or "all lanes" for pause in queue.pauses.all()) or "no"

    def trouble(self, queue: Queue) -> str:
        return queue.remote_problem or queue.config_problem or "none seen"

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        queue = self.viewed(request, object_id)
        entries = queue.entries.live().select_related("submitter").in_bulk()
        order = selectors.positions(queue).items()
        return self.page(
            request,
            "admin/queues/queue.html",
            title=str(queue),
            queue=queue,
            entries=[(position, entries[pk]) for pk, position in order if pk in entries],
            can_pause=self.has_administrator_permission(request),
            report=report_on(queue.target.repository),
            events=timeline(queue.subject),
        )


@admin.register(Pause)
class PauseAdmin(ServiceAdmin):
    list_display = ("__str__", "reason", "paused_by", "created_at")
    actions = ("resume",)
    add_form = PauseForm
    add_title = "Pause"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        queue = selectors.queue_for(values.pop("target"))
        services.pause(actor_of(request), queue, **values)
        return self.done(request, "Paused.", queue)

    @admin.action(description="Resume", permissions=["administrator"])
    def resume(self, request: HttpRequest, rows: QuerySet[Pause]) -> None:
        def end(actor: Actor, pause: Pause) -> str:
            services.resume(actor, pause.queue, lane=pause.lane, reason=self.reason_given(request))
            return f"{pause} is resumed."

        self.for_each(request, rows, end)
