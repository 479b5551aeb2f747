from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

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
    exclude = ("number", "ttl")
    actions = ("release",)

    def offers(self, row: Reservation) -> list[str]:
        return ["release"] * (row.state == Reservation.State.ACTIVE)

    @admin.action(description="Release", permissions=["agent"])
    def release(self, request: HttpRequest, rows: QuerySet[Reservation]) -> None:
        self.apply(request, rows, reservations.release, "is released")
