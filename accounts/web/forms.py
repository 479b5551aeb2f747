"""What the admin's forms share."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib.admin.helpers import AdminForm
from django.http import HttpRequest

from accounts import leaks
from accounts.errors import Conflict, Refusal
from accounts.models import Answer
from accounts.web.display import without_flags

ONCE_FIELD = "form_key"


def reason_field(*, required: bool = False) -> forms.Field:
    widget = forms.TextInput({"size": 60})
    return forms.CharField(
        max_length=2000, required=required, widget=widget, help_text="For the audit trail."
    )


class ReasonForm(forms.Form):
    reason = reason_field()


def words_of(refusal: Refusal) -> str:
    return without_flags(f"{refusal} {refusal.hint}")


def is_acceptable(form: forms.BaseForm) -> bool:
    """Whether it is valid, and holds no secret where that would be shown."""
    form.is_valid()
    for name, value in list(form.cleaned_data.items()):
        try:
            leaks.check_field(name, value)
        except Refusal as refusal:
            form.add_error(name, words_of(refusal))
    return not form.errors


def new_form_key() -> tuple[str, str]:
    return ONCE_FIELD, secrets.token_hex(16)


@contextmanager
def only_once(request: HttpRequest) -> Iterator[None]:
    """Refuse a form that a double click or a reload sends again. One that failed may come again."""
    if not (key := request.POST.get(ONCE_FIELD, "")[:64]).isalnum():
        yield
        return
    sent, is_first = Answer.objects.get_or_create(user_id=request.user.pk, key=f"form {key}")
    if not is_first:
        raise Conflict("This form was sent before, so nothing more was done.")
    try:
        yield
    except Refusal:
        sent.delete()
        raise


def laid_out(form: forms.Form) -> AdminForm:
    fieldsets: Any = [(None, {"fields": list(form.fields)})]
    return AdminForm(form, fieldsets, {})  # type: ignore[arg-type]
