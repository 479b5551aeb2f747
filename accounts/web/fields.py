from datetime import UTC, datetime
from typing import Any

from django import forms


class UtcDateTimeField(forms.DateTimeField):
    """In UTC, since PostgreSQL refuses offsets that Python takes."""

    def to_python(self, value: Any) -> datetime | None:
        try:
            moment = super().to_python(value)
            return moment and moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("That time is out of range.") from None
