"""Owner rows: all of them, and those that are stale."""

from collections.abc import Iterable
from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.db.models import Min, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join

from accounts.actors import Actor
from accounts.models import Event, Role
from accounts.web.acting_admin import actor_of
from accounts.web.audited_admin import timeline
from accounts.web.display import MOST_SHOWN, moment, page_of, without_flags
from accounts.web.forms import ReasonForm, reason_field
from registry.admin.forms import HandleField, SnoozeForm
from registry.admin.pending import pending_notices
from registry.admin.retirement_page import ask_to_retire, may_offer_to_retire
from registry.admin.sweeps import SweptAdmin
from registry.models import Finding, OwnerRow, StaleOwnerRow
from registry.models.sweeps import ROT_KINDS, SEVERITIES
from registry.ownership import findings, maintainer_selectors, rows

Rows = QuerySet[OwnerRow]


class ReassignmentForm(forms.Form):
    successor = HandleField()
    reason = reason_field()


class _ByFinding(admin.SimpleListFilter):
    options: list[tuple[str, str]]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return self.options

    def queryset(self, request: HttpRequest, queryset: Rows) -> Rows:
        wanted = {str(self.parameter_name): self.value(), "resolved_at": None}
        return (
            queryset.filter(rows.is_stale(**wanted))
            if self.value() in dict(self.options)
            else queryset
        )


class ByKind(_ByFinding):
    title, parameter_name = "cause", "kind"
    options = [pair for pair in ROT_KINDS if pair[0] in findings.OF_ROWS]


class BySeverity(_ByFinding):
    title, parameter_name, options = "severity", "severity", SEVERITIES


class BySnooze(admin.SimpleListFilter):
    title, parameter_name = "snooze", "snoozed"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Snoozed")]

    def choices(self, changelist: Any) -> Any:
        unfiltered, *others = super().choices(changelist)
        return [{**unfiltered, "display": "Not snoozed"}, *others]

    def queryset(self, request: HttpRequest, queryset: Rows) -> Rows:
        state = Finding.State.SNOOZED if self.value() else Finding.State.OPEN
        return queryset.filter(rows.is_stale(state=state))


@admin.register(OwnerRow)
class OwnerRowAdmin(SweptAdmin):
    when_empty = "Each owner of each rule in a CODEOWNERS file gets a row."
    list_display: Any = ("owner", "area", "repository", "role", "standing", "why")
    list_filter: ClassVar[Any] = ("state", "role", "area__repository", "maintainer__kind")
    search_fields = ("handle", "maintainer__handle", "area__name")
    fields = (
        *("maintainer", "handle", "area", "repository", "role", "standing", "why", "advice"),
        *("last_activity", "confirmed_at", "created_at", "ended_at", "successor"),
    )
    actions = ("confirm", "reassign", "snooze", "end", "retire")

    def get_queryset(self, request: HttpRequest) -> Rows:
        actor = actor_of(request)
        is_theirs = Q(maintainer__in=maintainer_selectors.spoken_for(actor))
        return rows.visible_rows(actor).annotate(is_theirs=is_theirs)

    def offers(self, actor: Actor, row: Any) -> list[str]:
        if row.ended_at:
            is_vacant = row.ending in rows.LEFT_VACANT and not (row.successor or row.area.ended_at)
            return ["reassign"] * is_vacant
        is_settled = row.state == OwnerRow.State.ACTIVE and not row.is_leaving
        may_confirm = actor.has(Role.ADMIN) or (row.is_theirs and is_settled)
        applies = {
            "confirm": may_confirm and not rows.why_confirming_is_futile(row, row.rot),
            "reassign": True,
            "snooze": row.rot,
            "end": not row.is_leaving or row.successor,
            "retire": row.maintainer and may_offer_to_retire(actor, row.maintainer),
        }
        return [name for name, is_offered in applies.items() if is_offered]

    def notices(self) -> Iterable[str]:
        return pending_notices()

    def trail_of(self, row: OwnerRow) -> list[Event]:
        return timeline(row.subject, *(finding.subject for finding in row.findings.all()))

    @admin.display(ordering="handle")
    def owner(self, row: OwnerRow) -> str:
        return row.owner

    @admin.display(ordering="area__repository__name")
    def repository(self, row: OwnerRow) -> str:
        return row.area.repository.name

    @admin.display(description="State", ordering="state")
    def standing(self, row: OwnerRow) -> str:
        taken = f", to {row.successor}" if row.successor else ""
        note = row.ending.replace("_", " ") + taken if row.ended_at else row.under_way
        return format_html("{} {}", self.shown_state(row), note)

    @admin.display(ordering="last_activity_at")
    def last_activity(self, row: OwnerRow) -> str:
        return moment(row.last_activity_at) if row.last_activity_at else "none seen"

    @admin.display(description="Why it is stale")
    def why(self, row: OwnerRow) -> str:
        line = '<div><a class="state {}" href="{}">{}</a> {}{}</div>'
        cells = (
            (f.severity, page_of(f), f.kind, f.message, " (snoozed)" * bool(f.snoozed_until))
            for f in row.rot
        )
        return format_html_join("", line, cells) or "-"

    @admin.display(description="What to do")
    def advice(self, row: OwnerRow) -> str:
        hints = ([without_flags(finding.hint)] for finding in row.rot)
        return format_html_join("", "<div>{}</div>", hints) or "-"

    @admin.action(description="Confirm", permissions=["agent"])
    def confirm(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def confirm(actor: Actor, row: OwnerRow, reason: str) -> str:
            rows.confirm(actor, row, reason)
            told = [f"{row} is confirmed."]
            if row.successor:
                told.append(f"It no longer goes to {row.successor}.")
            left = (f.message for f in row.rot if f.kind not in findings.OF_ONE_ROW)
            return " ".join([*told, *(f"It is still stale: {why}" for why in left)])

        return self.ask(request, chosen, "Confirm", ReasonForm, confirm, at_once=True)

    @admin.action(description="Reassign", permissions=["administrator"])
    def reassign(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def reassign(actor: Actor, row: OwnerRow, **values: Any) -> str:
            return _told(rows.reassign(actor, row, **values), "takes over")

        new_owners = {
            row: [
                candidate.get("maintainer") or candidate["author"]
                for f in row.rot
                for candidate in f.evidence.get("successors", ())
            ]
            for row in chosen
        }
        notes = [
            f"{row.area} is changed most by {', '.join(each)}."
            for row, each in new_owners.items()
            if each
        ]
        notes += [
            f"{row} is to go to {row.successor}. Whomever you choose replaces them."
            for row in new_owners
            if row.successor
        ]
        return self.ask(
            request, list(new_owners), "Reassign", ReassignmentForm, reassign, notes=notes
        )

    @admin.action(description="Snooze", permissions=["administrator"])
    def snooze(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def snooze(actor: Actor, finding: Finding, **values: Any) -> str:
            return (
                f"{findings.snooze(actor, finding, **values).state.capitalize()}: {finding.message}"
            )

        concerned = list(dict.fromkeys(finding for row in chosen for finding in row.rot))
        notes = [finding.message for finding in concerned[:MOST_SHOWN]] or ["They have no finding."]
        notes.append("A finding is snoozed for every row that it concerns.")
        return self.ask(request, concerned, "Snooze", SnoozeForm, snooze, notes=notes)

    @admin.action(description="End the row", permissions=["administrator"])
    def end(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def end(actor: Actor, row: OwnerRow, reason: str) -> str:
            return _told(rows.end(actor, row, reason), "gives up")

        notes = ["Nobody takes their place. To name someone, reassign the row instead."]
        return self.ask(request, chosen, "End the row", ReasonForm, end, notes=notes)

    @admin.action(description="Retire the owner", permissions=["administrator"])
    def retire(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        owners = list(dict.fromkeys(row.maintainer for row in chosen if row.maintainer))
        if not owners:
            messages.error(request, "That name is no maintainer's. Reassign or end its rows.")
        return ask_to_retire(self, request, owners) if owners else None


@admin.register(StaleOwnerRow)
class StaleOwnerRowAdmin(OwnerRowAdmin):
    list_display = ("owner", "area", "repository", "standing", "why", "since")
    list_filter = (ByKind, BySeverity, "area__repository", "maintainer__kind", BySnooze)
    show_full_result_count = False
    when_empty = "No owner row is stale."

    def get_queryset(self, request: HttpRequest) -> Rows:
        since = Min("findings__first_seen_at", filter=Q(findings__resolved_at=None))
        return (
            super().get_queryset(request).annotate(stale_since=since).order_by("stale_since", "pk")
        )

    @admin.display(description="Stale since", ordering="stale_since")
    def since(self, row: Any) -> str:
        return moment(row.stale_since)


def _told(row: OwnerRow, does: str) -> str:
    waits = row.is_leaving or row.state == OwnerRow.State.PROPOSED
    later = ' once the patch lands. Queue it under "CODEOWNERS files"' * waits
    return f"{row.owner} {does} {row.area}{later}."
