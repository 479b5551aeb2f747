"""Limit each token's requests. DRF's own throttles copy a minute of history for every request."""

import threading
import time
from typing import Any

from django.conf import settings
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from accounts.models import Token

_lock = threading.Lock()
# By token: the time at which its allowance will be whole again.
_whole_at: dict[int, float] = {}


class TokenThrottle(BaseThrottle):
    """A token may spend a minute's allowance at once, and gets it back evenly."""

    _seconds = 0.0

    def allow_request(self, request: Request, view: Any) -> bool:
        allowance = settings.FACTORYOPS_REQUESTS_PER_MINUTE
        if allowance <= 0 or not isinstance(request.auth, Token):
            return True
        with _lock:
            now = time.monotonic()
            owed = max(_whole_at.get(request.auth.pk, now) - now, 0) + 60 / allowance
            self._seconds = owed - 60
            if self._seconds <= 0:
                _whole_at[request.auth.pk] = now + owed
        return self._seconds <= 0

    def wait(self) -> float:
        return self._seconds
