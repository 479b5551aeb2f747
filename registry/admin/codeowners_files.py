"""Each repository's CODEOWNERS file: how it was imported, and the patch that it needs."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.service_admin import ServiceAdmin
from registry.models import OwnerSource
from registry.ownership import codeowners_export, maintainers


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
    def queue_patch(self, request: HttpRequest, rows: QuerySet[OwnerSource]) -> None:
        def queue(actor: Actor, source: OwnerSource) -> str:
            submit = codeowners_export.prepare_queueing(
                actor, source.repository, self.reason_given(request)
            )
            return f"The patch for {source.repository} is entry {submit()}."

        self.for_each(request, rows, queue)

    @admin.action(description="Add unknown owners as maintainers", permissions=["administrator"])
    def register(self, request: HttpRequest, rows: QuerySet[OwnerSource]) -> None:
        def register(actor: Actor, source: OwnerSource) -> str:
            added = maintainers.add_unknown(actor, source.repository)
            return f"Added {', '.join(map(str, added)) or 'nobody'}."

        self.for_each(request, rows, register)
