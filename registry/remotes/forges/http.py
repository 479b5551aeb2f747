"""Requests to a forge's REST API: tokens, rate limits, conditional reads and typed errors."""

import hashlib
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Protocol

import httpx
from cachetools import LRUCache

from registry.remotes.forges.types import ForgeError, RateLimited, Refused
from registry.remotes.waiting import waiting_for_remote

MOST_PAGES = 100
_TIME_LIMIT_SECONDS = 30
_SHORTEST_BLIND_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 3700
_CACHED_BYTES = 16 * 1024 * 1024
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Tokens(Protocol):
    def current(self) -> str: ...

    def renew(self) -> bool:
        """Forget the token that was refused. False if there is no other to be had."""


@dataclass(frozen=True)
class FixedToken:
    read: Callable[[], str]

    def current(self) -> str:
        return self.read()

    def renew(self) -> bool:
        return False


@dataclass
class Quota:
    """Shared by all requests of one piece of work."""

    # On the monotonic clock.
    closed_until: float = 0
    # Told for how many seconds the forge wants no request.
    on_limit: Callable[[float], object] = lambda _seconds: None
    spent: int = 0


@dataclass(frozen=True)
class Answer:
    content: bytes
    # The query of the next page.
    next_query: Mapping[str, str] | None
    headers: httpx.Headers

    @property
    def body(self) -> Any:
        try:
            return json.loads(self.content) if self.content else None
        except ValueError:
            raise ForgeError("The forge's answer is not JSON. Check its API URL.") from None


def _weight(answer: Answer) -> int:
    return len(answer.content) + 4096


# Answers with an ETag. To be told that one still holds costs none of GitHub's quota.
_cached: LRUCache[str, Answer] = LRUCache(_CACHED_BYTES, getsizeof=_weight)
_cache_lock = threading.Lock()


class Api:
    def __init__(
        self,
        url: str,
        tokens: Tokens,
        quota: Quota,
        *,
        write_gap: float = 0,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._url, self._tokens, self._quota = url.rstrip("/"), tokens, quota
        self._headers = headers or {}
        self._write_gap, self._next_write_at = write_gap, 0.0

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, query).body

    def rows(self, path: str, within: str = "", **query: Any) -> Iterator[dict[str, Any]]:
        """Of all pages of a list with Link headers. `within` is the key of its rows."""
        following: Any = {**query, "per_page": 100}
        for _page in range(MOST_PAGES):
            answer = self.request("GET", path, following)
            yield from answer.body[within] if within else answer.body
            if not (following := answer.next_query):
                return
        raise ForgeError(f"The list {path} has more than {MOST_PAGES} pages.")

    def send(self, method: str, path: str, **body: Any) -> Any:
        time.sleep(max(self._next_write_at - time.monotonic(), 0))
        self._next_write_at = time.monotonic() + self._write_gap
        return self.request(method, path, body=body or None).body

    def request(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, body: Any = None
    ) -> Answer:
        if (left := self._quota.closed_until - time.monotonic()) > 0:
            raise RateLimited(left)
        url = httpx.URL(self._url + path, params=query or None)
        try:
            return self._exchange(method, url, body)
        except Refused as refusal:
            if refusal.status != httpx.codes.UNAUTHORIZED:
                raise
        if self._tokens.renew():
            return self._exchange(method, url, body)
        raise ForgeError("The forge does not accept the secret. It may have expired.")

    def _exchange(self, method: str, url: httpx.URL, body: Any) -> Answer:
        token = self._tokens.current()
        key = hashlib.sha256(f"{token} {url}".encode()).hexdigest()
        with _cache_lock:
            known = _cached.get(key) if method == "GET" else None
        headers = {**self._headers, "Authorization": f"Bearer {token}"}
        headers |= {"If-None-Match": known.headers["ETag"]} if known else {}
        self._quota.spent += 1
        try:
            with waiting_for_remote():
                response = _client(url.host in _LOOPBACK).request(
                    method, url, json=body, headers=headers
                )
        except httpx.HTTPError as error:
            explanation = str(error).replace(token, "***") or type(error).__name__
            raise ForgeError(f"{url.host} gave no answer: {explanation}") from None
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            return replace(known, headers=response.headers)
        if not response.is_success:
            raise self._error(response, f"{method} {url.path}", token)
        # Only its query is taken, so that the token goes to no other address.
        link = response.links.get("next", {}).get("url")
        following = dict(httpx.URL(link).params) if link else None
        answer = Answer(response.content, following, response.headers)
        if method == "GET" and "ETag" in answer.headers and _weight(answer) <= _CACHED_BYTES:
            with _cache_lock:
                _cached[key] = answer
        return answer

    def _error(self, response: httpx.Response, request: str, token: str) -> ForgeError:
        try:
            explanation = str(response.json()["message"]).replace(token, "***")[:300]
        except (ValueError, KeyError, TypeError):
            explanation = response.reason_phrase
        if (seconds := _wait_asked_for(response, explanation)) is not None:
            self._quota.closed_until = time.monotonic() + seconds
            self._quota.on_limit(seconds)
            return RateLimited(seconds)
        message = f"The forge answered {response.status_code} to {request}: {explanation}"
        if response.is_client_error:
            return Refused(message, response.status_code)
        return ForgeError(message)


def _wait_asked_for(response: httpx.Response, explanation: str) -> float | None:
    headers, status = response.headers, response.status_code
    if status not in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
        return None
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("Retry-After", "").isdecimal():
        seconds = float(headers["Retry-After"])
    elif headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        seconds = int(reset) - _server_time(response)
    elif status == httpx.codes.TOO_MANY_REQUESTS or "rate limit" in explanation.lower():
        seconds = _SHORTEST_BLIND_WAIT_SECONDS
    else:
        return None
    return min(max(seconds, 1), _LONGEST_WAIT_SECONDS)


def _server_time(response: httpx.Response) -> float:
    try:
        return parsedate_to_datetime(response.headers["Date"]).timestamp()
    except (KeyError, ValueError):
        return time.time()


@cache
def _client(is_loopback: bool) -> httpx.Client:
    return httpx.Client(
        timeout=_TIME_LIMIT_SECONDS,
        follow_redirects=True,
        trust_env=not is_loopback,
        # The machine's own authorities, as git has them.
        verify=ssl.create_default_context(),
        # One client serves all repositories, so it must keep no session.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        headers={"User-Agent": "FactoryOps", "Accept": "application/json"},
        limits=httpx.Limits(max_keepalive_connections=0) if is_loopback else httpx.Limits(),
    )
