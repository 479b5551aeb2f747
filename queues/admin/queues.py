"""Queues with their reports."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import CharField, Count, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path

from accounts.actors import Actor
from accounts.errors import did_you_mean
from accounts.models import Event, Role
from accounts.web.acting_admin import actor_of
from accounts.web.display import MOST_SHOWN
from accounts.web.fields import UtcDateTimeField
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from queues import examinations
from queues.admin.actions import buttons_of
from queues.admin.lanes import lanes_of, train_of
from queues.admin.mirrors import last_layout
from queues.models import Entry, Examination, Pause, Queue
from queues.pulls.gate import PullRequestGate
from queues.reports.markdown import as_markdown
from queues.reports.runs import runs_of
from queues.reports.summary import report_on
from queues.services import pauses, repairs, reservations, selectors
from queues.states import LIVE

_ACTS_ON_THE_LINE = ("entry.prioritized", "entry.cancelled", "entry.emergency")


class LanePauseForm(forms.Form):
    lane = forms.CharField(max_length=1024, required=False, strip=False, widget=forms.HiddenInput)
    reason = reason_field(required=True)


class RepairForm(forms.Form):
    reason = reason_field(required=True)
    branch = forms.CharField(label="Branch that mends it", max_length=255, required=False)


class ReportForm(forms.Form):
    since = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    until = UtcDateTimeField(required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    run = forms.CharField(
        max_length=100, required=False, widget=forms.TextInput({"list": "labels"})
    )


@admin.register(Queue)
class QueueAdmin(ServiceAdmin):
    when_empty = "Each target gets a queue. Add a repository first."
    list_display = ("__str__", "shown_lanes", "live_entries", "is_paused", "trouble")
    actions = ("pause", "repair", "examine")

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
        own = [
            path(
                f"<object_id>/{part}/",
                self.admin_site.admin_view(view),
                name=f"queues_queue_{part}",
            )
            for part, view in (("report", self.report_view), ("setup", self.setup_view))
        ]
        return [*own, *super().get_urls()]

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

    @admin.action(description="Run doctor", permissions=["administrator"])
    def examine(self, request: HttpRequest, rows: QuerySet[Queue]) -> HttpResponse | None:
        return self.apply(request, rows, "Run doctor", examinations.ask_for, "is to be examined")

    def row_page(self, request: HttpRequest, queue: Queue) -> HttpResponse:
        actor = actor_of(request)
        ended = queue.entries.exclude(state__in=LIVE).for_display()
        ended = ended.select_related("queue__target__repository__forge")
        return self.page(
            request,
            "admin/queues/queue.html",
            title=str(queue),
            queue=queue,
            pauses=[pause for pause in queue.pauses.all() if not pause.lane],
            broken=queue.entries.live().filter(reason__code="target_broken").first(),
            stopped_proofs=selectors.stopped_proofs(queue),
            lanes=lanes_of(queue, actor),
            holds=reservations.with_places(reservations.lines_of(queue)),
            train=train_of(queue),
            ended=[
                (entry, buttons_of(actor, entry))
                for entry in ended.order_by("-outcome__ended_at")[:10]
            ],
            can_pause=actor.has(Role.ADMIN),
            events=_timeline(queue),
        )

    def report_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        queue, form = self.viewed(request, object_id), ReportForm(request.GET)
        runs = runs_of(queue.target.repository)
        labels = [one["run"] for one in runs]
        if form.is_valid() and (label := form.cleaned_data["run"]) not in ("", *labels):
            form.add_error("run", f"There is no run {label!r}.{did_you_mean(label, labels)}")
        title = f"Report on {queue.repository_name}"
        shown: dict[str, Any] = {"title": title, "form": form, "runs": runs[:MOST_SHOWN]}
        if form.errors:
            page = self.page(request, "admin/queues/report.html", **shown)
            page.status_code = 400
            return page
        report = report_on(queue.target.repository, **form.cleaned_data)
        if request.GET.get("as") == "json":
            return JsonResponse(asdict(report))
        if request.GET.get("as") == "markdown":
            return HttpResponse(as_markdown(report), content_type="text/plain; charset=utf-8")
        tallest = max((span.landed + span.rejected for span in report.timeline), default=0)
        shown |= {"report": report, "tallest": tallest}
        return self.page(request, "admin/queues/report.html", **shown)

    def setup_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        queue, actor = self.viewed(request, object_id), actor_of(request)
        if request.method == "POST":
            return self.press(request, queue)
        return self.page(
            request,
            "admin/queues/setup.html",
            title=f"Set-up of {queue}",
            queue=queue,
            layout=last_layout(queue),
            examination=Examination.objects.filter(queue=queue).first(),
            can_examine=actor.has(Role.ADMIN),
            can_submit=actor.has(Role.AGENT),
        )


def _timeline(queue: Queue) -> list[Event]:
    """Its own events, and the acts that have changed its line."""
    entries = queue.entries.values_list(Concat(Value("entry:"), "pk", output_field=CharField()))
    acts = Q(action__in=_ACTS_ON_THE_LINE, subject__in=entries)
    is_another_targets = Q(data__has_key="target") & ~Q(data__target=queue.target.branch)
    own = Q(subject=queue.subject) & ~is_another_targets
    events = Event.objects.filter(own | acts, repository=queue.repository_name)
    return list(events.order_by("-pk")[:MOST_SHOWN])[::-1]
