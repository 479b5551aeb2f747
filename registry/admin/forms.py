"""Fields and forms that several of the registry's pages share."""

from typing import Any

from django import forms

from accounts.web.forms import reason_field
from registry.models import Maintainer
from registry.ownership import findings


class WordsField(forms.CharField):
    """A list, written with spaces or commas between its words."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.TextInput({"size": 60}), **options)

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class HandleField(forms.ModelChoiceField):  # type: ignore[type-arg]
    """Someone who is staying, as the handle that the services take."""

    def __init__(self, **options: Any) -> None:
        staying = Maintainer.objects.exclude(state__in=["retiring", "retired"]).order_by("handle")
        super().__init__(staying, to_field_name="handle", **options)

    def clean(self, value: Any) -> str | None:
        chosen = super().clean(value)
        return chosen.handle if chosen else None


class SnoozeForm(forms.Form):
    days = forms.IntegerField(
        initial=findings.DEFAULT_SNOOZE_DAYS,
        min_value=0,
        max_value=findings.MOST_SNOOZE_DAYS,
        help_text="0 wakes what is snoozed.",
    )
    reason = reason_field()
