"""Each repository's CODEOWNERS file: how it was imported, and the patch that it needs."""

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.acting_admin import Done
from accounts.web.forms import ReasonForm
from accounts.web.service_admin import ServiceAdmin
from registry.models import OwnerSource
from registry.ownership import codeowners_export, maintainers

Rows = QuerySet[OwnerSource]


@admin.register(OwnerSource)
class OwnerSourceAdmin(ServiceAdmin):
    list_display = ("repository", "truth", "path", "dialect", "problem")
    list_select_related = ("repository",)
    fields = ("repository", "truth", "path", "dialect", "commit", "problem", "stewards", "patch")
    actions = ("queue_patch", "register")

    @admin.display(description="Source of truth")
    def truth(self, source: OwnerSource) -> str:
        return f"the {source.policy.source}"

    def stewards(self, source: OwnerSource) -> str:
        return ", ".join(source.policy.stewards) or "None are named, so it is the administrators."

    @admin.display(description="Proposed patch")
    def patch(self, source: OwnerSource) -> str:
        try:
            _survey, proposal = codeowners_export.look(source.repository)
        except Refusal as refusal:
            return str(refusal)
        notes = format_html_join("", "<div>{}</div>", ([note] for note in proposal.notes))
        diff = format_html("<pre>{}</pre>", proposal.diff) if proposal.diff else "None."
        return format_html("{}{}", diff, notes)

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
