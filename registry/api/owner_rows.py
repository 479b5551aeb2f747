"""owner-rows/."""

from collections.abc import Callable
from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.errors import NotFound
from accounts.web.parsing import Input, ReasonInput
from accounts.web.views import ApiViews
from registry.models import Finding, OwnerRow
from registry.ownership import areas, rows


class AssignmentInput(ReasonInput):
    area = serializers.IntegerField(min_value=1, max_value=2**62)
    maintainer = serializers.CharField(max_length=255)
    role = serializers.ChoiceField(OwnerRow.Role.choices, required=False)


class ReassignmentInput(ReasonInput):
    successor = serializers.CharField(max_length=255)


class RowFindingSerializer(serializers.ModelSerializer[Finding]):
    class Meta:
        model = Finding
        fields = ("id", "kind", "state", "message", "first_seen_at")


class OwnerRowSerializer(serializers.ModelSerializer[OwnerRow]):
    """Needs `rows.visible_rows`."""

    repository = serializers.CharField(source="area.repository.name")
    area_name = serializers.CharField(source="area.name")
    maintainer = serializers.CharField(allow_null=True, help_text="Null if `handle` is unknown.")
    successor = serializers.CharField(allow_null=True)
    findings = RowFindingSerializer(source="rot", many=True)

    class Meta:
        model = OwnerRow
        fields = (
            *("id", "repository", "area", "area_name", "maintainer", "handle", "role", "state"),
            *("is_leaving", "confirmed_at", "last_activity_at", "created_at", "ended_at"),
            *("ending", "successor", "findings"),
        )


class OwnerRowFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("area__repository__name")
    area = django_filters.NumberFilter(max_value=2**62)
    maintainer = django_filters.CharFilter(method="by_owner")
    role = django_filters.ChoiceFilter(choices=OwnerRow.Role.choices)
    state = django_filters.MultipleChoiceFilter(choices=OwnerRow.State.choices)
    stale = django_filters.BooleanFilter(method="by_rot")

    def by_owner(self, found: QuerySet[OwnerRow], _name: str, name: str) -> Any:
        return found.filter(Q(maintainer__handle__iexact=name) | Q(handle__iexact=name))

    def by_rot(self, found: QuerySet[OwnerRow], _name: str, is_stale: bool) -> Any:
        return found.filter(rows.is_stale() if is_stale else ~rows.is_stale())


class OwnerRowViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """Who answers for which area. Where the file decides, a change waits for its patch."""

    queryset = OwnerRow.objects.none()
    serializer_class = OwnerRowSerializer
    filterset_class = OwnerRowFilter

    def get_queryset(self) -> QuerySet[OwnerRow]:
        return rows.visible_rows(self.actor)

    @extend_schema(request=AssignmentInput, responses={201: OwnerRowSerializer})
    def create(self, request: Request) -> Response:
        asked = AssignmentInput.read(request.data)
        if not (area := areas.visible_areas(self.actor).filter(pk=asked.pop("area")).first()):
            raise NotFound("There is no such area.", "Run `factoryops area list`.")
        return self.once(lambda: self._afresh(rows.assign(self.actor, area, **asked), 201))

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def confirm(self, request: Request, pk: str) -> Response:
        """Say that it still holds. An administrator also accepts a proposed row in this way."""
        return self._act(rows.confirm, ReasonInput)

    @extend_schema(request=ReassignmentInput)
    @action(["POST"], detail=True)
    def reassign(self, request: Request, pk: str) -> Response:
        """Hand it over. The answer is the successor's row."""
        return self._act(rows.reassign, ReassignmentInput)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def end(self, request: Request, pk: str) -> Response:
        return self._act(rows.end, ReasonInput)

    def _act(self, service: Callable[..., OwnerRow], reader: type[Input]) -> Response:
        row, asked = self.get_object(), reader.read(self.request.data)
        return self.once(lambda: self._afresh(service(self.actor, row, **asked)))

    def _afresh(self, row: OwnerRow, status: int = 200) -> Response:
        return self.show(self.get_queryset().get(pk=row.pk), status)
