"""reservations/."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.errors import NotFound
from accounts.web.parsing import Input, ttl_field
from accounts.web.views import ApiViews
from queues.models import Reservation
from queues.services import reservations


class ReservationInput(Input):
    repository = serializers.CharField(max_length=100)
    namespace = serializers.CharField(max_length=1024)
    type = serializers.ChoiceField(Reservation.Type.choices)
    target = serializers.CharField(max_length=255, required=False)
    ttl = ttl_field()


class ReservationReleaseInput(Input):
    fence = serializers.IntegerField(required=False)


class ReservationRenewalInput(ReservationReleaseInput):
    ttl = ttl_field()


class ReservationSerializer(serializers.ModelSerializer[Reservation]):
    repository = serializers.CharField(source="queue.repository_name")
    target = serializers.CharField(source="queue.target.branch")
    holder = serializers.CharField(source="holder.username")
    value = serializers.SerializerMethodField(
        "padded", help_text="The number, padded as the folder pads it."
    )

    class Meta:
        model = Reservation
        fields = (
            *("id", "value", "final", "fence", "type", "state", "repository", "target"),
            *("namespace", "holder", "entry", "created_at", "expires_at"),
        )

    def padded(self, reservation: Reservation) -> str | None:
        return reservation.value or None


class ReservationFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("queue__target__repository__name")
    namespace = django_filters.CharFilter()
    type = django_filters.ChoiceFilter(choices=Reservation.Type.choices)
    state = django_filters.ChoiceFilter(choices=Reservation.State.choices)


class ReservationViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """Numbers, whether reserved or given at landing, and holds."""

    queryset = Reservation.objects.none()
    serializer_class = ReservationSerializer
    filterset_class = ReservationFilter

    def get_queryset(self) -> QuerySet[Reservation]:
        rows = Reservation.objects.select_related("queue__target__repository", "holder")
        return self.actor.visible(rows, "queue__target__repository__name")

    def get_object(self) -> Reservation:
        if reservation := self.get_queryset().filter(pk=self.kwargs["pk"]).first():
            return reservation
        raise NotFound(
            f"There is no reservation {self.kwargs['pk']}.", "Run `factoryops reserve list`."
        )

    @extend_schema(request=ReservationInput, responses={201: ReservationSerializer})
    def create(self, request: Request) -> Response:
        """Take the next number of a namespace, or an exclusive hold on it."""
        wanted = reservations.prepare(self.actor, **ReservationInput.read(request.data))
        return self.once(lambda: self.show(reservations.reserve(self.actor, wanted), 201))

    @extend_schema(request=ReservationRenewalInput)
    @action(["POST"], detail=True)
    def renew(self, request: Request, pk: str) -> Response:
        reservation, asked = self.get_object(), ReservationRenewalInput.read(request.data)
        return self.once(lambda: self.show(reservations.renew(self.actor, reservation, **asked)))

    @extend_schema(request=ReservationReleaseInput)
    @action(["POST"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        reservation, asked = self.get_object(), ReservationReleaseInput.read(request.data)
        return self.once(lambda: self.show(reservations.release(self.actor, reservation, **asked)))
