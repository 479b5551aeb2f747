"""reservations/."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import long_polls
from accounts.errors import Conflict, NotFound, Refusal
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
    wait = serializers.BooleanField(
        required=False, help_text="If the hold is taken, stand in line for it as `waiting`."
    )


class TurnQuery(serializers.Serializer[Any]):
    wait = serializers.FloatField(
        min_value=0, default=0, help_text="Seconds to hold the answer while it waits, up to 60."
    )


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
    place = serializers.IntegerField(allow_null=True, help_text="While it waits: 1 is the next.")

    class Meta:
        model = Reservation
        fields = (
            *("id", "value", "final", "fence", "type", "state", "repository", "target"),
            *("namespace", "holder", "entry", "created_at", "expires_at", "place"),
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
        return self.actor.visible(reservations.with_places(rows), "queue__target__repository__name")

    def get_object(self) -> Reservation:
        if reservation := self.get_queryset().filter(pk=self.kwargs["pk"]).first():
            return reservation
        raise NotFound(
            f"There is no reservation {self.kwargs['pk']}.", "Run `factoryops reserve list`."
        )

    @extend_schema(parameters=[TurnQuery])
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        (query := TurnQuery(data=request.query_params)).is_valid(raise_exception=True)
        waiting = Reservation.objects.filter(pk=self.get_object().pk, state=reservations.WAITING)
        long_polls.until(lambda: not waiting.exists(), query.validated_data["wait"])
        return self.show(self.get_object())

    @extend_schema(request=ReservationInput, responses={201: ReservationSerializer})
    def create(self, request: Request) -> Response:
        """Take the next number of a namespace, or an exclusive hold on it."""
        wanted = reservations.prepare(self.actor, **ReservationInput.read(request.data))

        def act() -> Response | Refusal:
            try:
                return self._with_place(reservations.reserve(self.actor, wanted), 201)
            except Conflict as refusal:
                return refusal

        return self.once(act)

    @extend_schema(request=ReservationRenewalInput)
    @action(["POST"], detail=True)
    def renew(self, request: Request, pk: str) -> Response:
        reservation, asked = self.get_object(), ReservationRenewalInput.read(request.data)
        return self.once(
            lambda: self._with_place(reservations.renew(self.actor, reservation, **asked))
        )

    @extend_schema(request=ReservationReleaseInput)
    @action(["POST"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        reservation, asked = self.get_object(), ReservationReleaseInput.read(request.data)
        return self.once(
            lambda: self._with_place(reservations.release(self.actor, reservation, **asked))
        )

    def _with_place(self, reservation: Reservation, status: int = 200) -> Response:
        return self.show(self.get_queryset().get(pk=reservation.pk), status)
