"""tokens/."""

from typing import Any
from urllib.parse import quote

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import signals, tokens
from accounts.errors import NotFound
from accounts.models import Role, Token, User
from accounts.web.parsing import Input
from accounts.web.views import ApiViews


class TokenInput(Input):
    name = serializers.CharField(max_length=150)
    role = serializers.ChoiceField(Role.choices)
    repositories = serializers.ListField(
        child=serializers.CharField(max_length=100), max_length=100, default=list
    )
    days = serializers.FloatField(default=tokens.DEFAULT_DAYS)
    kind = serializers.ChoiceField(User.Kind.values, default=User.Kind.AGENT.value)
    sponsor = serializers.CharField(
        max_length=255, required=False, help_text="Of a new agent. By default, the caller."
    )
    email = serializers.EmailField(
        max_length=254, required=False, help_text="Of a new account: that of its commits."
    )


class TokenSerializer(serializers.ModelSerializer[Token]):
    name = serializers.CharField(source="user.username")
    role_now = serializers.ChoiceField(Role.choices, help_text="Less, if its account was demoted.")

    class Meta:
        model = Token
        fields = (
            *("id", "name", "role", "role_now", "repositories", "ending"),
            *("created_at", "expires_at", "revoked_at", "last_used_at"),
        )


class NewTokenSerializer(TokenSerializer):
    token = serializers.SerializerMethodField()

    class Meta(TokenSerializer.Meta):
        fields: Any = ("token", *TokenSerializer.Meta.fields)

    def get_token(self, token: Token) -> str:
        return str(self.context["secret"])


def _of_unknown(repositories: list[str]) -> list[str]:
    """No refusal, since a program may make a token before it registers the repository."""
    try:
        signals.repositories_named.send(None, names=repositories)
    except NotFound as refusal:
        words = quote(str(refusal), safe=" '?")
        return [f"{words} The token reaches it only once one of that name is registered."]
    return []


class TokenViews(mixins.ListModelMixin, ApiViews):
    queryset = Token.objects.none()
    serializer_class = TokenSerializer

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.visible_tokens(self.actor)

    @extend_schema(request=TokenInput, responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        """Create a token, and its account if the name is new. The secret is shown only here."""
        asked = TokenInput.read(request.data)

        def create() -> Response:
            token, secret = tokens.create_token(self.actor, **asked)
            return Response(NewTokenSerializer(token, context={"secret": secret}).data, 201)

        answer = self.once(create)
        # A limited token is not told what other repositories there are.
        if not self.actor.repositories:
            self.warnings = _of_unknown(asked["repositories"])
        return answer

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        return self.once(lambda: self.show(tokens.revoke_token(self.actor, int(pk))))
