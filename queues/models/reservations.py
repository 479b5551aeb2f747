from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from queues.models.entries import Entry
from queues.models.queues import Queue


class Reservation(models.Model):
    """A number, reserved or given at landing, or an exclusive hold on a namespace."""

    class Type(models.TextChoices):
        NUMBER = "number"
        HOLD = "hold"

    class State(models.TextChoices):
        # A hold that stands in line behind another.
        WAITING = "waiting"
        ACTIVE = "active"
        RELEASED = "released"
        EXPIRED = "expired"
        LANDED = "landed"

    queue = models.ForeignKey(Queue, models.PROTECT, related_name="reservations")
    namespace = models.TextField()
    type = models.CharField(max_length=10, choices=Type)
    state = models.CharField(max_length=10, choices=State, default=State.ACTIVE)
    holder = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    value = models.CharField(max_length=40, blank=True)
    # The value without its padding.
    number = models.DecimalField(max_digits=40, decimal_places=0, null=True)
    final = models.BooleanField(default=False)
    fence = models.PositiveIntegerField(default=0)
    ttl = models.FloatField(default=0)
    entry = models.ForeignKey(Entry, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
    # While it waits, when it loses its place in line.
    expires_at = models.DateTimeField(null=True)

    # Set by `reservations.with_places`: while it waits, 1 if it is the next to be granted.
    place: int | None

    class Meta:
        constraints = [
            # Landing ignores provisional numbers, and may repeat its own after a rewind.
            models.UniqueConstraint(
                fields=["queue", "namespace", "number"],
                condition=~models.Q(state="landed"),
                name="no_number_reserved_twice",
            ),
            models.UniqueConstraint(
                fields=["queue", "namespace"],
                condition=models.Q(type="hold", state="active"),
                name="one_hold_per_namespace",
            ),
        ]
        indexes = [
            models.Index(
                fields=["expires_at"],
                condition=models.Q(state__in=["active", "waiting"]),
                name="live_reservations",
            )
        ]

    def __str__(self) -> str:
        return f"Reservation {self.pk}"

    @property
    def subject(self) -> str:
        return f"reservation:{self.pk}"


LIVE_RESERVATIONS = (Reservation.State.ACTIVE, Reservation.State.WAITING)
