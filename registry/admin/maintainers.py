from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.acting_admin import actor_of
from accounts.web.display import link, links, moment
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import HandleField, WordsField
from registry.admin.retirement_page import ask_to_retire, may_offer_to_retire
from registry.models import Maintainer
from registry.ownership import maintainer_selectors, maintainers, retirement

Rows = QuerySet[Maintainer]


class EditForm(forms.Form):
    aliases = WordsField(help_text="Forge handles with their @, and email addresses.")
    sponsor = HandleField(required=False, help_text="Of an agent: a person or a team.")
    members = WordsField(help_text="Of a team: their handles.")
    is_exempt = forms.BooleanField(required=False, label="Exempt from the retirement sweep")
    reason = reason_field()


class MaintainerForm(EditForm):
    field_order = ["handle", "kind"]
    handle = forms.CharField(max_length=160, help_text="A name, or @org/team. It never changes.")
    kind = forms.ChoiceField(choices=Maintainer.Kind.choices)


class AwayForm(forms.Form):
    days = forms.IntegerField(initial=14, min_value=1, max_value=retirement.MOST_DAYS_AWAY)
    reason = reason_field()


@admin.register(Maintainer)
class MaintainerAdmin(ServiceAdmin):
    list_display = ("handle", "kind", "standing", "sponsor", "last_seen", "last_activity_at")
    list_filter = ("state", "kind", "is_exempt")
    search_fields = ("handle", "aliases")
    ordering = ("handle",)
    fields = (
        *("kind", "shown_state", "state_since", "due_at", "reason", "successor", "shown_account"),
        *("aliases", "sponsor", "members", "is_exempt", "last_seen", "last_activity_at"),
        *("open_rows", "takes_over", "open_findings"),
    )
    actions = ("edit", "go_away", "vouch", "retire", "reinstate")
    add_form = MaintainerForm
    add_title = "Add maintainer"

    def get_queryset(self, request: HttpRequest) -> Rows:
        actor = actor_of(request)
        is_theirs = Q(pk__in=maintainer_selectors.spoken_for(actor))
        visible = maintainer_selectors.visible_maintainers(actor)
        return visible.select_related("successor").annotate(is_theirs=is_theirs).order_by("handle")

    def offers(self, actor: Actor, row: Any) -> list[str]:
        if row.is_retired:
            return ["reinstate"]
        is_admin, is_team = actor.has(Role.ADMIN), row.kind == Maintainer.Kind.TEAM
        controls = is_admin or (row.is_theirs and not is_team)
        is_active = row.state == Maintainer.State.ACTIVE
        applies = {
            "edit": True,
            "go_away": controls and not (row.is_leaving or is_team),
            "vouch": controls and not is_active and (is_admin or not row.asked_by),
            "retire": may_offer_to_retire(actor, row),
        }
        return [name for name, is_offered in applies.items() if is_offered]

    @admin.display(description="State", ordering="state")
    def standing(self, maintainer: Maintainer) -> str:
        due, successor = maintainer.due_at, maintainer.successor
        until = format_html("<div>until {}</div>", moment(due)) if due else ""
        then = format_html("<div>successor: {}</div>", link(successor)) if successor else ""
        return format_html("{}{}{}", self.shown_state(maintainer), until, then)

    @admin.display(description="Takes over from")
    def takes_over(self, maintainer: Maintainer) -> str:
        return links(Maintainer.objects.filter(successor=maintainer, state="retiring"))

    @admin.display(description="Account")
    def shown_account(self, maintainer: Maintainer) -> str:
        account = maintainer.account
        return f"{account} ({account.email or 'no email address'})" if account else "-"

    @admin.display(description="Last request", ordering="last_seen_at")
    def last_seen(self, maintainer: Maintainer) -> str:
        return moment(maintainer.last_seen_at)

    @admin.display(description="Owns")
    def open_rows(self, maintainer: Maintainer) -> str:
        rows = maintainer.rows.filter(ended_at=None).select_related("area__repository", "successor")
        return links(
            rows,
            lambda row: (
                f"{row.area.repository}: {row.area} ({row.role}, {row.under_way or row.state})"
            ),
        )

    @admin.display(description="Findings")
    def open_findings(self, maintainer: Maintainer) -> str:
        return links(maintainer.findings.filter(resolved_at=None), lambda finding: finding.message)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        maintainer = maintainers.add(actor_of(request), **values)
        return self.done(request, f"Added {maintainer}.", maintainer)

    @admin.action(description="Edit", permissions=["administrator"])
    def edit(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def change(actor: Actor, row: Maintainer, **values: Any) -> str:
            # A sponsor who is leaving is not among the choices, and so was not taken out.
            if row.sponsor and not row.sponsor.is_leaving:
                values["sponsor"] = values["sponsor"] or ""
            return f"{maintainers.edit(actor, row, **values)} is saved."

        if (maintainer := self.only_one(request, rows)) is None:
            return None
        initial = {
            "aliases": " ".join(maintainer.aliases),
            "sponsor": maintainer.sponsor,
            "members": " ".join(map(str, maintainer.members.order_by("handle"))),
            "is_exempt": maintainer.is_exempt,
        }
        return self.ask(request, [maintainer], "Save", EditForm, change, initial=initial)

    @admin.action(description="Mark as away", permissions=["agent"])
    def go_away(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def leave(actor: Actor, row: Maintainer, **values: Any) -> str:
            return f"{retirement.go_away(actor, row, **values)} is away."

        return self.ask(request, rows, "Mark as away", AwayForm, leave)

    @admin.action(description="Vouch for", permissions=["agent"])
    def vouch(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        return self.apply(request, rows, "Vouch", retirement.vouch, "is active")

    @admin.action(description="Retire", permissions=["administrator"])
    def retire(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        return ask_to_retire(self, request, list(rows))

    @admin.action(description="Reinstate", permissions=["administrator"])
    def reinstate(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        outcome = "is back, and needs a new token"
        return self.apply(request, rows, "Reinstate", retirement.reinstate, outcome)
