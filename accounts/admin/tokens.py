"""Tokens: creating, listing and revoking them."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from accounts import signals, tokens
from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role, Token, User
from accounts.web.acting_admin import actor_of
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


@admin.register(Token)
class TokenAdmin(ServiceAdmin):
    list_display = (
        "__str__",
        "shown_role",
        "scope",
        "ending",
        "expires_at",
        "last_used_at",
        "revoked_at",
    )
    list_filter = ("role",)
    search_fields = ("user__username",)
    fields = ("account", *list_display[1:], "created_at")
    actions = ("revoke",)
    add_form = TokenForm
    add_title = "Create token"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return tokens.visible_tokens(actor_of(request))

    def offers(self, actor: Actor, row: Token) -> list[str]:
        return [] if row.revoked_at else ["revoke"]

    def account(self, token: Token) -> str:
        return token.user.username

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
