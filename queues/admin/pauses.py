"""Pauses: those in force, and those to come."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from accounts.actors import Actor
from accounts.web.acting_admin import Done, actor_of
from accounts.web.forms import ReasonForm
from accounts.web.service_admin import ServiceAdmin
from queues.models import Pause, queue_for
from queues.services import pauses
from registry.admin.repositories import target_field


class PauseForm(forms.Form):
    target = target_field()
    lane = forms.CharField(max_length=1024, required=False, help_text="Empty for the whole queue.")
    reason = forms.CharField(max_length=2000, help_text="Every waiting entry shows it.")
    starts_at = forms.CharField(
        label="From", max_length=100, required=False, help_text="Such as Fri 16:00. Empty for now."
    )
    until = forms.CharField(
        max_length=100,
        required=False,
        help_text="Such as 2h, Mon 8am or 2027-01-04. Empty for until it is resumed.",
    )
    weekly = forms.BooleanField(label="Every week", required=False)
    time_zone = forms.CharField(
        max_length=64, required=False, help_text="Such as Europe/Berlin. Empty for UTC."
    )


@admin.register(Pause)
class PauseAdmin(ServiceAdmin):
    when_empty = "Nothing is paused."
    list_display = ("__str__", "reason", "paused_by", "is_in_force", "shown_times")
    list_select_related = ("queue__target__repository",)
    fields = ("queue", "lane", "reason", "paused_by", "created_at", "is_in_force", "shown_times")
    readonly_fields = fields
    actions = ("resume", "remove")
    add_form = PauseForm
    add_title = "Pause"

    @admin.display(description="In force", ordering="has_begun")
    def is_in_force(self, pause: Pause) -> str:
        return "yes" if pause.has_begun else "not yet"

    @admin.display(description="When", ordering="starts_at")
    def shown_times(self, pause: Pause) -> str:
        return pause.when or "until it is resumed"

    def offers(self, actor: Actor, row: Pause) -> list[str]:
        is_to_come = row.is_weekly or not row.has_begun
        return ["resume"] * row.has_begun + ["remove"] * is_to_come

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        queue = queue_for(values.pop("target"))
        added = pauses.pause(actor_of(request), queue, **values)
        outcome = "Paused" if added.has_begun else "It will be paused"
        message = f"{outcome} {added.when}".strip() + "."
        return self.done(request, message, queue, unchanged="It has that pause already.")

    @admin.action(description="Resume", permissions=["administrator"])
    def resume(self, request: HttpRequest, rows: QuerySet[Pause]) -> HttpResponse | None:
        return self.ask(request, rows, "Resume", ReasonForm, _end, at_once=True)

    @admin.action(description="Remove", permissions=["administrator"])
    def remove(self, request: HttpRequest, rows: QuerySet[Pause]) -> HttpResponse | None:
        remove = partial(_end, remove=True)
        return self.ask(request, rows, "Remove", ReasonForm, remove, at_once=True)


def _end(actor: Actor, pause: Pause, reason: str, *, remove: bool = False) -> Done:
    pauses.resume(actor, pause.queue, pause=pause.pk, remove=remove, reason=reason)
    return Done(f"{pause}: the pause {'is removed' if remove else 'has ended'}.", pause.queue)
