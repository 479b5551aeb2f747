"""The base of every admin page: rows are read-only, and each change goes through a service."""

from collections.abc import Iterable
from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.text import capfirst

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.acting_admin import ActingAdmin, actor_of, has_role


class ReasonedActionForm(ActionForm):
    # The action's own form judges it, and gives it back if it is refused.
    reason = forms.CharField(required=False, label="Reason:")


class ServiceAdmin(ActingAdmin):
    # The form behind "Add", and the role that it takes. `add` receives its values.
    add_form: type[forms.Form] | None = None
    add_role = Role.ADMIN
    # Its fields that take a higher role.
    add_field_roles: ClassVar[dict[str, Role]] = {}
    add_title = "Add"
    when_empty = ""
    action_form: ClassVar[type[ActionForm]] = ReasonedActionForm
    change_list_template = "admin/service_list.html"

    @admin.display(description="State", ordering="state")
    def shown_state(self, row: Any) -> str:
        reason = getattr(row, "reason", None)
        code = reason.get("code", "") if isinstance(reason, dict) else ""
        why = "" if code == row.state else code
        return format_html('<span class="state {0}">{0}</span> {1}', row.state, why)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        raise NotImplementedError

    def offers(self, actor: Actor, row: Any) -> Iterable[str]:
        """The actions that would do something to the row for this actor. It makes no query."""
        return map(str, self.actions or ())

    def buttons(self, request: HttpRequest, row: Any) -> list[tuple[str, str]]:
        """The name and the label of each, for `admin/parts/buttons.html`."""
        allowed: Any = self.get_actions(request)
        offered = self.offers(actor_of(request), row)
        return [(name, allowed[name][2]) for name in offered if name in allowed]

    def notices(self) -> Iterable[str]:
        """What to say above the list."""
        return ()

    def row_page(self, request: HttpRequest, row: Any) -> HttpResponse:
        """The stock page, unless a subclass has one of its own."""
        return self.stock_page(request, row)

    def stock_page(self, request: HttpRequest, row: Any, **context: Any) -> HttpResponse:
        context |= {"title": str(row), "subtitle": None, "buttons": self.buttons(request, row)}
        return self.changeform_view(request, str(row.pk), "", context)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_role(request, Role.VIEWER)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.add_form is not None and has_role(request, self.add_role)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_agent_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.AGENT)

    def has_dispatcher_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.DISPATCHER)

    def has_administrator_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.ADMIN)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # The stock view would hold a transaction open while a remote is asked.
        if self.add_form is None or not self.has_add_permission(request):
            raise PermissionDenied
        actor = actor_of(request)
        beyond = [name for name, role in self.add_field_roles.items() if not actor.has(role)]
        # Django leaves out a field that a subclass sets to None.
        form = type(self.add_form.__name__, (self.add_form,), dict.fromkeys(beyond))
        return self.form_page(request, self.add_title, form, self.add)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self.viewed(request, object_id)
        return self.press(request, row) if request.method == "POST" else self.row_page(request, row)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = capfirst(self.opts.verbose_name_plural)
        context = {"title": title, "add_title": self.add_title, "when_empty": self.when_empty}
        context["notices"] = self.notices  # type: ignore[assignment]
        response = super().changelist_view(request, context | (extra_context or {}))
        shown = response.context_data if isinstance(response, TemplateResponse) else None
        if shown and shown.get("action_form"):
            self._offer_what_applies(actor_of(request), shown)
        return response

    def _offer_what_applies(self, actor: Actor, shown: dict[str, Any]) -> None:
        offered = {name for row in shown["cl"].result_list for name in self.offers(actor, row)}
        menu = shown["action_form"].fields["action"]
        menu.choices = [(name, label) for name, label in menu.choices if name in {"", *offered}]
        shown["offers_nothing"] = len(menu.choices) == 1

    def viewed(self, request: HttpRequest, object_id: str) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        return row
