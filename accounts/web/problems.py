"""Every error as RFC 9457 problem details, with a code, a hint and whether to try again."""

import logging
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions

from accounts.codes import explanation
from accounts.errors import Refusal
from accounts.web.request_log import request_id

logger = logging.getLogger(__name__)

_TOKEN_HINT = (
    "Send `Authorization: Bearer TOKEN`. An administrator makes a token with "
    "`factoryops token create NAME --role ROLE`."
)


def problem(
    status: int, code: str, detail: str, hint: str = "", *, retryable: bool = False, **more: Any
) -> JsonResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    body |= {"detail": detail, "code": code, "hint": hint, "retryable": retryable, **more}
    body |= {"explanation": explanation(code), "request_id": request_id.get()}
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    content_type = "application/problem+json"
    return JsonResponse(body, status=status, content_type=content_type, headers=headers)


def handle(error: Exception, context: object) -> JsonResponse:
    match error:
        case Refusal():
            return problem(
                error.status,
                error.code,
                str(error),
                error.hint,
                retryable=error.retryable,
                **error.more,
            )
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            return problem(401, "unauthenticated", str(error.detail), _TOKEN_HINT)
        case exceptions.ValidationError():
            detail = " ".join(_sentences(error.detail))
            return problem(400, "invalid", detail, errors=error.detail)
        case exceptions.Throttled():
            return _too_many(getattr(error, "wait", 1))
        case exceptions.APIException():
            return problem(error.status_code, error.default_code, str(error.detail))
        case Http404():
            return problem(404, "not_found", str(error))
        case RequestDataTooBig():
            return problem(413, "too_large", "The request's body is larger than 1 MiB.")
        case SuspiciousOperation():
            return problem(400, "invalid", str(error))
        case OperationalError() | InterfaceError():
            logger.warning("The database did not answer: %s", error)
            return problem(503, "unavailable", "The database did not answer.", retryable=True)
    logger.exception("A request failed")
    hint = "The server's log has the details."
    return problem(
        500, "internal_error", "FactoryOps met a fault of its own.", hint, retryable=True
    )


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    hint = "Routes end in a slash. /api/v1/schema/ lists them."
    return problem(404, "not_found", "There is no such route.", hint)


def _too_many(seconds: int) -> JsonResponse:
    detail = f"A token may make {settings.FACTORYOPS_REQUESTS_PER_MINUTE} requests a minute."
    hint = "Wait as long as Retry-After says. To follow an entry, use `?wait=`."
    answer = problem(429, "rate_limited", detail, hint, retryable=True)
    answer["Retry-After"] = str(seconds)
    return answer


def _sentences(detail: Any, field: str = "") -> list[str]:
    if isinstance(detail, dict):
        named = {"" if key == "non_field_errors" else key: value for key, value in detail.items()}
        return [line for key, value in named.items() for line in _sentences(value, field or key)]
    if isinstance(detail, list):
        return [line for value in detail for line in _sentences(value, field)]
    return [f"{field}: {detail}" if field else str(detail)]
