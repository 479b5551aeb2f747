from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.timezone import now

from accounts.actors import Actor
from accounts.models import Role
from accounts.web.audited_admin import timeline
from accounts.web.service_admin import ServiceAdmin
from queues.models import Reservation
from queues.models.reservations import LIVE_RESERVATIONS
from queues.services import reservations


@admin.register(Reservation)
class ReservationAdmin(ServiceAdmin):
    when_empty = "Numbers given at landing show here, and what “factoryops reserve” takes."
    list_display = ("id", "queue", "namespace", "what", "standing", "holder", "expires_at")
    list_filter = ("type", "state", "queue__target__repository")
    search_fields = ("namespace", "holder__username")
    actions = ("release",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reservation]:
        rows = Reservation.objects.select_related("queue__target__repository", "holder")
        return reservations.with_places(rows)

    @admin.display(ordering="type")
    def what(self, row: Reservation) -> str:
        return f"{'final' if row.final else 'provisional'} {row.value}" if row.value else "hold"

    @admin.display(description="State", ordering="state")
    def standing(self, row: Reservation) -> str:
        place = f"number {row.place} in line" if row.place else ""
        return format_html("{} {}", self.shown_state(row), place)

    def offers(self, actor: Actor, row: Reservation) -> list[str]:
        is_allowed = row.holder == actor.user or actor.has(Role.DISPATCHER)
        is_live = row.state in LIVE_RESERVATIONS and (row.expires_at or now()) > now()
        return ["release"] * (is_allowed and is_live)

    def row_page(self, request: HttpRequest, row: Reservation) -> HttpResponse:
        line = reservations.with_places(reservations.line_of(row.queue, row.namespace))
        return self.page(
            request,
            "admin/queues/reservation.html",
            title=str(row),
            reservation=row,
            what=self.what(row),
            standing=self.standing(row),
            is_live=row.state in LIVE_RESERVATIONS,
            holds=line if row.type == Reservation.Type.HOLD else (),
            buttons=self.buttons(request, row),
            events=timeline(row.subject),
        )

    @admin.action(description="Release", permissions=["agent"])
    def release(self, request: HttpRequest, rows: QuerySet[Reservation]) -> HttpResponse | None:
        return self.apply(request, rows, "Release", reservations.release, "is released")
