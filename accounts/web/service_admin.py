"""The base of every admin page: rows are read-only, and each change goes through a service."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm, AdminForm
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role, User
from accounts.web.audited_admin import MOST_SHOWN, AuditedAdmin, timeline

__all__ = ["MOST_SHOWN", "ServiceAdmin", "actor_of", "has_role", "links", "page_of", "timeline"]

Row = TypeVar("Row")


def actor_of(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor.of_user(request.user)


def has_role(request: HttpRequest, role: Role) -> bool:
    return request.user.is_authenticated and actor_of(request).has(role)


def page_of(row: Any) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


def links(rows: QuerySet[Any], label: Callable[[Any], str]) -> str:
    shown = ((page_of(row), label(row)) for row in rows[:MOST_SHOWN])
    return format_html_join("", '<div><a href="{}">{}</a></div>', shown) or "-"


class ReasonedActionForm(ActionForm):
    reason = forms.CharField(max_length=2000, required=False, label="Reason:")


class ServiceAdmin(AuditedAdmin):
    # The form behind "Add", and the role that it takes. `add` receives its values.
    add_form: type[forms.Form] | None = None
    add_role = Role.ADMIN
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

    def offers(self, row: Any) -> Iterable[str]:
        """The actions that the row's own page has buttons for."""
        return map(str, self.actions or ())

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

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = capfirst(self.opts.verbose_name_plural)
        context = {"title": title, "add_title": self.add_title, "when_empty": self.when_empty}
        context |= extra_context or {}
        response = super().changelist_view(request, context)
        is_done = isinstance(response, HttpResponseRedirect)
        if is_done and (row := self.get_object(request, request.POST.get("from_row", ""))):
            return HttpResponseRedirect(page_of(row))
        return response

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        row, allowed = self.viewed(request, object_id or ""), self.get_actions(request)
        offered = [(name, allowed[name][2]) for name in self.offers(row) if name in allowed]  # type: ignore[index]
        context = {"title": str(row), "subtitle": None, "offered": offered}
        return super().changeform_view(request, object_id, form_url, context)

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
        return self.page(request, "admin/service_form.html", title=title, form=_laid_out(form))

    def ask(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        title: str,
        form_class: type[forms.Form],
        act: Callable[..., str],
        *,
        initial: Mapping[str, Any] | None = None,
        template: str = "admin/service_form.html",
        **context: Any,
    ) -> HttpResponse | None:
        """An action that needs values: show its form, and then run it on each row with them."""
        sent = request.POST
        form = form_class(sent) if "answered" in sent else None
        if form and "again" not in sent and form.is_valid():
            values = form.cleaned_data
            self.for_each(request, rows, lambda actor, row: act(actor, row, **values))
            return None
        if form is None or "again" in sent:
            form = form_class(initial={**(initial or {}), **sent.dict()})
        kept = ("action", "select_across", "_selected_action", "from_row")
        carried = [
            ("answered", "1"),
            *((name, value) for name in kept for value in sent.getlist(name)),
        ]
        shown = {"form": _laid_out(form), "carried": carried, "chosen": list(rows)}
        return self.page(request, template, title=title, **shown, **context)

    def only_one(self, request: HttpRequest, rows: QuerySet[Any]) -> Any:
        if rows.count() == 1:
            return rows.get()
        return messages.error(request, "Choose just one for that.")

    def reason_given(self, request: HttpRequest) -> str:
        return request.POST.get("reason", "").replace("\0", "").strip()[:2000]

    def apply(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        service: Callable[..., object],
        outcome: str,
    ) -> None:
        """An action that needs no more than the reason."""
        why = self.reason_given(request)
        self.for_each(request, rows, lambda by, row: f"{service(by, row, reason=why)} {outcome}.")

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
        buttons: Mapping[str, Callable[[Actor, Row, str], Row | None]],
    ) -> HttpResponse:
        """Run the service behind a button on a row's page, then show the row that came of it."""
        if (service := buttons.get(request.POST.get("button", ""))) is None:
            raise PermissionDenied
        try:
            row = service(actor_of(request), row, self.reason_given(request)) or row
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


def _laid_out(form: forms.Form) -> AdminForm:
    fieldsets: Any = [(None, {"fields": list(form.fields)})]
    return AdminForm(form, fieldsets, {})  # type: ignore[arg-type]
