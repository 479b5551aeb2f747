"""Each repository's CODEOWNERS file: how it was imported, and the patch that it needs."""

import re
from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.acting_admin import Done
from accounts.web.forms import ReasonForm
from accounts.web.service_admin import ServiceAdmin
from registry.admin.pending import pending_notices
from registry.codeowners.rules import counted
from registry.models import Maintainer, OwnerRow, OwnerSource
from registry.ownership import codeowners_export, maintainers

Rows = QuerySet[OwnerSource]

_SOUNDS_LIKE_AGENT = re.compile(r"bot\b|\bagent", re.IGNORECASE)
# Django takes at most 1,000 fields in a request.
_MOST_ASKED = 500


@admin.register(OwnerSource)
class OwnerSourceAdmin(ServiceAdmin):
    list_display = ("repository", "truth", "path", "dialect", "condition")
    list_select_related = ("repository",)
    fields = ("repository", "truth", "path", "dialect", "commit", "problems", "stewards")
    actions = ("queue_patch", "register")
    change_form_template = "admin/registry/codeowners_file.html"

    def get_queryset(self, request: HttpRequest) -> Rows:
        unknown = OwnerRow.objects.filter(
            area__repository=OuterRef("repository"), maintainer=None, ended_at=None
        )
        return OwnerSource.objects.annotate(names_unknown=Exists(unknown))

    def notices(self) -> Iterable[str]:
        return pending_notices()

    def offers(self, actor: Actor, row: Any) -> list[str]:
        has_patch = getattr(row, "has_patch", False)
        return ["queue_patch"] * has_patch + ["register"] * row.names_unknown

    def row_page(self, request: HttpRequest, row: Any) -> HttpResponse:
        """Only git knows whether there is a patch, so only this page offers to queue it."""
        context: dict[str, Any] = {}
        try:
            _survey, context["proposal"] = codeowners_export.look(row.repository)
            row.has_patch = not context["proposal"].is_empty
        except Refusal as refusal:
            context["problem"] = str(refusal)
        return self.stock_page(request, row, **context)

    @admin.display(description="Source of truth")
    def truth(self, source: OwnerSource) -> str:
        return f"the {source.policy.source}"

    @admin.display(description="Problems")
    def condition(self, source: OwnerSource) -> str:
        lines = counted(len(source.skipped), "faulty line") if source.skipped else ""
        trouble = "unreadable" if source.problem else lines
        return format_html('<span class="state error">{}</span>', trouble) if trouble else "none"

    def problems(self, source: OwnerSource) -> str:
        told = ([words] for words in (source.problem, *source.skipped) if words)
        return format_html_join("", '<div class="text">{}</div>', told) or "None."

    def stewards(self, source: OwnerSource) -> str:
        return ", ".join(source.policy.stewards) or "None are named, so it is the administrators."

    @admin.action(description="Queue the patch", permissions=["administrator"])
    def queue_patch(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def queue(actor: Actor, source: OwnerSource, reason: str) -> str:
            submit = codeowners_export.prepare_queueing(actor, source.repository, reason)
            return f"The patch for {source.repository} is entry {submit()}."

        return self.ask(request, rows, "Queue the patch", ReasonForm, queue, at_once=True)

    @admin.action(description="Add unknown owners as maintainers", permissions=["administrator"])
    def register(self, request: HttpRequest, rows: Rows) -> HttpResponse | None:
        def register(actor: Actor, source: OwnerSource, **kinds: str) -> Done:
            added = maintainers.add_unknown(actor, source.repository, kinds)
            told = ", ".join(f"{maintainer} ({maintainer.kind})" for maintainer in added)
            return Done(f"Added {told}.", unchanged=f"{source} names nobody who is unknown.")

        if (source := self.only_one(request, rows)) is None:
            return None
        unknown = list(maintainers.unknown_owners(source.repository).items())[:_MOST_ASKED]
        form = type(
            "KindsForm", (forms.Form,), {name: _kind_field(name, kind) for name, kind in unknown}
        )
        notes = ["The file does not say who is an agent. You become the sponsor of those who are."]
        return self.ask(request, [source], "Add unknown owners", form, register, notes=notes)


def _kind_field(name: str, kind: str) -> forms.Field:
    is_agent = kind == Maintainer.Kind.PERSON and _SOUNDS_LIKE_AGENT.search(name)
    initial = Maintainer.Kind.AGENT if is_agent else kind
    return forms.ChoiceField(label=name, choices=Maintainer.Kind.choices, initial=initial)
