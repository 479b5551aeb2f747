"""Give each request an id, and write logs as JSON Lines that carry it."""

import json
import logging
import re
import time
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

from django.http import HttpRequest, HttpResponse

logger = logging.getLogger("factoryops.requests")
request_id: ContextVar[str] = ContextVar("request_id", default="")

View = Callable[[HttpRequest], HttpResponse]


def middleware(respond: View) -> View:
    def traced(request: HttpRequest) -> HttpResponse:
        given, started = request.headers.get("X-Request-ID", ""), time.monotonic()
        name = given if re.fullmatch(r"[A-Za-z0-9._-]{1,64}", given) else uuid.uuid4().hex
        earlier = request_id.set(name)
        try:
            response = respond(request)
            response["X-Request-ID"] = name
            if request.path != "/healthz":
                _log(request, response, time.monotonic() - started)
            # Django would log a failure once more, after its id has gone.
            response._has_been_logged = True  # type: ignore[attr-defined]
            return response
        finally:
            request_id.reset(earlier)

    return traced


def _log(request: HttpRequest, response: HttpResponse, seconds: float) -> None:
    # Not `request.user`, which would ask the database for one that nobody has needed.
    known = vars(request)
    user = known.get("_cached_user") or (known.get("auth") and known["auth"].user)
    facts = {"status": response.status_code, "seconds": round(seconds, 3)}
    facts |= {"actor": user.get_username()} if user and user.is_authenticated else {}
    logger.info("%s %s", request.method, request.path, extra={"facts": facts})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get() or None,
            "exception": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "facts", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})
