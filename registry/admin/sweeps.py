"""Findings, and the runs of the sweeps."""

import json
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join

from accounts.actors import Actor
from accounts.web.acting_admin import actor_of
from accounts.web.display import links
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import SnoozeForm
from registry.models import Finding, SweepRun
from registry.ownership import findings
from registry.ownership.sweeps import retirement_sweep, rot_sweep, runs

_SWEEPS = {
    "rot": "Rot",
    "preview": "Retirement: only show what it would do",
    "retirement": "Retirement",
    "confirm": "Retirement, even if many qualify at once",
}


class SweepForm(forms.Form):
    sweep = forms.ChoiceField(choices=_SWEEPS, initial="rot", widget=forms.RadioSelect)


class SweptAdmin(ServiceAdmin):
    """A list that is only as true as the last sweep, and so says how that went."""

    change_list_template = "admin/registry/swept_list.html"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        last = runs.real_runs(SweepRun.Kind.ROT).exclude(ended_at=None).first()
        context = {"overdue": runs.overdue(), "last_sweep": last}
        return super().changelist_view(request, context)


@admin.register(Finding)
class FindingAdmin(SweptAdmin):
    list_display = ("kind", "level", "repository", "message", "shown_state", "first_seen_at")
    list_filter = ("state", "severity", "kind", "repository")
    search_fields = ("message",)
    fields = (
        *("kind", "level", "shown_state", "repository", "maintainer", "message", "hint"),
        *("shown_evidence", "owner_rows", "first_seen_at", "last_seen_at", "snoozed_until"),
        "resolved_at",
    )
    actions = ("snooze",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Finding]:
        return findings.visible_findings(actor_of(request)).order_by("-resolved_at", "-pk")

    def offers(self, actor: Actor, row: Finding) -> list[str]:
        return [] if row.resolved_at else ["snooze"]

    @admin.display(description="Severity", ordering="severity")
    def level(self, finding: Finding) -> str:
        return format_html('<span class="state {0}">{0}</span>', finding.severity)

    @admin.display(description="Evidence")
    def shown_evidence(self, finding: Finding) -> str:
        cells = (
            (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            for name, value in finding.evidence.items()
        )
        return format_html_join("", '<div class="text">{}: {}</div>', cells) or "-"

    def owner_rows(self, finding: Finding) -> str:
        return links(finding.rows.select_related("area", "maintainer"), str)

    @admin.action(description="Snooze", permissions=["administrator"])
    def snooze(self, request: HttpRequest, rows: QuerySet[Finding]) -> HttpResponse | None:
        def snooze(actor: Actor, finding: Finding, **values: Any) -> str:
            return f"{finding} is {findings.snooze(actor, finding, **values).state}."

        return self.ask(request, rows, "Snooze", SnoozeForm, snooze)


@admin.register(SweepRun)
class SweepRunAdmin(SweptAdmin):
    list_display = ("__str__", "started_at", "started_by", "result", "counted", "shown_notes")
    list_filter = ("kind", "outcome", "is_scheduled")
    fields = (
        *("result", "started_by", "started_at", "ended_at", "counted", "shown_notes"),
        *("shown_steps", "examined"),
    )
    add_form = SweepForm
    add_title = "Run a sweep"

    @admin.display(description="Outcome", ordering="outcome")
    def result(self, run: SweepRun) -> str:
        preview = "preview" * run.is_preview
        return format_html('<span class="state {0}">{0}</span> {1}', run.outcome, preview)

    @admin.display(description="Counts")
    def counted(self, run: SweepRun) -> str:
        return ", ".join(f"{count} {name}" for name, count in run.counts.items()) or "-"

    @admin.display(description="Notes")
    def shown_notes(self, run: SweepRun) -> str:
        return format_html_join("", "<div>{}</div>", ([note] for note in run.notes)) or "-"

    @admin.display(description="Steps")
    def shown_steps(self, run: SweepRun) -> str:
        cells = ((step["maintainer"], step["from"], step["to"], step["why"]) for step in run.steps)
        return format_html_join("", "<div>{}: {} → {}. {}</div>", cells) or "-"

    def examined(self, run: SweepRun) -> str:
        return ", ".join(f"{name} at {commit[:10]}" for name, commit in run.commits.items()) or "-"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor, chosen = actor_of(request), values["sweep"]
        options = {name: chosen == name for name in ("preview", "confirm")}
        run = (
            rot_sweep.sweep(actor) if chosen == "rot" else retirement_sweep.sweep(actor, **options)
        )
        return self.done(request, f"{run} has ended.", run)
