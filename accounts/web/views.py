"""The base of every API view."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer
from rest_framework.viewsets import GenericViewSet

from accounts.actors import Actor
from accounts.errors import LengthRequired, Refusal
from accounts.models import Token
from accounts.web.idempotency import KeyedRequest
from accounts.web.unread_parameters import WatchedQuery


class _AlreadyAnswered(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


class ApiViews(GenericViewSet[Any]):
    """A POST does its slow work, such as asking a remote, and then hands its writes to `once`."""

    lookup_value_regex = "[0-9]{1,18}"
    actor: Actor
    query: WatchedQuery
    keyed: KeyedRequest | None = None
    # For the Warning header of a success: ASCII, with no double quotes.
    warnings: Sequence[str] = ()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.query = WatchedQuery(request.GET.urlencode())
        request._request.GET = self.query  # type: ignore[assignment]
        super().initial(request, *args, **kwargs)
        assert isinstance(request.auth, Token)
        self.actor = Actor.of_token(request.auth)
        if request.method == "POST":
            if "Transfer-Encoding" in request.headers:
                # Django would read it as empty, and an empty body can be a valid request.
                raise LengthRequired("Send the body with a Content-Length, not in chunks.")
            request.body  # noqa: B018 (reading it applies the size limit)
            self.keyed = KeyedRequest.of(request, request.auth)
            if self.keyed and (response := self.keyed.earlier_answer()):
                raise _AlreadyAnswered(response)

    def finalize_response(
        self, request: Request, response: Response, *args: Any, **kwargs: Any
    ) -> Response:
        # A refusal may have come before the parameters were read.
        if response.status_code < 300 and (texts := [*self.warnings, *self.query.warnings()]):
            response["Warning"] = ", ".join(f'299 - "{text}"' for text in texts)
        return super().finalize_response(request, response, *args, **kwargs)

    def handle_exception(self, exc: Exception) -> Response:
        return exc.response if isinstance(exc, _AlreadyAnswered) else super().handle_exception(exc)

    def once(self, act: Callable[[], Response | Refusal]) -> Response:
        """`act` may return a refusal in place of raising it, to keep what it has written."""
        outcome = self.keyed.answer(act) if self.keyed else transaction.atomic(act)()
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def page_of(self, rows: QuerySet[Any], serializer: type[BaseSerializer[Any]]) -> Response:
        return self.get_paginated_response(serializer(self.paginate_queryset(rows), many=True).data)

    def show(self, row: Any, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status)
