"""The page that shows what a retirement would do, and then does it."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.acting_admin import actor_of
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import HandleField
from registry.models import Maintainer
from registry.ownership import offboarding, retirement


class RetirementForm(forms.Form):
    reason = reason_field(required=True)
    successor = HandleField(required=False, help_text="Takes over every row.")
    force = forms.BooleanField(
        required=False, label="Retire now", help_text="Do not wait for a hand-over."
    )


def ask_to_retire(
    pages: ServiceAdmin, request: HttpRequest, maintainers: Sequence[Maintainer]
) -> HttpResponse | None:
    def retire(actor: Actor, maintainer: Maintainer, **values: Any) -> str:
        return f"{maintainer} is {retirement.retire(actor, maintainer, **values).state}."

    def impact(maintainer: Maintainer) -> dict[str, Any]:
        try:
            return offboarding.impact(actor_of(request), maintainer, request.POST.get("successor"))
        except Refusal:
            return offboarding.impact(actor_of(request), maintainer)

    shown: dict[str, Any] = {
        "template": "admin/registry/retire.html",
        "impacts": map(impact, maintainers),
    }
    return pages.ask(request, maintainers, "Retire", RetirementForm, retire, **shown)
