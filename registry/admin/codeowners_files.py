"""Each repository's CODEOWNERS file: how it was imported, and the patch that it needs."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.acting_admin import Done
from accounts.web.forms import ReasonForm
from accounts.web.service_admin import ServiceAdmin
from registry.models import OwnerRow, OwnerSource
from registry.ownership import codeowners_export, maintainers

Rows = QuerySet[OwnerSource]


@admin.register(OwnerSource)
class OwnerSourceAdmin(ServiceAdmin):
    list_display = ("repository", "truth", "path", "dialect", "problem")
    list_select_related = ("repository",)
    fields = ("repository", "truth", "path", "dialect", "commit", "problem", "stewards")
    actions = ("queue_patch", "register")
    change_form_template = "admin/registry/codeowners_file.html"

    def get_queryset(self, request: HttpRequest) -> Rows:
        unknown = OwnerRow.objects.filter(
            area__repository=OuterRef("repository"), maintainer=None, ended_at=None
        )
        return OwnerSource.objects.annotate(names_unknown=Exists(unknown))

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
        def register(actor: Actor, source: OwnerSource) -> Done:
            added = ", ".join(map(str, maintainers.add_unknown(actor, source.repository)))
            return Done(f"Added {added}.", unchanged=f"{source} names nobody who is unknown.")

        return self.ask(request, rows, "Add unknown owners", forms.Form, register, at_once=True)
