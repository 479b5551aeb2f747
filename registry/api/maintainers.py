"""maintainers/."""

from collections.abc import Callable
from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.web.parsing import Input, ReasonInput, names_field
from accounts.web.views import ApiViews
from registry.models import HANDLE_PATTERN, Maintainer
from registry.ownership import maintainer_selectors, maintainers, offboarding, retirement


class MaintainerEditInput(ReasonInput):
    aliases = names_field("Forge handles with their @, and email addresses. Replaces the list.")
    members = names_field("Of a team. Replaces the list.")
    sponsor = serializers.CharField(max_length=255, required=False, help_text="Of an agent.")
    is_exempt = serializers.BooleanField(required=False, help_text="From the retirement sweep.")


class MaintainerInput(MaintainerEditInput):
    handle = serializers.CharField(max_length=160, help_text="A name, @name or @org/team.")
    kind = serializers.ChoiceField(Maintainer.Kind.choices, required=False)


class AwayInput(ReasonInput):
    days = serializers.FloatField()


class ImpactQuery(Input):
    successor = serializers.CharField(max_length=255, required=False)


class RetirementInput(ImpactQuery):
    reason = serializers.CharField(max_length=2000)
    force = serializers.BooleanField(default=False, help_text="Do not wait for a hand-over.")


class MaintainerSerializer(serializers.ModelSerializer[Maintainer]):
    account = serializers.CharField(allow_null=True)
    sponsor = serializers.CharField(allow_null=True)
    successor = serializers.CharField(allow_null=True)
    members: Any = serializers.StringRelatedField(many=True)
    last_seen_at = serializers.DateTimeField(allow_null=True, help_text="Of any of their tokens.")

    class Meta:
        model = Maintainer
        fields = (
            *("id", "handle", "kind", "state", "state_since", "due_at", "reason", "successor"),
            *("is_confirmed", "account", "aliases", "sponsor", "members", "is_exempt"),
            *("last_seen_at", "last_activity_at", "created_at"),
        )


class MaintainerFilter(django_filters.FilterSet):  # type: ignore[misc]
    handle = django_filters.CharFilter(lookup_expr="iexact")
    kind = django_filters.ChoiceFilter(choices=Maintainer.Kind.choices)
    state = django_filters.MultipleChoiceFilter(choices=Maintainer.State.choices)
    sponsor = django_filters.CharFilter("sponsor__handle", lookup_expr="iexact")
    repository = django_filters.CharFilter(method="by_repository")

    def by_repository(self, rows: QuerySet[Maintainer], _name: str, name: str) -> Any:
        owners = Maintainer.objects.filter(rows__area__repository__name=name, rows__ended_at=None)
        return rows.filter(pk__in=owners)


class MaintainerViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """People, teams and agents who can answer for an area."""

    queryset = Maintainer.objects.none()
    serializer_class = MaintainerSerializer
    filterset_class = MaintainerFilter
    lookup_field = "handle"
    lookup_value_regex = HANDLE_PATTERN

    def get_queryset(self) -> QuerySet[Maintainer]:
        return maintainer_selectors.visible_maintainers(self.actor).prefetch_related("members")

    def get_object(self) -> Maintainer:
        return maintainer_selectors.find_maintainer(self.actor, self.kwargs["handle"])

    @extend_schema(request=MaintainerInput, responses={201: MaintainerSerializer})
    def create(self, request: Request) -> Response:
        """Add someone who has no account. Creating a token adds its account by itself."""
        asked = MaintainerInput.read(request.data)
        return self.once(lambda: self._afresh(maintainers.add(self.actor, **asked), 201))

    @extend_schema(request=MaintainerEditInput)
    @action(["POST"], detail=True)
    def edit(self, request: Request, handle: str) -> Response:
        return self._act(maintainers.edit, MaintainerEditInput)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def heartbeat(self, request: Request, handle: str) -> Response:
        """Show that an agent is still there. It does not count as activity in any area."""
        return self._act(retirement.heartbeat, Input)

    @extend_schema(request=AwayInput)
    @action(["POST"], detail=True)
    def away(self, request: Request, handle: str) -> Response:
        """Stop their clocks for a while, and let the stewards approve in their place."""
        return self._act(retirement.go_away, AwayInput)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def vouch(self, request: Request, handle: str) -> Response:
        """End an absence, or call off a retirement that is under way."""
        return self._act(retirement.vouch, ReasonInput)

    @extend_schema(parameters=[ImpactQuery], responses=OpenApiTypes.OBJECT)
    @action(["GET"], detail=True)
    def impact(self, request: Request, handle: str) -> Response:
        """What retiring them now would do."""
        asked = ImpactQuery.read(request.query_params)
        return Response(offboarding.impact(self.actor, self.get_object(), **asked))

    @extend_schema(request=RetirementInput)
    @action(["POST"], detail=True)
    def retire(self, request: Request, handle: str) -> Response:
        """Begin the hand-over. With `force`, or nothing to hand over, they are retired at once."""
        return self._act(retirement.retire, RetirementInput)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def reinstate(self, request: Request, handle: str) -> Response:
        """Bring someone back. They need a new token, and their rows return as proposals."""
        return self._act(retirement.reinstate, ReasonInput)

    def _act(self, service: Callable[..., Maintainer], reader: type[Input]) -> Response:
        maintainer, asked = self.get_object(), reader.read(self.request.data)
        return self.once(lambda: self._afresh(service(self.actor, maintainer, **asked)))

    def _afresh(self, maintainer: Maintainer, status: int = 200) -> Response:
        return self.show(maintainer_selectors.maintainers().get(pk=maintainer.pk), status)
