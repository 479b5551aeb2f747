"""Queues with their reports."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import BadRequest
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path

from accounts.actors import Actor
from accounts.errors import Malformed
from accounts.models import Role
from accounts.web.fields import UtcDateTimeField
from accounts.web.service_admin import ServiceAdmin, actor_of, page_of, timeline
from queues.admin.actions import ACTIONS, offered, perform
from queues.admin.lanes import lanes_of, train_of
from queues.models import Queue
from queues.pulls.gate import PullRequestGate
from queues.reports.markdown import as_markdown
from queues.reports.summary import report_on
from queues.services import entries, pauses, repairs, selectors
from queues.states import LIVE


class ActForm(forms.Form):
    """Behind every button of a queue's page."""

    button = forms.CharField()
    entry = forms.IntegerField(min_value=1, max_value=2**62, required=False)
    pause = forms.IntegerField(min_value=1, max_value=2**62, required=False)
    lane = forms.CharField(max_length=1024, required=False, strip=False)
    branch = forms.CharField(max_length=255, required=False)
    priority = forms.IntegerField(required=False)
    reason = forms.CharField(max_length=2000, required=False)


class ReportForm(forms.Form):
    since = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    until = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    run = forms.CharField(max_length=100, required=False)


@admin.register(Queue)
class QueueAdmin(ServiceAdmin):
    when_empty = "Each target gets a queue. Add a repository first."
    list_display = ("__str__", "shown_lanes", "live_entries", "is_paused", "trouble")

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

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        queue, actor = self.viewed(request, object_id), actor_of(request)
        if request.method == "POST":
            if not (form := ActForm(request.POST)).is_valid():
                raise BadRequest
            self.for_each(request, [queue], lambda by, row: _act(by, row, **form.cleaned_data))
            return HttpResponseRedirect(page_of(queue))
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
            can_prioritize=actor.has(Role.DISPATCHER),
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


def _act(
    actor: Actor,
    queue: Queue,
    *,
    button: str,
    entry: int | None,
    pause: int | None,
    lane: str,
    branch: str,
    priority: int | None,
    reason: str,
) -> str:
    match button:
        case "pause":
            pauses.pause(actor, queue, lane=lane, reason=reason)
            return "Paused."
        case "resume":
            pauses.resume(actor, queue, lane=None if pause else lane, pause=pause, reason=reason)
            return "That pause has ended."
        case "remove pause":
            pauses.resume(actor, queue, pause=pause, remove=True, reason=reason)
            return "That pause is removed."
        case "repair":
            submit = repairs.prepare(actor, queue, PullRequestGate(), reason=reason, branch=branch)
            return f"The repair is {submit()}."
    row = selectors.find_entry(actor, entry or 0)
    overrides = button == "prioritize" or (button == "cancel" and row.submitter != actor.user)
    if overrides and not reason:
        raise Malformed("That overrides someone else, so it needs a reason.")
    if button == "prioritize":
        return f"{entries.prioritize(actor, row, priority or 0, reason)} has that priority."
    if button not in ACTIONS:
        raise BadRequest
    return perform(button, actor, row, reason)
