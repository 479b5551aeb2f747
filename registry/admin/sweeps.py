"""Findings, and the runs of the sweeps."""

import json
from collections import defaultdict
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.timezone import now

from accounts.actors import SERVICE, Actor
from accounts.models import Event
from accounts.web.acting_admin import actor_of
from accounts.web.display import MOST_SHOWN, link, links, moment, without_flags
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import SnoozeForm
from registry.codeowners.rules import counted
from registry.models import Finding, SweepRun
from registry.ownership import findings
from registry.ownership.sweeps import retirement_sweep, rot_sweep, runs

_SWEEPS = {
    "rot": "Rot",
    "preview": "Retirement: only show what it would do",
    "retirement": "Retirement",
    "confirm": "Retirement, even if many qualify at once",
}
_OUTCOMES = {
    "ok": "complete",
    "partial": "in part",
    # By the kind of sweep.
    "rot unknown": "nothing could be read",
    "retirement unknown": "too early to judge everyone",
}
_STEPS = {"active": "kept", "notified": "given notice to", "retiring": "begun to retire"}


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
        *("kind", "level", "shown_state", "repository", "maintainer", "message", "advice"),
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

    @admin.display(description="What to do")
    def advice(self, finding: Finding) -> str:
        return without_flags(finding.hint) or "-"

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


class ByEffect(admin.SimpleListFilter):
    title, parameter_name = "effect", "changed"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Changed something")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        has_effect = ~Q(steps=[]) | Q(counts__opened__gt=0) | Q(counts__resolved__gt=0)
        return queryset.filter(has_effect, is_preview=False) if self.value() else queryset


@admin.register(SweepRun)
class SweepRunAdmin(SweptAdmin):
    list_display = ("__str__", "started", "result", "summary")
    list_filter = (ByEffect, "kind", "outcome", "is_scheduled")
    fields = (
        *("result", "started_by", "started_at", "ended_at", "summary"),
        *("shown_steps", "examined"),
    )
    add_form = SweepForm
    add_title = "Run a sweep"

    @admin.display(ordering="started_at")
    def started(self, run: SweepRun) -> str:
        who = "on schedule" if run.is_scheduled else f"by {run.started_by}"
        return format_html('{}<div class="quiet">{}</div>', moment(run.started_at), who)

    @admin.display(description="Outcome", ordering="outcome")
    def result(self, run: SweepRun) -> str:
        words = _OUTCOMES.get(f"{run.kind} {run.outcome}") or _OUTCOMES.get(run.outcome)
        shown = (run.outcome, words or run.outcome, "preview" * run.is_preview)
        return format_html('<span class="state {}">{}</span> {}', *shown)

    @admin.display(description="What it did")
    def summary(self, run: SweepRun) -> str:
        notes = ([without_flags(note)] for note in run.notes)
        return format_html(
            "{}{}", _what_it_did(run), format_html_join("", '<div class="quiet">{}</div>', notes)
        )

    @admin.display(description="In detail")
    def shown_steps(self, run: SweepRun) -> str:
        if run.kind == SweepRun.Kind.RETIREMENT:
            steps = ((s["maintainer"], s["from"], s["to"], s["why"]) for s in run.steps)
            return format_html_join("", "<div>{}: {} → {}. {}</div>", steps) or "-"
        during = Event.objects.filter(at__range=(run.started_at, run.ended_at or now()))
        own = during.filter(actor=SERVICE.name, action__in=("finding.opened", "finding.resolved"))
        events = list(own.order_by("pk")[:MOST_SHOWN])
        ids = [int(event.subject.partition(":")[2]) for event in events]
        found = Finding.objects.in_bulk(ids)
        changes = (
            (event.action.partition(".")[2], link(found[key], found[key].message))
            for event, key in zip(events, ids, strict=True)
        )
        return format_html_join("", "<div>{}: {}</div>", changes) or "-"

    def examined(self, run: SweepRun) -> str:
        return ", ".join(f"{name} at {commit[:10]}" for name, commit in run.commits.items()) or "-"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor, chosen = actor_of(request), values["sweep"]
        options = {name: chosen == name for name in ("preview", "confirm")}
        run = (
            rot_sweep.sweep(actor) if chosen == "rot" else retirement_sweep.sweep(actor, **options)
        )
        return self.done(request, f"{run} has ended.", run)


def _what_it_did(run: SweepRun) -> str:
    if run.kind == SweepRun.Kind.ROT:
        if not run.counts:
            return "It has not finished."
        opened, resolved, left = (run.counts[name] for name in ("opened", "resolved", "findings"))
        return f"It has opened {counted(opened, 'finding')} and resolved {resolved}. It saw {left}."
    by_deed = defaultdict(list)
    for step in run.steps:
        by_deed[_STEPS.get(step["to"], step["to"])].append(step["maintainer"])
    deeds = (f"{deed} {Truncator(', '.join(who)).chars(200)}" for deed, who in by_deed.items())
    start = "A real run would have" if run.is_preview else "It has"
    return f"{start} {'; '.join(deeds) or 'changed nobody'}."
