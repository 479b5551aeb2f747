"""tokens/ and events/."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import feed, tokens
from accounts.api.parsing import Input
from accounts.api.views import ApiViews
from accounts.models import Event, Role, Token, User
from accounts.moments import MomentField

_WAIT = OpenApiParameter(
    "wait", float, description="With `after`: seconds to wait for one, up to 60."
)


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


class TokenSerializer(serializers.ModelSerializer[Token]):
    name = serializers.CharField(source="user.username")

    class Meta:
        model = Token
        fields = (
            *("id", "name", "role", "repositories", "ending"),
            *("created_at", "expires_at", "revoked_at", "last_used_at"),
        )


class NewTokenSerializer(TokenSerializer):
    token = serializers.SerializerMethodField()

    class Meta(TokenSerializer.Meta):
        fields: Any = ("token", *TokenSerializer.Meta.fields)

    def get_token(self, token: Token) -> str:
        return str(self.context["secret"])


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

        return self.once(create)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        return self.once(lambda: self.show(tokens.revoke_token(self.actor, int(pk))))


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = feed.FIELDS


class MomentFilter(django_filters.DateTimeFilter):  # type: ignore[misc]
    field_class = MomentField


class EventFilter(django_filters.FilterSet):  # type: ignore[misc]
    since = MomentFilter("at", lookup_expr="gte")
    until = MomentFilter("at", lookup_expr="lt")

    class Meta:
        model = Event
        fields = ("actor", "action", "repository", "subject")


class FeedQuery(serializers.Serializer[Any]):
    after = serializers.IntegerField(min_value=0, max_value=2**63 - 1, required=False)
    wait = serializers.FloatField(min_value=0, default=0)


class EventViews(mixins.ListModelMixin, ApiViews):
    """The audit trail. An event's id is its cursor, and reading with `after` skips none."""

    queryset = Event.objects.none()
    serializer_class = EventSerializer
    filterset_class = EventFilter

    def get_queryset(self) -> QuerySet[Event]:
        return self.actor.visible(Event.objects.all(), "repository")

    @extend_schema(parameters=[_WAIT])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        (query := FeedQuery(data=request.query_params)).is_valid(raise_exception=True)
        events = self.filter_queryset(self.get_queryset())
        if "after" in query.validated_data:
            events = feed.settled(events, **query.validated_data)
        return self.page_of(events, EventSerializer)
