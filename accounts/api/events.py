"""events/."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import feed
from accounts.models import Event
from accounts.web.fields import UtcDateTimeField
from accounts.web.views import ApiViews

_WAIT = OpenApiParameter(
    "wait", float, description="With `after`: seconds to wait for one, up to 60."
)


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = feed.FIELDS


class UtcDateTimeFilter(django_filters.DateTimeFilter):  # type: ignore[misc]
    field_class = UtcDateTimeField


class EventFilter(django_filters.FilterSet):  # type: ignore[misc]
    since = UtcDateTimeFilter("at", lookup_expr="gte")
    until = UtcDateTimeFilter("at", lookup_expr="lt")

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
            events = feed.readable_after(events, **query.validated_data)
        return self.page_of(events, EventSerializer)
