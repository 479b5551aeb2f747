"""How every page acts: it asks, calls a service, and says what came of it.

A form that is refused comes back as it was typed. Success is told only where an event was recorded.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role, User
from accounts.web.audited_admin import AuditedAdmin
from accounts.web.display import MOST_SHOWN, page_of
from accounts.web.forms import (
    ReasonForm,
    is_acceptable,
    laid_out,
    new_form_key,
    only_once,
    words_of,
)

Row = TypeVar("Row")

# What says which action is meant, and on which rows.
_CARRIED = ("action", "select_across", "_selected_action", "button", "entry", "pause")


@dataclass(frozen=True)
class Done:
    """What an act has to say, where a plain message is not enough."""

    message: str
    # What came of it. A row's own page goes on to that.
    row: Any = None
    # Said in place of the message if nothing was recorded.
    unchanged: str = ""


def actor_of(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor.of_user(request.user)


def has_role(request: HttpRequest, role: Role) -> bool:
    return request.user.is_authenticated and actor_of(request).has(role)


class ActingAdmin(AuditedAdmin):
    def page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        shared = {"opts": self.opts, "most_shown": MOST_SHOWN}
        return TemplateResponse(
            request, template, self.admin_site.each_context(request) | shared | context
        )

    def form_page(
        self,
        request: HttpRequest,
        title: str,
        form_class: type[forms.Form],
        act: Callable[[HttpRequest, dict[str, Any]], HttpResponse],
    ) -> HttpResponse:
        """A form at an address of its own. `act` usually ends with `done`."""
        is_sent = request.method == "POST"
        form = (
            form_class(request.POST, request.FILES)
            if is_sent
            else form_class(initial=request.GET.dict())
        )
        if is_sent and is_acceptable(form):
            try:
                with only_once(request), audit.watching():
                    return act(request, dict(form.cleaned_data))
            except Refusal as refusal:
                form.add_error(None, words_of(refusal))
        shown = {"title": title, "form": laid_out(form), "carried": [new_form_key()]}
        return self.page(request, "admin/service_form.html", **shown)

    def done(
        self, request: HttpRequest, message: str, row: Any, *, unchanged: str = ""
    ) -> HttpResponse:
        _tell(request, row, Done(message, unchanged=unchanged))
        return HttpResponseRedirect(page_of(row))

    def ask(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        title: str,
        form_class: type[forms.Form],
        act: Callable[..., str | Done],
        *,
        at_once: bool = False,
        initial: Mapping[str, Any] | None = None,
        template: str = "admin/service_form.html",
        **context: Any,
    ) -> HttpResponse | None:
        """Confirm an action, and then call `act(actor, row, **values)` for each row.

        With `at_once`, what was typed beside the button is the answer, unless that is refused.
        """
        sent, rows = request.POST, list(rows)
        if (at_once or "answered" in sent) and "again" not in sent:
            if is_acceptable(form := form_class(sent)):
                try:
                    with only_once(request):
                        results = _act_on_each(request, rows, act, form.cleaned_data)
                    is_own_page = len(rows) == 1 and request.path == page_of(rows[0])
                    if is_own_page and results[0].row:
                        return HttpResponseRedirect(page_of(results[0].row))
                    return None
                except Refusal as refusal:
                    form.add_error(None, words_of(refusal))
        else:
            form = form_class(initial={**(initial or {}), **sent.dict()})
        carried = [(name, value) for name in _CARRIED for value in sent.getlist(name)]
        carried += [("answered", "1"), new_form_key()]
        shown = {"form": laid_out(form), "carried": carried, "chosen": rows}
        back = request.get_full_path()
        return self.page(request, template, title=title, back=back, **shown, **context)

    def apply(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        title: str,
        service: Callable[..., object],
        outcome: str,
        *,
        warning: str = "",
    ) -> HttpResponse | None:
        """An action that needs no more than a reason. With a `warning`, it asks first."""

        def act(actor: Actor, row: Row, reason: str) -> str:
            return f"{service(actor, row, reason=reason) or row} {outcome}."

        notes = [warning] if warning else []
        return self.ask(request, rows, title, ReasonForm, act, at_once=not warning, notes=notes)

    def press(self, request: HttpRequest, row: Any) -> HttpResponse:
        """Run on one row the action that a button names, and come back to the button's page."""
        name = request.POST.get("button", "").replace(" ", "_")
        if not (action := self.get_actions(request).get(name)):
            raise PermissionDenied
        response = action[0](self, request, self.get_queryset(request).filter(pk=row.pk))
        return response or HttpResponseRedirect(request.path)  # type: ignore[return-value]

    def only_one(self, request: HttpRequest, rows: QuerySet[Any]) -> Any:
        if rows.count() == 1:
            return rows.get()
        return messages.error(request, "Choose just one for that.")


def _act_on_each(
    request: HttpRequest,
    rows: Sequence[Row],
    act: Callable[..., str | Done],
    values: Mapping[str, Any],
) -> list[Done]:
    """Raises if every row is refused, so that the form can come back."""
    results, refusals = [], []
    for row in rows:
        try:
            with audit.watching():
                result = act(actor_of(request), row, **values)
                results.append(result if isinstance(result, Done) else Done(result))
                _tell(request, row, results[-1])
        except Refusal as refusal:
            refusals.append(f"{row}: " * (len(rows) > 1) + words_of(refusal))
    if not results:
        raise Refusal(" ".join(refusals[:MOST_SHOWN]) or "There is nothing to do that to.")
    for words in refusals:
        messages.error(request, words)
    return results


def _tell(request: HttpRequest, row: Any, done: Done) -> None:
    if audit.has_recorded():
        messages.success(request, done.message)
    else:
        messages.warning(request, f"Nothing changed. {done.unchanged or f'{row} is as it was.'}")
