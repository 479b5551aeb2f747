"""A GitHub App's short-lived tokens."""

import hashlib
import time
from typing import Any

import jwt

from registry.remotes.forges.http import Api, FixedToken, Quota
from registry.remotes.forges.types import Access, ForgeError

# The next version no longer says which commit merged a pull request.
HEADERS = {"X-GitHub-Api-Version": "2022-11-28"}
# GitHub's last an hour, and a push that begins with one must be able to end with it.
_USED_FOR_SECONDS = 45 * 60
# By App, key and repository: the token, and until when it is used.
_minted: dict[str, tuple[str, float]] = {}


class AppTokens:
    def __init__(self, access: Access, private_key: str, quota: Quota) -> None:
        self._access, self._private_key = access, private_key
        self._as_app = Api(access.api_url, FixedToken(self._signed), quota, headers=HEADERS)
        self._key = hashlib.sha256(f"{access} {private_key}".encode()).hexdigest()

    def installation(self) -> dict[str, Any]:
        return dict(self._as_app.get(f"/repos/{self._access.project}/installation"))

    def current(self) -> str:
        token, until = _minted.get(self._key, ("", 0))
        if until <= time.time():
            path = f"/app/installations/{self.installation()['id']}/access_tokens"
            name = self._access.project.partition("/")[2]
            token = self._as_app.send("POST", path, repositories=[name])["token"]
            _minted[self._key] = token, time.time() + _USED_FOR_SECONDS
        return token

    def renew(self) -> bool:
        _minted.pop(self._key, None)
        return True

    def _signed(self) -> str:
        now = int(time.time())
        claims = {"iat": now - 60, "exp": now + 8 * 60, "iss": self._access.app_id}
        try:
            return jwt.encode(claims, self._private_key, algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ForgeError("The App's secret is no RSA private key in PEM form.") from None
