"""Tokens: creating, listing and revoking them."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Case, QuerySet, Value, When
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from accounts import signals, tokens
from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role, Token, User
from accounts.web.acting_admin import actor_of
from accounts.web.display import moment
from accounts.web.forms import words_of
from accounts.web.service_admin import ServiceAdmin


class TokenForm(forms.Form):
    name = forms.CharField(help_text="The account. A new name makes one, for an agent.")
    email = forms.EmailField(
        required=False, help_text="Of a new account: the address that its commits bear."
    )
    role = forms.ChoiceField(choices=Role.choices, initial=Role.AGENT)
    repositories = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Names, with spaces between them. Leave it empty for all.",
    )
    days = forms.IntegerField(initial=tokens.DEFAULT_DAYS, label="Days until it expires")

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        alike = User.objects.filter(username__iexact=name).values_list("username", flat=True)
        if alike and name not in alike:
            message = f"There is an account {alike[0]}, and this differs from it only in case."
            raise forms.ValidationError(message)
        return name

    def clean_repositories(self) -> list[str]:
        names: list[str] = self.cleaned_data["repositories"].replace(",", " ").split()
        try:
            signals.repositories_named.send(None, names=names)
        except Refusal as refusal:
            raise forms.ValidationError(words_of(refusal)) from None
        return names


class ByState(admin.SimpleListFilter):
    title, parameter_name = "state", "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, state) for state in ("active", "revoked", "expired", "deactivated")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(state=self.value()) if self.value() else queryset


@admin.register(Token)
class TokenAdmin(ServiceAdmin):
    list_display = ("__str__", "standing", "shown_role", "scope", "ending", "last_used_at")
    list_filter = (ByState, "role")
    search_fields = ("user__username",)
    fields = ("account", *list_display[1:], "created_at", "expires_at", "revoked_at")
    actions = ("revoke",)
    add_form = TokenForm
    add_title = "Create token"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        state = Case(
            When(revoked_at__isnull=False, then=Value("revoked")),
            When(expires_at__lte=Now(), then=Value("expired")),
            When(user__is_active=False, then=Value("deactivated")),
            default=Value("active"),
        )
        return tokens.visible_tokens(actor_of(request)).annotate(state=state)

    def offers(self, actor: Actor, row: Token) -> list[str]:
        return [] if row.revoked_at else ["revoke"]

    def account(self, token: Token) -> str:
        return token.user.username

    @admin.display(description="State", ordering="state")
    def standing(self, token: Any) -> str:
        if token.state == "deactivated":
            return format_html("{} with its account", self.shown_state(token))
        word = "until" if token.state == "active" else "on"
        when = moment(token.revoked_at or token.expires_at)
        return format_html("{} {} {}", self.shown_state(token), word, when)

    @admin.display(description="Role", ordering="role")
    def shown_role(self, token: Token) -> str:
        note = f" (made as {token.role}, but its account was demoted)"
        return token.role_now + note * (token.role_now != token.role)

    def scope(self, token: Token) -> str:
        return ", ".join(token.repositories) or "all repositories"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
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
