"""areas/."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.web.parsing import ReasonInput, names_field
from accounts.web.views import ApiViews
from registry.models import Area
from registry.ownership import areas
from registry.selectors import find_repository


class AreaEditInput(ReasonInput):
    patterns = serializers.ListField(
        child=serializers.CharField(max_length=1024), max_length=200, required=False
    )
    namespace = serializers.CharField(max_length=1024, required=False, allow_blank=True)
    section = serializers.CharField(max_length=200, required=False, allow_blank=True)
    position = serializers.IntegerField(
        min_value=0, max_value=10**9, required=False, help_text="The last that matches decides."
    )
    approvals = serializers.IntegerField(min_value=1, max_value=999, required=False)
    is_unowned_by_design = serializers.BooleanField(required=False)


class AreaInput(AreaEditInput):
    repository = serializers.CharField(max_length=100)
    name = serializers.CharField(max_length=200)
    owners = names_field("Its first approvers.")


class AreaSerializer(serializers.ModelSerializer[Area]):
    repository = serializers.CharField(source="repository.name")
    owners = serializers.SerializerMethodField()

    class Meta:
        model = Area
        fields = (
            *("id", "repository", "name", "owners", "patterns", "namespace", "section"),
            *("position", "approvals", "is_optional", "is_exclusion", "is_unowned_by_design"),
            *("line", "created_at", "ended_at"),
        )

    def get_owners(self, area: Area) -> list[str]:
        return [row.owner for row in area.rows.all() if row.approves]


class AreaFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("repository__name")
    name = django_filters.CharFilter(lookup_expr="iexact")
    namespace = django_filters.CharFilter()
    open = django_filters.BooleanFilter("ended_at", lookup_expr="isnull")


class AreaViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """What can be owned: paths, a namespace, or a name that contracts use."""

    queryset = Area.objects.none()
    serializer_class = AreaSerializer
    filterset_class = AreaFilter

    def get_queryset(self) -> QuerySet[Area]:
        return areas.visible_areas(self.actor)

    @extend_schema(request=AreaInput, responses={201: AreaSerializer})
    def create(self, request: Request) -> Response:
        asked = AreaInput.read(request.data)
        repository = areas.prepare(self.actor, find_repository(self.actor, asked.pop("repository")))
        return self.once(lambda: self.show(areas.add(self.actor, repository, **asked), 201))

    @extend_schema(request=AreaEditInput)
    @action(["POST"], detail=True)
    def edit(self, request: Request, pk: str) -> Response:
        area, asked = self.get_object(), AreaEditInput.read(request.data)
        areas.prepare(self.actor, area.repository)
        return self.once(lambda: self.show(areas.edit(self.actor, area, **asked)))

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def end(self, request: Request, pk: str) -> Response:
        """End an area and its rows. Both are kept, as history."""
        area, asked = self.get_object(), ReasonInput.read(request.data)
        return self.once(lambda: self.show(areas.end(self.actor, area, **asked)))
