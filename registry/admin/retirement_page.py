"""The page that shows what a retirement would do, and then does it."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.utils.formats import localize
from django.utils.timezone import now

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.web.acting_admin import Done, actor_of
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import HandleField
from registry.models import Maintainer
from registry.ownership import maintainer_states, offboarding, retirement


class RetirementForm(forms.Form):
    reason = reason_field(required=True)
    successor = HandleField(required=False, help_text="Takes over every row.")
    force = forms.BooleanField(
        required=False, label="Retire now", help_text="Do not wait for a hand-over."
    )


def may_offer_to_retire(actor: Actor, maintainer: Maintainer) -> bool:
    """Not oneself: that may be the last administrator."""
    return maintainer.account_id != actor.account.pk and not maintainer.is_retired


def ask_to_retire(
    pages: ServiceAdmin, request: HttpRequest, maintainers: Sequence[Maintainer]
) -> HttpResponse | None:
    def retire(actor: Actor, maintainer: Maintainer, **values: Any) -> Done:
        maintainer = retirement.retire(actor, maintainer, **values)
        if maintainer.is_retired:
            return Done(f"{maintainer} is retired.")
        due = localize(maintainer.due_at)
        message = f"{maintainer} is retiring. Nothing is revoked or taken back before {due}"
        message += ", unless they have handed everything over by then."
        return Done(message, unchanged=message)

    def impact(maintainer: Maintainer) -> dict[str, Any]:
        try:
            found = offboarding.impact(actor_of(request), maintainer, request.POST.get("successor"))
        except Refusal:
            found = offboarding.impact(actor_of(request), maintainer)
        is_handed_over = all(row["outcome"] == "handed_over" for row in found["rows"])
        if request.POST.get("force") or (is_handed_over and not found["holdings"]):
            return found
        allowed = maintainer_states.time_allowed(maintainer, "HANDOVER")
        return found | {"due_at": maintainer.due_at if maintainer.is_leaving else now() + allowed}

    shown: dict[str, Any] = {
        "template": "admin/registry/retire.html",
        "impacts": map(impact, maintainers),
    }
    return pages.ask(request, maintainers, "Retire", RetirementForm, retire, **shown)
