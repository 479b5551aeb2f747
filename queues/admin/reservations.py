from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.timezone import now

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.service_admin import ServiceAdmin
from queues.models import Reservation
from queues.services import reservations


@admin.register(Reservation)
class ReservationAdmin(ServiceAdmin):
    when_empty = "Numbers given at landing show here, and what “factoryops reserve” takes."
    list_display = (
        *("id", "queue", "namespace", "type", "value", "final", "shown_state", "holder"),
        "expires_at",
    )
    list_filter = ("type", "state", "queue__target__repository")
    list_select_related = ("queue__target__repository", "holder")
    fields = (
        *("queue", "namespace", "type", "value", "final", "shown_state", "held_by", "fence"),
        *("entry", "created_at", "expires_at"),
    )
    actions = ("release",)

    def held_by(self, reservation: Reservation) -> str:
        return reservation.holder.username

    def offers(self, actor: Actor, row: Reservation) -> list[str]:
        is_allowed = row.holder == actor.user or actor.has(Role.DISPATCHER)
        is_live = row.state == Reservation.State.ACTIVE and (row.expires_at or now()) > now()
        return ["release"] * (is_allowed and is_live)

    @admin.action(description="Release", permissions=["agent"])
    def release(self, request: HttpRequest, rows: QuerySet[Reservation]) -> HttpResponse | None:
        return self.apply(request, rows, "Release", reservations.release, "is released")
