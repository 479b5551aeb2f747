"""A list's filter for a range of days, in any time zone."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from django import forms
from django.contrib import admin
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts.errors import Refusal
from accounts.time_zones import read_zone
from accounts.web.forms import words_of


def _day_field(label: str) -> forms.DateField:
    # The calendar's own ends have no start or end in another time zone.
    limits = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(9998, 12, 31))]
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(label=label, required=False, widget=widget, validators=limits)


class DayRangeForm(forms.Form):
    first_day = _day_field("From")
    last_day = _day_field("To")
    zone = forms.CharField(
        label="Time zone", required=False, widget=forms.TextInput({"placeholder": "UTC"})
    )

    def clean_zone(self) -> tzinfo:
        try:
            return read_zone(name) if (name := self.cleaned_data["zone"]) else UTC
        except Refusal as refusal:
            raise forms.ValidationError(words_of(refusal)) from None

    def clean(self) -> None:
        first, last = (self.cleaned_data.get(name) for name in ("first_day", "last_day"))
        if first and last and last < first:
            self.add_error("last_day", "That is before the first day.")


class ByDays(admin.ListFilter):
    """Of the field `at`. Both days are included."""

    title = "days"
    template = "admin/parts/day_range.html"

    def __init__(self, request: HttpRequest, params: dict[str, Any], *others: Any) -> None:
        super().__init__(request, params, *others)
        for name in self.expected_parameters():
            params.pop(name, None)
        self.form = DayRangeForm(request.GET)

    def has_output(self) -> bool:
        return True

    def expected_parameters(self) -> list[Any]:
        return list(DayRangeForm.base_fields)

    def choices(self, changelist: Any) -> Iterator[Any]:
        """The other filters and the search, which the form must carry along."""
        yield from (pair for pair in changelist.params.items() if pair[0] not in self.form.fields)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.form.is_valid():
            return queryset.none()
        asked = self.form.cleaned_data

        def start_of(day: date) -> datetime:
            return datetime.combine(day, time(), asked["zone"]).astimezone(UTC)

        if asked["first_day"]:
            queryset = queryset.filter(at__gte=start_of(asked["first_day"]))
        if asked["last_day"]:
            queryset = queryset.filter(at__lt=start_of(asked["last_day"] + timedelta(days=1)))
        return queryset
