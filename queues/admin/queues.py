"""Queues with their reports."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.acting_admin import actor_of
from accounts.web.audited_admin import timeline
from accounts.web.fields import UtcDateTimeField
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from queues.admin.actions import offered
from queues.admin.lanes import lanes_of, train_of
from queues.models import Entry, Pause, Queue
from queues.pulls.gate import PullRequestGate
from queues.reports.markdown import as_markdown
from queues.reports.summary import report_on
from queues.services import pauses, repairs, selectors
from queues.states import LIVE


class LanePauseForm(forms.Form):
    lane = forms.CharField(max_length=1024, required=False, strip=False, widget=forms.HiddenInput)
    reason = reason_field(required=True)


class RepairForm(forms.Form):
    reason = reason_field(required=True)
    branch = forms.CharField(label="Branch that mends it", max_length=255, required=False)


class ReportForm(forms.Form):
    since = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    until = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    run = forms.CharField(max_length=100, required=False)


@admin.register(Queue)
class QueueAdmin(ServiceAdmin):
    when_empty = "Each target gets a queue. Add a repository first."
    list_display = ("__str__", "shown_lanes", "live_entries", "is_paused", "trouble")
    actions = ("pause", "repair")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Queue]:
        queues = Queue.objects.select_related("target__repository").prefetch_related("pauses")
        return queues.annotate(live=Count("entries", filter=Q(entries__state__in=LIVE)))

    @admin.display(description="Lanes")
    def shown_lanes(self, queue: Queue) -> str:
        return ", ".join(queue.lanes)

    def live_entries(self, queue: Any) -> int:
        return int(queue.live)

    @admin.display(description="Paused")
    def is_paused(self, queue: Queue) -> str:
        lanes = {pause.lane or "all lanes" for pause in queue.pauses.all() if pause.has_begun}
        return ", ".join(sorted(lanes)) or "no"

    def trouble(self, queue: Queue) -> str:
        return queue.remote_problem or queue.config_problem or "none seen"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.report_view)
        return [path("<object_id>/report/", view, name="queues_queue_report"), *super().get_urls()]

    def offers(self, actor: Actor, row: Queue) -> list[str]:
        """Its page has these actions in their places, and the list has none."""
        return []

    def press(self, request: HttpRequest, row: Queue) -> HttpResponse:
        """A button beside an entry or a pause does what it does on their own pages."""
        for field, model in (("entry", Entry), ("pause", Pause)):
            if field in request.POST:
                pages: Any = self.admin_site.get_model_admin(model)
                if found := pages.get_object(request, request.POST[field]):
                    return pages.press(request, found)  # type: ignore[no-any-return]
                messages.warning(request, f"Nothing changed. That {field} is gone.")
                return HttpResponseRedirect(request.path)
        return super().press(request, row)

    @admin.action(description="Pause", permissions=["administrator"])
    def pause(self, request: HttpRequest, rows: QuerySet[Queue]) -> HttpResponse | None:
        def pause(actor: Actor, queue: Queue, **values: Any) -> str:
            return f"{pauses.pause(actor, queue, **values)} is paused."

        return self.ask(request, rows, "Pause", LanePauseForm, pause, at_once=True)

    @admin.action(description="Queue a repair", permissions=["administrator"])
    def repair(self, request: HttpRequest, rows: QuerySet[Queue]) -> HttpResponse | None:
        def repair(actor: Actor, queue: Queue, **values: str) -> str:
            return f"The repair is {repairs.prepare(actor, queue, PullRequestGate(), **values)()}."

        return self.ask(request, rows, "Queue a repair", RepairForm, repair, at_once=True)

    def row_page(self, request: HttpRequest, queue: Queue) -> HttpResponse:
        actor = actor_of(request)
        ended = queue.entries.exclude(state__in=LIVE).for_display()
        return self.page(
            request,
            "admin/queues/queue.html",
            title=str(queue),
            queue=queue,
            pauses=[pause for pause in queue.pauses.all() if not pause.lane],
            broken=queue.entries.live().filter(reason__code="target_broken").first(),
            stopped_proofs=selectors.stopped_proofs(queue),
            lanes=lanes_of(queue, actor),
            train=train_of(queue),
            ended=[
                (entry, offered(actor, entry))
                for entry in ended.order_by("-outcome__ended_at")[:10]
            ],
            can_pause=actor.has(Role.ADMIN),
            events=timeline(queue.subject),
        )

    def report_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        queue, form = self.viewed(request, object_id), ReportForm(request.GET)
        if not form.is_valid():
            page = self.page(request, "admin/queues/report.html", title="Report", form=form)
            page.status_code = 400
            return page
        report = report_on(queue.target.repository, **form.cleaned_data)
        if request.GET.get("as") == "json":
            return JsonResponse(asdict(report))
        if request.GET.get("as") == "markdown":
            return HttpResponse(as_markdown(report), content_type="text/plain; charset=utf-8")
        tallest = max((span.landed + span.rejected for span in report.timeline), default=0)
        shown = {"form": form, "report": report, "tallest": tallest}
        title = f"Report on {report.repository}"
        return self.page(request, "admin/queues/report.html", title=title, **shown)
