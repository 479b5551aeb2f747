"""Accounts, with the stock forms."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.contrib.auth.models import Group
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect

from accounts import administrators, audit, leaks, signals
from accounts.errors import Refusal
from accounts.models import Role, User
from accounts.web.acting_admin import actor_of, has_role
from accounts.web.audited_admin import AuditedAdmin
from accounts.web.forms import reason_field, words_of

# Roles take the place of groups and permissions.
admin.site.unregister(Group)


_LABELS = {"is_staff": "Can log in"}
_HELP = {
    "is_staff": "To these pages. Tokens work either way.",
    "email": "The address that their commits bear, so that they never approve their own. "
    "Any others are aliases of their maintainer.",
}


class NewAccountForm(AdminUserCreationForm):
    email = forms.EmailField(label="Email address", help_text=_HELP["email"])
    is_staff = forms.BooleanField(
        label=_LABELS["is_staff"], help_text=_HELP["is_staff"], initial=True, required=False
    )


class AccountForm(UserChangeForm):  # type: ignore[type-arg]
    reason = reason_field()

    class Meta:
        labels, help_texts = _LABELS, _HELP

    def clean(self) -> None:
        values = self.cleaned_data
        is_demoted = "role" in self.changed_data and values.get("role") != Role.ADMIN
        try:
            leaks.check_field("reason", values.get("reason"))
            if values["is_active"]:
                signals.account_activating.send(None, account=self.instance)
            if is_demoted or not (values["is_active"] and values["is_staff"]):
                administrators.require_another(self.instance)
        except Refusal as refusal:
            raise forms.ValidationError(words_of(refusal)) from None


@admin.register(User)
class AccountAdmin(AuditedAdmin, UserAdmin):  # type: ignore[type-arg]
    form = AccountForm
    add_form = NewAccountForm
    list_display = ("username", "email", "kind", "shown_role", "can_log_in", "last_login")
    list_filter = ("kind", "role", "is_active")
    filter_horizontal = ()
    fieldsets = (
        (None, {"fields": ("username", "password", "kind", "email")}),
        ("Rights", {"fields": ("role", "is_staff", "is_active")}),
        (None, {"fields": ("reason",)}),
    )
    add_fieldsets = (
        (None, {"fields": ("username", "email", "usable_password", "password1", "password2")}),
        ("Rights", {"fields": ("role", "is_staff")}),
    )

    @admin.display(description="Role", ordering="role")
    def shown_role(self, user: User) -> str:
        return user.role_now if user.is_active else "none: deactivated"

    @admin.display(boolean=True, ordering="is_staff")
    def can_log_in(self, user: User) -> bool:
        return user.is_staff and user.is_active

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> tuple[str, ...]:
        # The audit trail knows an account by its name.
        return ("username",) if obj else ()

    def has_module_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.ADMIN)

    def has_view_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return has_role(request, Role.ADMIN)

    has_change_permission = has_view_permission
    has_add_permission = has_module_permission

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        # Otherwise a superuser would stay an administrator whatever role was chosen.
        obj.is_superuser = obj.is_superuser and "role" not in form.changed_data
        super().save_model(request, obj, form, change)
        if change and (names := [name for name in form.changed_data if name != "reason"]):
            before = {name: form.initial.get(name) for name in names}
            after = {name: getattr(obj, name) for name in names}
            details = {"before": before, "after": after, "reason": form.cleaned_data["reason"]}
            changes = self.construct_change_message(request, form, [])
            self._record(request, "account.changed", obj, changes=changes, **details)
            if "kind" in names and hasattr(obj, "maintainer"):
                signals.account_enrolled.send(
                    None, actor=actor_of(request), account=obj, sponsor=None
                )

    def changeform_view(self, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        with audit.watching():
            return super().changeform_view(request, *arguments, **options)

    def response_change(self, request: HttpRequest, obj: User) -> HttpResponse:
        if not audit.has_recorded():
            messages.warning(request, f"Nothing changed. {obj} is as it was.")
            return redirect(request.path)
        response = super().response_change(request, obj)
        is_locked_out = obj == request.user and obj.role_now != Role.ADMIN
        return redirect("admin:index") if is_locked_out else response

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        with transaction.atomic():
            return super().user_change_password(request, id, form_url)

    def log_addition(self, request: HttpRequest, obj: User, message: Any) -> Any:
        self._record(request, "account.created", obj)
        try:
            signals.account_enrolled.send(None, actor=actor_of(request), account=obj, sponsor=None)
        except Refusal as refusal:
            messages.warning(request, f"It has no maintainer: {refusal} {refusal.hint}")
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        if request.resolver_match and "password" in str(request.resolver_match.url_name):
            self._record(request, "account.changed", obj, changes=message, message="New password.")
        return super().log_change(request, obj, message)

    def _record(self, request: HttpRequest, action: str, user: User, **more: Any) -> None:
        rights = {name: getattr(user, name) for name in ("kind", "role", "is_staff", "is_active")}
        audit.record(actor_of(request), action, user.subject, **rights, **more)


def change_own_password(request: HttpRequest) -> HttpResponse:
    """The stock page, with an event."""
    with transaction.atomic():
        response = admin.site.password_change(request)
        if isinstance(response, HttpResponseRedirect):
            actor = actor_of(request)
            audit.record(actor, "account.changed", actor.account.subject, message="New password.")
    return response
