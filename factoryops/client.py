"""A small client for the HTTP API. It retries what is safe to, and a POST is safe by its key."""

import json
import math
import os
import re
import ssl
import time
import uuid
import warnings
from collections.abc import Container, Iterator
from typing import Any, Self
from urllib.parse import quote

import httpx

from factoryops.errors import CannotRun, ServerWarning
from factoryops.home import Home

Json = dict[str, Any]

_RETRY_PAUSES = (0.5, 1, 2)
# Too many requests, or a proxy, the remote or the database that did not answer.
_PASSING_TROUBLE = (429, 502, 503, 504)
_START_HINT = "Start one with `factoryops up`, or set FACTORYOPS_URL and FACTORYOPS_TOKEN."


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        try:
            address = httpx.URL(f"{self.url}/api/v1/")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise CannotRun("The server's URL must look like http://host:port.", code="invalid_url")
        if not (token and token.isascii() and token.isprintable()):
            raise CannotRun("There is no usable token.", "Set FACTORYOPS_TOKEN.", "unauthenticated")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"},
            # A first submission waits for the whole repository to be fetched.
            timeout=httpx.Timeout(660, connect=10),
            trust_env=address.host not in ("127.0.0.1", "::1", "localhost"),
            verify=address.scheme == "https" or trusting_nobody(),
        )

    @classmethod
    def from_environment(cls) -> Self:
        token = os.environ.get("FACTORYOPS_TOKEN", "").strip()
        if url := os.environ.get("FACTORYOPS_URL", "").strip():
            return cls(url, token)
        home = Home.from_environment()
        # Someone who has only ever run the demo means the demo.
        if not home.secrets.path.exists() and home.demo.stack.path.exists():
            home = home.demo
        return cls.of_stack(home, token)

    @classmethod
    def of_stack(cls, home: Home, token: str = "") -> Self:
        # Imported late, since a client that is given its URL would pay for psutil.
        from factoryops.local.child_processes import still_running

        stack = home.stack.read()
        # After a crash the port may be someone else's, and must not be sent the token.
        if not still_running(stack.get("processes", [])):
            raise CannotRun(f"No server is running on {home.path}.", _START_HINT, "no_server")
        return cls(stack["url"], token or home.secrets.read().get("admin_token", ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._http.close()

    def get(self, route: str, **query: Any) -> Json:
        return self._send("GET", route, params=_given(query))

    def post(self, route: str, key: str | None = None, /, **body: Any) -> Json:
        return self._send(
            "POST", route, json=_given(body), headers={"Idempotency-Key": key or uuid.uuid4().hex}
        )

    def each(self, route: str, **query: Any) -> Iterator[Json]:
        """Every row of a list, newest first."""
        page = self.get(route, **query)
        yield from page["results"]
        while page["next"]:
            page = self.get(route, **query, before=page["results"][-1]["id"])
            yield from page["results"]

    def stream(self, route: str, /, **body: Any) -> Iterator[Json]:
        """The JSON Lines of a POST's answer as they come, however slowly. It is not retried."""
        patient = httpx.Timeout(None, connect=10)
        try:
            with self._http.stream("POST", route, json=_given(body), timeout=patient) as response:
                if response.headers.get("Content-Type") == "application/x-ndjson":
                    yield from map(json.loads, response.iter_lines())
                else:
                    response.read()
                    yield _answer(response)
        except UnicodeEncodeError:
            raise CannotRun("An argument is not valid UTF-8 text.", code="invalid") from None
        except httpx.TransportError as error:
            raise self._no_answer(error) from None

    def silent_parts(self) -> list[str]:
        """Which of the database, beat and the workers give no sign of life."""
        return list(self._send("GET", f"{self.url}/healthz", retried=())["silent"])

    def _send(
        self, method: str, route: str, retried: Container[int] = _PASSING_TROUBLE, **request: Any
    ) -> Json:
        pauses = iter(_RETRY_PAUSES)
        while True:
            pause = next(pauses, None)
            try:
                response = self._http.request(method, route, **request)
            except UnicodeEncodeError:
                raise CannotRun("An argument is not valid UTF-8 text.", code="invalid") from None
            except httpx.TransportError as error:
                if pause is None:
                    raise self._no_answer(error) from None
            else:
                if pause is None or response.status_code not in retried:
                    return _answer(response)
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), 60) if asked.isdecimal() else pause
            time.sleep(pause)

    def _no_answer(self, error: httpx.TransportError) -> CannotRun:
        message = f"The server at {self._http.base_url.netloc.decode()} gave no answer: {error}"
        return CannotRun(message, _START_HINT, "no_server", retryable=True)


def trusting_nobody() -> ssl.SSLContext:
    """For plain HTTP, where httpx would spend 40 ms on loading certificates all the same."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def repository_route(name: str, rest: str = "") -> str:
    return f"repositories/{quote(name, safe='', errors='replace')}/{rest}"


def _given(values: Json) -> Json:
    for name, value in values.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise CannotRun(f"`{name}` must be a finite number.", code="invalid")
    return {name: value for name, value in values.items() if value is not None}


def _answer(response: httpx.Response) -> Json:
    for text in re.findall(r'299 - "([^"]*)"', response.headers.get("Warning", "")):
        warnings.warn(text, ServerWarning, stacklevel=4)
    try:
        body: Json = dict(response.json()) if response.status_code != 204 else {}
        if response.is_success or "silent" in body:
            return body
        raise CannotRun(
            body["detail"], body["hint"], body["code"], retryable=body["retryable"], details=body
        )
    except (ValueError, KeyError, TypeError):
        message = f"The server's answer, with status {response.status_code}, is not FactoryOps's."
        hint = "Check FACTORYOPS_URL, and FACTORYOPS_ALLOWED_HOSTS on the server."
        raise CannotRun(message, hint, "bad_answer", retryable=response.is_server_error) from None
