from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse

from accounts import audit, feed, signals, tokens
from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Event, Role, Token, User
from accounts.web.acting_admin import actor_of, has_role
from accounts.web.audited_admin import AuditedAdmin
from accounts.web.service_admin import ServiceAdmin

# Roles take the place of groups and permissions.
admin.site.unregister(Group)


class AccountForm(UserChangeForm):  # type: ignore[type-arg]
    reason = forms.CharField(max_length=2000, required=False, help_text="For the audit trail.")

    def clean_is_active(self) -> bool:
        if self.cleaned_data["is_active"]:
            try:
                signals.account_activating.send(None, account=self.instance)
            except Refusal as refusal:
                raise forms.ValidationError(f"{refusal} {refusal.hint}") from None
        return bool(self.cleaned_data["is_active"])


@admin.register(User)
class AccountAdmin(AuditedAdmin, UserAdmin):  # type: ignore[type-arg]
    form = AccountForm
    list_display = ("username", "kind", "role_here", "is_staff", "is_active", "last_login")
    list_filter = ("kind", "role", "is_active")
    filter_horizontal = ()
    fieldsets = (
        (None, {"fields": ("username", "password", "kind", "email", "is_active")}),
        ("These pages", {"fields": ("is_staff", "role")}),
        (None, {"fields": ("reason",)}),
    )
    add_fieldsets = (*UserAdmin.add_fieldsets, ("These pages", {"fields": ("is_staff", "role")}))

    @admin.display(description="Role on these pages")
    def role_here(self, user: User) -> str:
        return ("admin" if user.is_superuser else user.role) if user.is_staff else "-"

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
        if change:
            names = [name for name in form.changed_data if name != "reason"]
            before = {name: form.initial.get(name) for name in names}
            after = {name: getattr(obj, name) for name in names}
            details = {"before": before, "after": after, "reason": form.cleaned_data["reason"]}
            changes = self.construct_change_message(request, form, [])
            self._record(request, "account.changed", obj, changes=changes, **details)
            if "kind" in names and hasattr(obj, "maintainer"):
                signals.account_enrolled.send(
                    None, actor=actor_of(request), account=obj, sponsor=None
                )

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


class TokenForm(forms.Form):
    name = forms.CharField(help_text="The account. A new name makes one, for an agent.")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.AGENT)
    repositories = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Names, with spaces between them. Leave it empty for all.",
    )
    days = forms.IntegerField(initial=tokens.DEFAULT_DAYS, label="Days until it expires")


@admin.register(Token)
class TokenAdmin(ServiceAdmin):
    list_display = (
        "__str__",
        "role",
        "scope",
        "ending",
        "expires_at",
        "last_used_at",
        "revoked_at",
    )
    list_filter = ("role",)
    search_fields = ("user__username",)
    exclude = ("digest",)
    actions = ("revoke",)
    add_form = TokenForm
    add_title = "Create token"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return tokens.visible_tokens(actor_of(request))

    def offers(self, actor: Actor, row: Token) -> list[str]:
        return [] if row.revoked_at else ["revoke"]

    def scope(self, token: Token) -> str:
        return ", ".join(token.repositories) or "all repositories"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        values["repositories"] = values["repositories"].replace(",", " ").split()
        token, secret = tokens.create_token(actor_of(request), **values)
        return self.page(
            request, "admin/new_token.html", title="New token", token=token, secret=secret
        )

    @admin.action(description="Revoke", permissions=["administrator"])
    def revoke(self, request: HttpRequest, rows: QuerySet[Token]) -> HttpResponse | None:
        def revoke(actor: Actor, token: Token, reason: str) -> Token:
            return tokens.revoke_token(actor, token.pk, reason)

        warning = "Whatever uses it stops at once. It cannot be brought back."
        return self.apply(request, rows, "Revoke", revoke, "is revoked", warning=warning)


@admin.register(Event)
class EventAdmin(ServiceAdmin):
    list_display = ("id", "at", "actor", "action", "repository", "subject")
    list_filter = ("repository", "action")
    date_hierarchy = "at"
    action_form = ActionForm
    actions = ("export",)
    search_fields = ("=actor", "=subject")
    search_help_text = "An actor's name, or a subject such as entry:12."

    def buttons(self, request: HttpRequest, row: Event) -> list[tuple[str, str]]:
        return []

    @admin.action(description="Export as JSON Lines", permissions=["view"])
    def export(self, request: HttpRequest, rows: QuerySet[Event]) -> StreamingHttpResponse:
        headers = {"Content-Disposition": 'attachment; filename="events.jsonl"'}
        return StreamingHttpResponse(
            feed.as_lines(rows), content_type="application/jsonl", headers=headers
        )
