"""The base of every admin page: rows are read-only, and each change goes through a service."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import AdminForm
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Event, Role, User

Row = TypeVar("Row")

MOST_SHOWN = 200


def actor_of(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor.of_user(request.user)


def has_role(request: HttpRequest, role: Role) -> bool:
    return request.user.is_authenticated and actor_of(request).has(role)


def page_of(row: Any) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


def timeline(subject: str) -> list[Event]:
    return list(Event.objects.filter(subject=subject).order_by("-pk")[:MOST_SHOWN])[::-1]


class ServiceAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    # The form behind "Add", and the role that it takes. `add` receives its values.
    add_form: type[forms.Form] | None = None
    add_role = Role.ADMIN
    add_title = "Add"

    class Media:
        css = {"all": ["accounts/admin.css"]}

    @admin.display(description="State", ordering="state")
    def shown_state(self, row: Any) -> str:
        code = (getattr(row, "reason", None) or {}).get("code", "")
        why = "" if code == row.state else code
        return format_html('<span class="state {0}">{0}</span> {1}', row.state, why)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        raise NotImplementedError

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

    def has_administrator_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.ADMIN)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # The stock view would hold a transaction open while a remote is asked.
        if self.add_form is None or not self.has_add_permission(request):
            raise PermissionDenied
        return self.form_page(request, self.add_title, self.add_form, self.add)

    def viewed(self, request: HttpRequest, object_id: str) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        return row

    def form_page(
        self,
        request: HttpRequest,
        title: str,
        form_class: type[forms.Form],
        act: Callable[[HttpRequest, dict[str, Any]], HttpResponse],
    ) -> HttpResponse:
        is_sent = request.method == "POST"
        form = (
            form_class(request.POST, request.FILES)
            if is_sent
            else form_class(initial=request.GET.dict())
        )
        if is_sent and form.is_valid():
            try:
                return act(request, form.cleaned_data)
            except Refusal as refusal:
                form.add_error(None, f"{refusal} {refusal.hint}")
        fieldsets: Any = [(None, {"fields": list(form.fields)})]
        shown = AdminForm(form, fieldsets, {})  # type: ignore[arg-type]
        return self.page(request, "admin/service_form.html", title=title, form=shown)

    def page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        shared = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "most_shown": MOST_SHOWN,
        }
        return TemplateResponse(request, template, shared | context)

    def done(self, request: HttpRequest, message: str, row: Any) -> HttpResponse:
        messages.success(request, message)
        return HttpResponseRedirect(page_of(row))

    def press(
        self,
        request: HttpRequest,
        row: Row,
        buttons: Mapping[str, Callable[[Actor, Row], Row | None]],
    ) -> HttpResponse:
        """Run the service behind a button on a row's page, then show the row that came of it."""
        if (service := buttons.get(request.POST.get("button", ""))) is None:
            raise PermissionDenied
        try:
            row = service(actor_of(request), row) or row
        except Refusal as refusal:
            messages.error(request, f"{refusal} {refusal.hint}")
        return HttpResponseRedirect(page_of(row))

    def for_each(
        self, request: HttpRequest, rows: Iterable[Row], act: Callable[[Actor, Row], str]
    ) -> None:
        """Run a service on each row, and say what came of it."""
        for row in rows:
            try:
                messages.success(request, act(actor_of(request), row))
            except Refusal as refusal:
                messages.error(request, f"{row}: {refusal} {refusal.hint}")
